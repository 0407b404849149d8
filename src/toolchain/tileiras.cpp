#include "toolchain/tileiras.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include "image/cubin.hpp"
#include "support/files.hpp"
#include "tile/library.hpp"
#include "tile/module.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::toolchain {
namespace {

constexpr std::array kArchitectures{80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121};
constexpr std::string_view kDefaultArchitecture = "sm_100";

// They tune machine code, or report on it.
constexpr auto kIgnoredFlags = std::to_array<std::string_view>(
    {"-O0", "-O1", "-O2", "-O3", "-g", "--device-debug", "--lineinfo", "-lineinfo"});

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> reason, Args&&... args) {
  fail(CUDA_ERROR_INVALID_VALUE, reason, std::forward<Args>(args)...);
}

std::string takeLast(Command& command, std::initializer_list<std::string_view> names,
                     std::string_view fallback) {
  const auto values = takeOption(command, names);
  return values.empty() ? std::string(fallback) : values.back();
}

machine::Target takeTarget(Command& command) {
  const std::string name =
      takeLast(command, {"--gpu-name", "-gpu-name", "--arch", "-arch"}, kDefaultArchitecture);
  const auto target = machine::parseTarget(name);
  if (!target || std::ranges::count(kArchitectures, target->sm) == 0)
    refuse("'{}' is not an architecture that runs Tile kernels", name);
  return *target;
}

bool takePreview(Command& command) {
  bool isEnabled = false;
  for (const std::string& features : takeOption(command, {"--preview", "-preview"})) {
    for (const std::string& feature : split(features, ',')) {
      if (feature != "simt" && feature != "SIMT")
        refuse("'{}' is not a preview feature; the only one is simt", feature);
      isEnabled = true;
    }
  }
  return isEnabled;
}

// The reader has already refused calls to any library but nogpu's.
void checkLink(const tile::Module& module, bool hasPreview, const std::vector<std::string>& libraries) {
  if (!hasPreview && module.isPreview)
    refuse("the bytecode uses preview features, which need --preview=simt");
  if (!hasPreview && !libraries.empty()) refuse("tile libraries (-l) need --preview=simt");
  const std::filesystem::path own = installRoot() / "lib" / tile::kLibraryFile;
  bool isLinked = false;
  for (const std::string& library : libraries) {
    const auto contents = readFile(library);
    if (!contents) refuse("cannot read the tile library '{}'", library);
    isLinked = isLinked || contents == readFile(own);
  }
  for (const tile::Kernel& kernel : module.kernels) {
    forEachOperation(kernel.body, [&](const tile::Operation& operation) {
      if (isLinked || operation.opcode() != tile::Opcode::Call) return;
      throw tile::BytecodeError(
          CUDA_ERROR_NOT_FOUND,
          fmt::format("no library defines '{}'; add -l={}", operation.text, own.string()),
          operation.location);
    });
  }
}

void assemble(Command command) {
  const std::string output = takeLast(command, {"-o", "--output-file"}, "elf.o");
  const machine::Target target = takeTarget(command);
  const bool hasPreview = takePreview(command);
  const std::vector<std::string> libraries = takeOption(command, {"-l"});
  takeOption(command, {"-O", "--opt-level", "--host-arch", "--host-os", "--sanitize", "--apply-controls",
                       "--remarks", "--remark-format", "--remarks-output-file", "--remarks-analysis",
                       "--remarks-failed", "--remarks-missed", "--remarks-passed"});
  command.erase(command.begin());
  std::erase_if(command,
                [](const std::string& word) { return std::ranges::count(kIgnoredFlags, word) != 0; });
  for (const std::string& word : command) {
    if (word.starts_with('-')) refuse("unknown option '{}'", word);
  }
  if (command.size() != 1) refuse("one file of Tile bytecode is needed, and {} were given", command.size());
  auto bytecode = readFile(command[0]);
  if (!bytecode) refuse("cannot read '{}'", command[0]);

  const auto module = tile::readModule(std::move(*bytecode));
  requireArchitecture(*module, target.sm);
  checkLink(*module, hasPreview, libraries);
  std::ofstream file(output, std::ios::binary);
  file << image::attachSource(image::emptyCubin(target), {.target = target, .tile = module->bytecode})
       << std::flush;
  if (!file) refuse("cannot write '{}'", output);
}

}  // namespace

int runTileAssembler(Command command) {
  const auto has = [&](std::string_view flag) { return std::ranges::count(command, flag) != 0; };
  if (has("--version") || has("--help")) {
    // Front ends key their caches on this text, so it differs from NVIDIA's and names the cubin's format.
    fmt::print(
        "tileiras: nogpu's stand-in, which makes no machine code (container 1)\n"
        "Cuda compilation tools, release {0}.{1}, V{0}.{1}.0\n",
        tile::kMajorVersion, tile::kNewestMinorVersion);
    if (has("--help"))
      fmt::print("Usage: tileiras FILE [-o OUT] [--gpu-name sm_NN] [--preview=simt -l LIBRARY]\n");
    return EXIT_SUCCESS;
  }
  if (has("--list-versions")) {
    for (int minor = tile::kOldestMinorVersion; minor <= tile::kNewestMinorVersion; ++minor)
      fmt::print("{}.{}\n", tile::kMajorVersion, minor);
    return EXIT_SUCCESS;
  }
  try {
    assemble(std::move(command));
    return EXIT_SUCCESS;
  } catch (const Error& error) {
    // In the form from which cuTile Python makes an exception with a place.
    const auto* located = dynamic_cast<const tile::BytecodeError*>(&error);
    if (located != nullptr && !located->file.empty())
      fmt::print(stderr, "loc(\"{}\":{}:{}): ", located->file, located->line, located->column);
    fmt::print(stderr, "error: nogpu: {}\n", error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace nogpu::toolchain
