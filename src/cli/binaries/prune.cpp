#include <algorithm>
#include <set>

#include "cli/binaries/binary_file.hpp"
#include "cli/binaries/precompile.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "image/choice.hpp"
#include "image/origins.hpp"
#include "image/rewrite.hpp"
#include "support/demangle.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/mapped_file.hpp"
#include "support/text.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;
using image::FatbinEntry;
using machine::Target;
using Kind = FatbinEntry::Kind;

// What to keep, as `code=` names it.
struct Code {
  Kind kind;  // Ptx also stands for Tile bytecode
  Target target;
  std::string name;
};

Code parseCode(const std::string& name) {
  for (const auto& [prefix, kind] :
       {std::pair{"sm_", Kind::Cubin}, {"compute_", Kind::Ptx}, {"lto_", Kind::LtoIr}}) {
    const auto target =
        name.starts_with(prefix) ? machine::parseTarget(name.substr(name.find('_') + 1)) : std::nullopt;
    if (target) return {kind, *target, name};
  }
  fail(CUDA_ERROR_INVALID_VALUE, "'{}' is not an architecture such as sm_90, compute_90 or lto_90", name);
}

std::vector<Code> codesOf(const PruneOptions& options) {
  std::set<std::string> names;
  const auto addList = [&](std::string list) {
    std::erase_if(list,
                  [](char c) { return std::string_view("[]\"' \\").find(c) != std::string_view::npos; });
    for (const std::string& name : toolchain::split(normalized(list), ',')) {
      if (!name.starts_with("arch="))
        names.insert(name.starts_with("code=") ? name.substr(name.find('=') + 1) : name);
    }
  };
  for (const std::string& list : options.architectures) addList(list);
  for (const std::string& pair : options.generatedCodes) {
    if (pair.find("code=") == std::string::npos)
      fail(CUDA_ERROR_INVALID_VALUE, "-gencode {} has no code=", pair);
    addList(pair);
  }
  if (names.empty()) fail(CUDA_ERROR_INVALID_VALUE, "prune needs -arch or -gencode, to say what to keep");
  std::vector<Code> codes(names.size());
  std::ranges::transform(names, codes.begin(), parseCode);
  return codes;
}

bool isSource(const FatbinEntry& entry) { return entry.kind == Kind::Ptx || entry.kind == Kind::Tile; }

// Decides what one fatbin keeps and gains.
class FatbinPruner {
 public:
  FatbinPruner(const image::Unit& unit, const PruneOptions& options) : unit_(unit), options_(options) {}

  // Returns whether the fatbin has that code, or now gets it.
  bool keep(const Code& code) {
    bool isFound = false;
    for (const FatbinEntry& entry : unit_.entries) {
      if (entry.target != code.target || (isSource(entry) ? Kind::Ptx : entry.kind) != code.kind) continue;
      isFound = true;
      asked_.insert(&entry);
      if (entry.kind == Kind::Cubin) keepSource(standingFor(entry), code.target);
    }
    if (isFound || code.kind != Kind::Cubin) return isFound;

    // nogpu's own tileiras makes no machine code, and leaves only a note of the cubin.
    const FatbinEntry* noted = image::tileStandingFor(code.target, unit_.entries);
    const FatbinEntry* source =
        noted != nullptr || !options_.precompiles ? noted : newestSourceFor(code.target);
    if (source == nullptr) return false;
    if (options_.precompiles) {
      made_.push_back(assemble(*source, code.target, unit_.isRelocatable));
      assembled_.insert(source);
    }
    keepSource(source, code.target);
    return options_.precompiles || !options_.dropsPtx;
  }

  // Kernels of the input that no kept image has.
  std::set<std::string> lostKernels() const {
    std::set<std::string> kept;
    std::set<std::string> lost;
    image::EntryReader reader;
    for (const FatbinEntry& entry : unit_.entries) {
      // LTO-IR does not show its kernels.
      if (entry.kind == Kind::LtoIr && isKept(entry)) return {};
      const auto names = kernelsIn(entry, reader.contents(entry));
      (isKept(entry) || assembled_.contains(&entry) ? kept : lost).insert(names.begin(), names.end());
    }
    std::erase_if(lost, [&](const std::string& name) { return kept.contains(name); });
    return lost;
  }

