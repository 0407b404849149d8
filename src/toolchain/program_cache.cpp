#include "toolchain/program_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "machine/checks.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "toolchain/arguments.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::toolchain {
namespace {

namespace fs = std::filesystem;

constexpr std::array kVariablesOfTheCompilers{
    "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS",  "NVCC_CCBIN",  "CPATH",
    "C_INCLUDE_PATH",     "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"};
constexpr std::array kOptionsThatMakeNoProgram{
    "-o",      "--output-file", "-c",     "--compile", "-dc",     "--device-c", "-E",      "-M",
    "-ptx",    "--ptx",         "-cubin", "--cubin",   "-fatbin", "--fatbin",   "-lib",    "--lib",
    "-shared", "--shared",      "-dlink", "-run",      "--run",   "-dryrun",    "--dryrun"};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Changes whenever the file does. The change time cannot be set back, as the modification time can.
std::string stamp(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "missing";
  return fmt::format("{}:{}:{}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

// A manifest has a line "STAMP PATH" for each input.
std::string manifestOf(const std::set<std::string>& files) {
  std::string manifest;
  for (const std::string& file : files) {
    std::error_code ignored;
    if (fs::is_regular_file(file, ignored)) manifest += stamp(file) + ' ' + file + '\n';
  }
  return manifest;
}

bool isCurrent(const std::string& manifest) {
  return !manifest.empty() && std::ranges::all_of(split(manifest, '\n'), [](const std::string& line) {
    const std::size_t space = line.find(' ');
    return line.substr(0, space) == stamp(line.substr(space + 1));
  });
}

// Every name in a file of make rules. Compilers escape the spaces in a name. Linkers do not, but give each
// name a line "NAME:" of its own.
std::set<std::string> namesInRules(const fs::path& rules) {
  std::set<std::string> names;
  for (const std::string& line : split(readFile(rules).value_or(""), '\n')) {
    if (line.ends_with(':')) names.insert(line.substr(0, line.size() - 1));
    std::string name;
    for (std::size_t index = 0; index <= line.size(); ++index) {
      const std::string_view pair = std::string_view(line).substr(index, 2);
      if (pair == "\\ " || pair == "\\#" || pair == "$$") {
        name += line[++index];
      } else if (pair.empty() || pair[0] == ' ') {
        names.insert(std::exchange(name, ""));
      } else {
        name += pair[0];
      }
    }
  }
  return names;
}

Command compilerCommand(const std::vector<std::string>& arguments, const machine::GpuProfile& gpu) {
  std::set<std::string> given;
  Command words = expandOptionsFiles(arguments);
  std::ranges::move(splitResponseFile(variable("NVCC_PREPEND_FLAGS") + ' ' + variable("NVCC_APPEND_FLAGS")),
                    std::back_inserter(words));
  for (const std::string& word : words) given.insert(word.substr(0, word.find('=')));
  const auto hasAny = [&](std::initializer_list<const char*> options) {
    return std::ranges::any_of(options, [&](const char* option) { return given.contains(option); });
  };
  for (const char* option : kOptionsThatMakeNoProgram) {
    if (given.contains(option)) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "`nogpu run FILE.cu` builds a program in its cache, so it takes no {}. Use `nogpu nvcc`, or put "
           "the "
           "program's own arguments after --",
           option);
    }
  }
  Command command{realTool("nvcc")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  if (!hasAny({"-arch", "--gpu-architecture", "-gencode", "--generate-code"}))
    command.push_back(fmt::format("-arch=sm_{}", gpu.sm));
  // So that a fault can name its source line.
  if (!hasAny({"-G", "--device-debug", "-lineinfo", "--generate-line-info"}))
    command.emplace_back("-lineinfo");
  if (machine::readChecks().any() && !hasAny({"-g", "--debug"})) command.emplace_back("-g");
  return command;
}

std::string cacheKey(const Command& command, const machine::GpuProfile& gpu) {
  // The GPU counts even with an explicit -arch, which may be `native`.
  Command key = expandOptionsFiles(command);
  key.insert(key.end(), {fs::current_path(), std::string(gpu.id), stamp(command[0]),
                         stamp(installRoot() / "bin/nogpu"), stamp(findInPath("gcc").value_or(""))});
  for (const char* name : kVariablesOfTheCompilers) key.push_back(variable(name));
  return contentHash(joinResponseFile(key));
}

Command with(Command command, const Command& more) {
  command.insert(command.end(), more.begin(), more.end());
  return command;
}

// The manifest is stamped before the build, so that a file edited meanwhile is compiled again next time.
// It stays empty if the inputs cannot be listed, and then the program is never taken from the cache.
std::string sourceManifest(const Command& command, const TemporaryFolder& work) {
  const fs::path rules = work.path() / "sources.d";
  if (runAndWait(with(command, {"-M"}), rules) != EXIT_SUCCESS) return "";
  std::set<std::string> files = namesInRules(rules);
  files.insert(command.begin(), command.end());
  return manifestOf(files);
}

}  // namespace

Compilation compileCached(const std::vector<std::string>& arguments, const machine::Settings& settings) {
  const Command command = compilerCommand(arguments, *settings.gpu);
  const fs::path entry = settings.cacheDirectory / "programs" / cacheKey(command, *settings.gpu);
  const fs::path program = entry / "bin" / fs::path(arguments.front()).stem();
  const fs::path manifestFile = entry / "inputs";
  // The manifest ends with the program's own stamp, which ties the two together when builds race.
  if (isCurrent(readFile(manifestFile).value_or(""))) return {EXIT_SUCCESS, program};

  const TemporaryFolder work;
  const std::string sources = sourceManifest(command, work);
  const fs::path linked = work.path() / "program";
  const fs::path linkRules = work.path() / "link.d";
  const int status = runAndWait(
      with(command, {"-o", linked, "-Xlinker", "\"--dependency-file=" + linkRules.string() + '"'}));
  if (status != EXIT_SUCCESS) return {status, {}};

  // nvcc passes its output's name through a shell, so it is not given the name of the cache.
  const TemporaryFolder staging(program.parent_path());
  fs::copy_file(linked, staging.path() / "program");
  fs::remove(linked);
  fs::rename(staging.path() / "program", program);
  if (!sources.empty())
    writeFileAtomically(manifestFile, sources + manifestOf(namesInRules(linkRules)) + manifestOf({program}));
  return {EXIT_SUCCESS, program};
}

}  // namespace nogpu::toolchain
