#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "toolchain/environment.hpp"

// `chosen` holds the NOGPU_* variables that options gave. Errors are thrown.
namespace nogpu::cli {

inline constexpr int kOwnFailure = 2;

// The options that only `run` has. An empty path is no file.
struct RunOptions {
  bool real = false;
  std::filesystem::path record;
  std::filesystem::path trace;
};

// These return an exit status. They become the other program, unless there is something to do after it.
int run(const toolchain::Variables& chosen, const RunOptions& options, std::vector<std::string> words);
int nvcc(std::vector<std::string> arguments);

struct InspectOptions {
  std::filesystem::path file;
  std::string architecture;  // empty for all
  bool kernels = false;
  bool symbols = false;
  bool ptx = false;
  std::filesystem::path folder;  // for the PTX; empty for the standard output
  bool json = false;
};
void inspect(const InspectOptions& options);

struct PruneOptions {
  std::filesystem::path input;
  std::filesystem::path output;
  std::vector<std::string> architectures;
  std::vector<std::string> generatedCodes;
  bool dropsPtx = false;
  bool precompiles = false;
  bool compilesForHost = false;
  bool allowsLostKernels = false;
  bool json = false;
};
void prune(const PruneOptions& options);

// The next three return an exit status.

struct DoctorOptions {
  std::filesystem::path file;
  std::vector<std::string> features;
  std::vector<std::string> records;  // none, or a baseline and a candidate
  bool real = false;
  bool json = false;
};
int doctor(const toolchain::Variables& chosen, const DoctorOptions& options);

struct ReportOptions {
  bool json = false;
  std::filesystem::path junit;
  std::filesystem::path html;
};

struct CompareOptions {
  std::filesystem::path before;
  std::filesystem::path after;
  std::vector<std::string> ignored;
  double tolerancePercent = 10;
  ReportOptions report;
};
int compare(const CompareOptions& options);

struct MatrixOptions {
  std::vector<std::string> gpus;
  std::vector<std::string> drivers;
  std::vector<std::string> links;
  double timeoutSeconds = 0;
  std::filesystem::path records;
  ReportOptions report;
};
int matrix(const toolchain::Variables& chosen, const MatrixOptions& options, std::vector<std::string> words);

// The command when it is called by that name. Returns its exit status.
int nvidiaSmi(std::vector<std::string> arguments);

void printEnvironment(const toolchain::Variables& chosen, bool json);
void printGpus(bool json);
void printToolkit(bool json);
void printCache(bool json);
void clearCache(bool json);

}  // namespace nogpu::cli