  bool keepsNothing() const { return asked_.empty() && standing_.empty() && made_.empty(); }
  std::size_t madeCubins() const { return made_.size(); }
  std::size_t nativeImages() const { return native_.size(); }

  void compileNativeCode() {
    for (const FatbinEntry& entry : unit_.entries) {
      if (isSource(entry) && isKept(entry))
        native_.push_back(image::storeNativeEntry(entry.target, compileForHost(entry)));
    }
  }

  std::string result() const {
    std::vector<image::Origin> origins;
    for (const auto& [source, cubin] : standing_)
      origins.push_back({cubin, source->target, !asked_.contains(source)});
    std::string entries;
    const auto add = [&](const FatbinEntry& entry) {
      const bool isMarked = !origins.empty() || !image::parseOrigins(entry.identifier).empty();
      entries += storeEntry(
          entry, isMarked ? withOrigins(entry.identifier, origins) : std::string(entry.identifier));
    };
    for (const std::string& fatbin : made_) add(image::readFatbin(fatbin).at(0));
    for (const FatbinEntry& entry : unit_.entries) {
      const auto servesKeptSource = [&](const FatbinEntry& source) {
        return isSource(source) && isKept(source) && source.target.sm == entry.target.sm;
      };
      if (isKept(entry)) add(entry);
      if (entry.kind == Kind::Native && native_.empty() &&
          std::ranges::any_of(unit_.entries, servesKeptSource))
        entries += storeEntry(entry, entry.identifier);
    }
    for (const std::string& entry : native_) entries += entry;
    return image::joinEntries(entries);
  }

 private:
  using Pairs = std::vector<std::pair<const FatbinEntry*, Target>>;

  bool isKept(const FatbinEntry& entry) const {
    return asked_.contains(&entry) || std::ranges::count(standing_, &entry, &Pairs::value_type::first) != 0;
  }

  const FatbinEntry* standingFor(const FatbinEntry& cubin) const {
    const FatbinEntry* source = image::sourceStandingFor(cubin, unit_.entries, cubin.target.sm);
    return source != nullptr ? source : newestSourceFor(cubin.target);
  }

  const FatbinEntry* newestSourceFor(Target target) const {
    const FatbinEntry* newest = nullptr;
    for (const FatbinEntry& entry : unit_.entries) {
      if (isSource(entry) && ptxRunsOn(entry.target, target.sm) && entry.target.kind <= target.kind &&
          (newest == nullptr ||
           std::pair(entry.target.sm, entry.target.kind) > std::pair(newest->target.sm, newest->target.kind)))
        newest = &entry;
    }
    return newest;
  }

  void keepSource(const FatbinEntry* source, Target cubin) {
    if (source == nullptr || options_.dropsPtx) return;
    standing_.emplace_back(source, cubin);
  }

  const image::Unit& unit_;
  const PruneOptions& options_;
  std::set<const FatbinEntry*> asked_;
  Pairs standing_;  // each source, and the cubin that it stands for
  std::set<const FatbinEntry*> assembled_;
  std::vector<std::string> made_;
  std::vector<std::string> native_;
};

class Pruner {
 public:
  explicit Pruner(const PruneOptions& options) : options_(options), codes_(codesOf(options)) {}

