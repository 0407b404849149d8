#include "toolchain/program_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "machine/cache.hpp"
#include "machine/checks.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "toolchain/arguments.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::toolchain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSection = "programs";
constexpr std::array kVariablesOfTheCompilers{
    "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS",  "NVCC_CCBIN",  "CPATH",
    "C_INCLUDE_PATH",     "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"};
constexpr std::array kOptionsThatMakeNoProgram{
    "-o",      "--output-file", "-c",     "--compile", "-dc",     "--device-c", "-E",      "-M",
    "-ptx",    "--ptx",         "-cubin", "--cubin",   "-fatbin", "--fatbin",   "-lib",    "--lib",
    "-shared", "--shared",      "-dlink", "-run",      "--run",   "-dryrun",    "--dryrun"};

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
  std::ranges::move(splitResponseFile(environmentVariable("NVCC_PREPEND_FLAGS") + ' ' +
                                      environmentVariable("NVCC_APPEND_FLAGS")),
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
  for (const char* name : kVariablesOfTheCompilers) key.push_back(environmentVariable(name));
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

fs::path programIn(const machine::Cache& cache, const std::string& key, const fs::path& name) {
  return cache.folder() / kSection / key / "bin" / name;
}

std::string manifestKey(const std::string& key) { return key + "/inputs"; }

// nvcc passes its output's name through a shell, so it is not given the name of the cache.
fs::path keep(const machine::Cache& cache, const std::string& key, const fs::path& name,
              const fs::path& linked, const std::string& manifest) {
  const fs::path section = cache.makeRoom(kSection, fs::file_size(linked));
  fs::path program = programIn(cache, key, name);
  const TemporaryFolder staging(section / key);
  std::error_code error;
  fs::create_directory(program.parent_path(), error);
  if (!error) fs::copy_file(linked, staging.path() / name, error);
  if (!error) fs::rename(staging.path() / name, program, error);
  if (error) fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write to {}: {}", section.string(), error.message());
  // The manifest ends with the program's own stamp, which ties the two together when builds race.
  if (!manifest.empty()) cache.store(kSection, manifestKey(key), manifest + manifestOf({program}));
  return program;
}

}  // namespace

Compilation compileCached(const std::vector<std::string>& arguments, const machine::Settings& settings) {
  const Command command = compilerCommand(arguments, *settings.gpu);
  const std::string key = cacheKey(command, *settings.gpu);
  const fs::path name = fs::path(arguments.front()).stem();
  const machine::Cache cache(settings.cacheDirectory);
  if (isCurrent(cache.find(kSection, manifestKey(key)).value_or("")))
    return {EXIT_SUCCESS, programIn(cache, key, name)};

  explainMissingHostCompiler(command);
  const Progress progress("compiling " + arguments.front());
  const TemporaryFolder work;
  const std::string sources = sourceManifest(command, work);
  const fs::path linked = work.path() / "program";
  const fs::path linkRules = work.path() / "link.d";
  const int status = runAndWait(
      with(command, {"-o", linked, "-Xlinker", "\"--dependency-file=" + linkRules.string() + '"'}));
  if (status != EXIT_SUCCESS) return {status, {}};

  std::set<std::string> libraries = namesInRules(linkRules);
  libraries.erase(linked);
  const std::string manifest = sources.empty() ? "" : sources + manifestOf(libraries);
  try {
    return {EXIT_SUCCESS, keep(cache, key, name, linked, manifest)};
  } catch (const Error& error) {
    const machine::Cache spare(machine::spareCacheFolder());
    if (spare.folder() == cache.folder()) fail(error.code(), "{}; set NOGPU_CACHE_DIR", error.what());
    log("{}. So every run builds the program again; set NOGPU_CACHE_DIR", error.what());
    return {EXIT_SUCCESS, keep(spare, key, name, linked, "")};
  }
}

}  // namespace nogpu::toolchain
