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

// The command when it is called by that name. Returns its exit status.
int nvidiaSmi(std::vector<std::string> arguments);

void printEnvironment(const toolchain::Variables& chosen, bool json);
void printGpus(bool json);
void printCache(bool json);
void clearCache(bool json);

}  // namespace nogpu::cli