  std::string prune(const image::Unit& unit) {
    FatbinPruner fatbin(unit, options_);
    for (const Code& code : codes_) {
      if (fatbin.keep(code)) found_.insert(code.name);
    }
    const std::set<std::string> lost = fatbin.lostKernels();
    if (!lost.empty() && !options_.allowsLostKernels) refuse(unit, lost);
    lostKernels_ += lost.size();
    if (options_.compilesForHost && unit.isRelocatable) {
      logLineOnce("relocatable device code is linked when it loads, so it gets no native code");
    } else if (options_.compilesForHost) {
      fatbin.compileNativeCode();
    }
    cubins_ += fatbin.madeCubins();
    nativeImages_ += fatbin.nativeImages();
    // Such as a link's stub, or device functions alone: an empty fatbin would stop a link.
    std::string result = fatbin.keepsNothing() && lost.empty() ? std::string(unit.bytes) : fatbin.result();
    before_ += unit.bytes.size();
    after_ += result.size();
    return result;
  }

  void checkResult() const {
    if (before_ == 0) fail(CUDA_ERROR_NOT_FOUND, "it holds no device code");
    for (const Code& code : codes_) {
      if (!found_.contains(code.name))
        log("{} holds no {}{}", options_.input.string(), code.name,
            code.kind == Kind::Cubin && !options_.precompiles ? "; --precompile can make it from PTX" : "");
    }
    if (options_.compilesForHost && nativeImages_ == 0)
      fail(CUDA_ERROR_NOT_FOUND, "--host needs PTX or Tile bytecode of a whole program, and none is kept");
  }

  void report() const {
    if (options_.json) {
      return printJson({{"format", "nogpu-pruning"},
                        {"version", 1},
                        {"output", options_.output.string()},
                        {"kept", found_},
                        {"device_bytes_before", before_},
                        {"device_bytes_after", after_},
                        {"assembled_cubins", cubins_},
                        {"native_images", nativeImages_},
                        {"lost_kernels", lostKernels_}});
    }
    fmt::print("{}: device code went from {} to {}", options_.output.string(), bytesText(before_),
               bytesText(after_));
    if (cubins_ != 0) fmt::print("; {} assembled", counted(cubins_, "cubin"));
    if (nativeImages_ != 0) fmt::print("; {} compiled", counted(nativeImages_, "native image"));
    if (lostKernels_ != 0) fmt::print("; {} lost", counted(lostKernels_, "kernel"));
    fmt::print("\n");
  }

 private:
  [[noreturn]] void refuse(const image::Unit& unit, const std::set<std::string>& lost) const {
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU,
         "keeping only {} would leave kernel {}{}{} with no image: it was built for {}. Keep one of those, "
         "{}or accept "
         "the loss with --allow-lost-kernels",
         listOf(codes_, &Code::name), demangle(*lost.begin()),
         lost.size() > 1 ? fmt::format(" and {} more", lost.size() - 1) : "",
         unit.member.empty() ? "" : fmt::format(" of {}", unit.member), image::offeredTargets(unit.entries),
         !options_.precompiles && std::ranges::any_of(unit.entries, isSource) ? "add --precompile, " : "");
  }

  const PruneOptions& options_;
  const std::vector<Code> codes_;
  std::set<std::string> found_;
  std::uint64_t before_ = 0;
  std::uint64_t after_ = 0;
  std::size_t cubins_ = 0;
  std::size_t nativeImages_ = 0;
  std::size_t lostKernels_ = 0;
};

}  // namespace

void prune(const PruneOptions& options) {
  Pruner pruner(options);
  const MappedFile input(options.input);
  if (std::error_code absent; fs::equivalent(options.input, options.output, absent))
    fail(CUDA_ERROR_INVALID_VALUE, "-o names the input, which prune never changes; choose another file");
  requireWritable(options.output);
  std::string pruned;
  try {
    pruned =
        image::rewriteFatbins(input.bytes(), [&](const image::Unit& unit) { return pruner.prune(unit); });
    pruner.checkResult();
  } catch (const Error& error) {
    fail(error.code(), "cannot prune {}: {}", options.input.string(), error.what());
  }
  writeOutput(options.output, pruned,
              (fs::status(options.input).permissions() & fs::perms::owner_exec) != fs::perms::none);
  pruner.report();
}

}  // namespace nogpu::cli
