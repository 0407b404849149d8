#include "cli/output.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "support/error.hpp"
#include "support/files.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void failToWrite(const fs::path& path, int error) {
  fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write '{}': {}", path.string(), std::strerror(error));
}

}  // namespace

std::string jsonText(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void printJson(const Json& value) { fmt::print("{}\n", jsonText(value)); }

void requireWritable(const fs::path& path) {
  if (path.empty() || !path.has_filename() || fs::is_directory(path)) failToWrite(path, EISDIR);
  fs::path nearest = fs::absolute(path);
  while (!fs::exists(nearest)) {
    nearest = nearest.parent_path();
    if (fs::exists(nearest) && !fs::is_directory(nearest)) failToWrite(path, ENOTDIR);
  }
  if (access(nearest.c_str(), W_OK) != 0) failToWrite(path, errno);
}

void writeOutput(const fs::path& path, std::string_view contents, bool isProgram) {
  requireWritable(path);
  // Such as /dev/stdout, which must be written to and not replaced.
  if (fs::exists(path) && (!fs::is_regular_file(path) || path.native().starts_with("/dev/std"))) {
    std::fflush(stdout);
    if (!(std::ofstream(path, std::ios::app) << contents << std::flush)) failToWrite(path, errno);
    return;
  }
  const fs::path file = fs::weakly_canonical(path);
  if (!writeFileAtomically(file, contents)) failToWrite(path, errno);
  const mode_t mask = umask(0);
  umask(mask);
  chmod(file.c_str(), (isProgram ? ACCESSPERMS : DEFFILEMODE) & ~mask);
}

std::string bytesText(std::uint64_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  constexpr double kStep = 1024;
  auto amount = static_cast<double>(bytes);
  if (amount < kStep) return fmt::format("{} B", bytes);
  std::size_t unit = 0;
  for (amount /= kStep; amount >= kStep && unit + 1 < kUnits.size(); amount /= kStep) ++unit;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string versionText(int tenMajorPlusMinor) {
  return fmt::format("{}.{}", tenMajorPlusMinor / 10, tenMajorPlusMinor % 10);
}

std::string cudaVersionText(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string briefName(std::string_view kernel) {
  std::string outer;
  int depth = 0;
  for (const char c : kernel) {
    if (c == '<' || c == '(') ++depth;
    if (depth == 0) outer += c;
    if (c == '>' || c == ')') --depth;
  }
  outer.erase(0, outer.find_last_of(": ") + 1);
  return depth == 0 && kernel.ends_with(')') && !outer.empty() ? outer : std::string(kernel);
}

}  // namespace nogpu::cli
