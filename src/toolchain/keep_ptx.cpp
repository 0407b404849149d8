#include "toolchain/keep_ptx.hpp"

#include <algorithm>
#include <fstream>
#include <map>

#include "image/cubin.hpp"
#include "image/elf_file.hpp"
#include "image/origins.hpp"
#include "image/ptx_header.hpp"
#include "image/tile_bytecode.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::toolchain {
namespace {

namespace fs = std::filesystem;
using machine::Target;

std::optional<std::string> readRegularFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? readFile(path) : std::nullopt;
}

std::optional<std::string> readCubin(const fs::path& path) {
  auto bytes = readRegularFile(path);
  return bytes && image::ElfFile::isElf(*bytes) ? std::move(bytes) : std::nullopt;
}

// The input may have any name (clang's end in .s), so it is known by its contents.
std::optional<std::string> assemblerInput(const Command& ptxas) {
  std::vector<std::string> inputs;
  for (std::size_t index = 1; index < ptxas.size(); ++index) {
    auto text = readRegularFile(ptxas[index]);
    if (text && image::ptxVersion(*text)) inputs.push_back(std::move(*text));
  }
  if (inputs.size() != 1) return std::nullopt;
  return inputs.front();
}

// One --image3 option: "kind=elf,sm=90,file=PATH".
struct ImageOption {
  std::string text;

  std::string field(const std::string& name) const {
    for (const std::string& part : split(text, ',')) {
      if (part.starts_with(name + '=')) return part.substr(name.size() + 1);
    }
    return "";
  }
  std::optional<Target> targetIf(std::string_view kind) const {
    return field("kind") == kind ? machine::parseTarget(field("sm")) : std::nullopt;
  }
};

// Rebuilds the images of a fatbin, with each cubin's PTX among them.
class ImageList {
 public:
  explicit ImageList(const std::vector<std::string>& given) {
    for (const std::string& text : given) {
      if (const auto target = ImageOption{text}.targetIf("ptx")) requested_.push_back(*target);
      if (const auto target = ImageOption{text}.targetIf("tileir"))
        requestedTiles_.emplace(readRegularFile(ImageOption{text}.field("file")).value_or(""), *target);
    }
    for (const std::string& text : given) {
      if (!addCubinWithSource({text})) options_.push_back("--image3=" + text);
    }
  }

  const Command& options() const { return options_; }
  const std::vector<image::Origin>& origins() const { return origins_; }

 private:
  bool addCubinWithSource(const ImageOption& option) {
    const auto cubinTarget = option.targetIf("elf");
    const auto cubin = cubinTarget ? readCubin(option.field("file")) : std::nullopt;
    if (!cubinTarget || !cubin) return false;
    const auto source = image::attachedSource(*cubin);
    if (source && !source->tile.empty()) return addTile(*cubinTarget, source->tile);
    const auto ptxTarget =
        source && source->ptx.size() == 1 ? image::ptxTarget(source->ptx.front()) : std::nullopt;
    if (!source || !ptxTarget) return false;

    addImage("elf", *cubinTarget, image::detachSource(*cubin));
    const bool added = std::ranges::find(requested_, *ptxTarget) == requested_.end();
    if (added && std::ranges::find(origins_, *ptxTarget, &image::Origin::ptx) == origins_.end()) {
      addImage("ptx", *ptxTarget, source->ptx.front());
    }
    origins_.push_back({*cubinTarget, *ptxTarget, added});
    return true;
  }

  // The stand-in's cubin has no machine code, so a real driver must find only the bytecode. Preview code
  // keeps its cubin, because no driver compiles it.
  bool addTile(Target cubin, const std::string& bytecode) {
    if (image::usesTilePreview(bytecode)) return false;
    const auto requested = requestedTiles_.find(bytecode);
    const bool added = requested == requestedTiles_.end();
    const bool isAsked =
        std::ranges::any_of(requestedTiles_, [&](const auto& tile) { return tile.second == cubin; });
    if (added && !isAsked) addImage("tileir", cubin, bytecode);
    origins_.push_back({cubin, added || isAsked ? cubin : requested->second, added && !isAsked});
    return true;
  }

  void addImage(std::string_view kind, Target target, std::string_view contents) {
    const fs::path file = folder_.write(fmt::format("{}.{}", options_.size(), kind), contents);
    const std::string sm = targetName(target).substr(std::string_view("sm_").size());
    options_.push_back(fmt::format("--image3=kind={},sm={},file={}", kind, sm, file.string()));
  }

  TemporaryFolder folder_;
  std::vector<Target> requested_;
  std::multimap<std::string, Target> requestedTiles_;  // by their bytecode
  Command options_;
  std::vector<image::Origin> origins_;
};

}  // namespace

int runAssembler(const Command& ptxas) {
  if (const int status = runAndWait(ptxas); status != EXIT_SUCCESS) return status;
  Command options = expandOptionsFiles(ptxas);
  const auto outputs = takeOption(options, {"-o", "--output-file"});
  const auto targets = takeOption(options, {"-arch", "--gpu-name"});
  const fs::path output = outputs.empty() ? "elf.o" : outputs.back();
  const auto ptx = assemblerInput(options);
  const auto cubin = readCubin(output);
  if (!ptx || !cubin) return EXIT_SUCCESS;

  const Target target =
      machine::parseTarget(targets.empty() ? "" : targets.back()).value_or(image::cubinTarget(*cubin));
  // In place, which keeps the file's permissions.
  std::ofstream file(output, std::ios::binary);
  file << image::attachSource(*cubin, {{*ptx}, target}) << std::flush;
  if (!file) fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", output.string());
  return EXIT_SUCCESS;
}

int runFatbinary(const Command& fatbinary) {
  Command command = expandOptionsFiles(fatbinary);
  const ImageList images(takeOption(command, {"--image3", "-image3"}));
  if (images.origins().empty()) return runAndWait(fatbinary);

  const auto identifiers = takeOption(command, {"--ident", "-ident"});
  command.push_back("--ident=" + (identifiers.empty() ? "" : identifiers.back() + ' ') +
                    formatOrigins(images.origins()));
  command.insert(command.end(), images.options().begin(), images.options().end());
  return runAndWait(command);
}

}  // namespace nogpu::toolchain
