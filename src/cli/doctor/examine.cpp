#include <dlfcn.h>

#include <algorithm>

#include "cli/binaries/binary_file.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/output.hpp"
#include "driver/undated.hpp"
#include "image/choice.hpp"
#include "image/cubin.hpp"
#include "image/origins.hpp"
#include "support/demangle.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "tile/module.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::cli {
namespace {

using image::FatbinEntry;
using Kind = FatbinEntry::Kind;

// The version of CUDA that brought a function of either API, from the table that nogpu's driver obeys.
int firstCudaOfCall(std::string_view symbol) {
  static auto* const firstCudaFor = [] {
    void* driver = dlopen((installRoot() / "lib/libcuda.so.1").c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (driver == nullptr) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot load nogpu's driver: {}", dlerror());
    return reinterpret_cast<decltype(nogpuFirstCudaFor)*>(dlsym(driver, "nogpuFirstCudaFor"));
  }();
  if (symbol.ends_with("_ptsz") || symbol.ends_with("_ptds")) symbol = symbol.substr(0, symbol.rfind('_'));
  // A new function of the runtime needs its namesake in the driver.
  return firstCudaFor(("cu" + std::string(symbol.substr(symbol.starts_with("cuda") ? 4 : 2))).c_str());
}

// How the fatbins of a file fare.
struct Tally {
  struct Failure {
    std::size_t count = 0;
    std::string kernel;  // one of them
    std::string reason;
    bool isCertain = false;
  };
  std::map<std::string, std::size_t> loads;  // by what loads
  std::map<CUresult, Failure> failures;
};

class Examiner {
 public:
  explicit Examiner(const Platform& platform) : platform_(platform) {}

  void addHostFile(const image::ElfFile& file) {
    endHostFile();
    isLinked_ = file.header().e_type != ET_REL;
    isLibrary_ = file.header().e_type == ET_DYN &&
                 std::ranges::none_of(file.sections(),
                                      [&](const auto& section) { return file.name(section) == ".interp"; });
    for (const image::ElfSymbol& symbol : file.symbols(isLinked_ ? SHT_DYNSYM : SHT_SYMTAB)) {
      if (symbol.st_shndx == SHN_UNDEF &&
          (symbol.name.starts_with("cu") || symbol.name.starts_with("__cuda")))
        addCall(std::string(symbol.name));
    }
  }

  void addUnit(const image::Unit& unit) {
    if (unit.entries.empty()) return;
    if (isLinked_ && !callsRuntime_) hasStaticRuntime_ = true;
    if (!isLinked_ || !unit.isRelocatable) return judge(unit.entries, tally_);
    // The parts of a device link count only if the driver must link their PTX itself.
    if (image::isDeviceRuntime(unit.entries)) return;
    hasLinkedParts_ = true;
    if (const FatbinEntry* cubin = image::bestCubin(unit.entries, platform_.gpu.sm))
      readSource(image::ptxStandingFor(*cubin, unit.entries, platform_.gpu.sm), false);
    std::vector<FatbinEntry> sources = unit.entries;
    std::erase_if(sources, [](const FatbinEntry& entry) { return entry.kind == Kind::Cubin; });
    judge(sources, partsTally_, &unit.entries);
  }

  Examination result() && {
    endHostFile();
    std::vector<Finding>& findings = result_.loading.findings;
    for (const auto& [code, failure] : tally_.failures) {
      // Libraries often hold a fatbin for each architecture, and load only the right ones.
      const bool isCertain = failure.isCertain || tally_.loads.empty();
      const std::size_t remedy = std::min(failure.reason.size(), failure.reason.rfind(". "));
      findings.push_back({isCertain ? Verdict::No : Verdict::Unknown,
                          fmt::format("{}, with kernel {}: {}{}", counted(failure.count, "fatbin"),
                                      failure.kernel, failure.reason.substr(0, remedy),
                                      isCertain ? "" : ". A library may never load them on this GPU"),
                          failure.reason.substr(std::min(failure.reason.size(), remedy + 2)), code});
    }
    for (const auto& [what, count] : tally_.loads)
      findings.push_back({Verdict::Yes, fmt::format("{}: {}", counted(count, "fatbin"), what)});
    if (findings.empty()) {
      findings.push_back(
          {Verdict::Unknown,
           "it holds no kernels: any that it uses are in other files, or are compiled as it runs",
           "Examine those files, or run it with `nogpu matrix`"});
    }
    addNotes();
    return std::move(result_);
  }

 private:
  void addCall(const std::string& symbol) {
    callsRuntime_ = callsRuntime_ || symbol.starts_with("__cuda");
    if (!symbol.starts_with("cu")) return;
    if (const machine::FeatureRule* rule = machine::featureOfCall(symbol))
      result_.features.emplace(rule->feature, "it calls " + symbol);
    captures_ = captures_ || symbol.find("StreamBeginCapture") != std::string::npos;
    copiesBatches_ = copiesBatches_ || symbol.find("MemcpyBatchAsync") != std::string::npos;
    if (const int first = firstCudaOfCall(symbol); first > machine::driverProfiles().front().cudaVersion)
      result_.laterCalls[symbol] = first;
  }

  static std::string someKernel(const std::vector<FatbinEntry>& entries) {
    for (const FatbinEntry& entry : entries) {
      if (entry.kind == Kind::LtoIr) return "in LTO-IR";
      if (entry.kind == Kind::Native || entry.kind == Kind::Other) continue;
      const auto names = kernelsIn(entry, entry.contents());
      return names.empty() ? "" : briefName(demangle(names[0]));
    }
    return "";
  }

  void judge(const std::vector<FatbinEntry>& entries, Tally& tally,
             const std::vector<FatbinEntry>* whole = nullptr) {
    const FatbinEntry* chosen = nullptr;
    try {
      // The driver does not choose among bare PTX: it starts to compile it.
      if (entries.size() == 1 && entries[0].kind == Kind::Ptx && entries[0].header.empty())
        image::requireKnownVersion(entries[0].contents(), platform_.driver);
      chosen = &image::chooseAsGpu(entries, {platform_.gpu, platform_.driver});
    } catch (const Error& error) {
      const std::string kernel = someKernel(whole != nullptr ? *whole : entries);
      if (kernel.empty() && whole == nullptr) return;  // such as a link's stub, which is never loaded
      Tally::Failure& failure = tally.failures[error.code()];
      if (failure.count++ == 0) failure = {1, kernel.empty() ? "none" : kernel, error.what()};
      failure.isCertain = failure.isCertain || !isLibrary_;
      return;
    }
    const bool isCubin = chosen->kind == Kind::Cubin;
    const FatbinEntry* source =
        isCubin ? image::sourceStandingFor(*chosen, entries, platform_.gpu.sm) : chosen;
    if (source == nullptr) {
      const auto attached = image::attachedSource(chosen->contents());
      if (!attached && someKernel({*chosen}).empty()) return;
      if (!attached) ++cubinsAlone_;
      for (const std::string& ptx : attached.value_or(image::CubinSource{}).ptx) readPtx(ptx);
      if (attached && !attached->tile.empty()) readTile(attached->tile, false);
    }
    const bool isNoted = !isCubin && image::notedCubinRuns(*chosen, platform_.gpu.sm);
    lacksTileCubins_ = lacksTileCubins_ || isNoted;
    if (!readSource(source, !isCubin && !isNoted)) return;
    ++tally.loads[describe(*chosen, isNoted)];
  }

  static std::string describe(const FatbinEntry& chosen, bool isNoted) {
    if (isNoted) return "the Tile cubin that it was built with fits this GPU";
    if (chosen.kind == Kind::Cubin)
      return fmt::format("the {} cubin runs on this GPU, so nothing is compiled", codeName(chosen));
    return fmt::format("the driver compiles the {} {} when it loads",
                       chosen.kind == Kind::Tile ? "Tile bytecode" : codeName(chosen) + " PTX",
                       versionText(chosen.version));
  }

  // False if it cannot load after all.
  bool readSource(const FatbinEntry* source, bool needsJit) {
    if (source == nullptr) return true;
    if (source->kind == Kind::Tile) return readTile(source->contents(), needsJit);
    readPtx(source->contents());
    return true;
  }

  void readPtx(std::string_view ptx) {
    for (const machine::FeatureRule& rule : machine::featureRules()) {
      for (const std::string& start : toolchain::split(rule.instructions, ' ')) {
        if (!result_.features.contains(rule.feature) && ptx.find(start) != std::string_view::npos)
          result_.features.emplace(rule.feature,
                                   "its PTX has " + start.substr(0, start.find_last_not_of('.') + 1));
      }
    }
  }

  bool readTile(std::string bytecode, bool needsJit) {
    const auto module = tile::readModule(std::move(bytecode));
    for (std::string& advisory : tileAdvisories(*module)) result_.advisories.push_back(std::move(advisory));
    for (const tile::Kernel& kernel : module->kernels) {
      if (kernel.usesPointers(tile::PointerKind::Multicast))
        result_.features.emplace(machine::Feature::Multicast,
                                 fmt::format("Tile kernel {} takes multicast pointers", kernel.name));
    }
    usesPreview_ = usesPreview_ || module->isPreview;
    try {
      requireArchitecture(*module, platform_.gpu.sm);
    } catch (const Error& error) {
      result_.loading.findings.push_back(
          {Verdict::No, error.what(), "Choose a newer GPU, or change the kernel", error.code()});
      return false;
    }
    if (!needsJit || !module->isPreview) return true;
    result_.loading.findings.push_back(
        {Verdict::No, "no driver compiles Tile bytecode that uses preview features",
         "Assemble it with the tileiras of CUDA 13.5, and ship the cubin", kPreviewError});
    return false;
  }

  // Where the linked cubins do not fit, the driver links the parts.
  void endHostFile() {
    if (hasLinkedParts_) {
      cubinsAlone_ = 0;
      if (tally_.failures.erase(CUDA_ERROR_NO_BINARY_FOR_GPU) != 0) {
        tally_.failures.merge(partsTally_.failures);
        tally_.loads.merge(partsTally_.loads);
      }
    }
    partsTally_ = {};
    hasLinkedParts_ = callsRuntime_ = false;
  }

  void addNotes() {
    std::vector<std::string>& notes = result_.loading.notes;
    if (usesPreview_)
      notes.emplace_back("Preview Tile bytecode is tied to CUDA 13.5: no other version's tileiras reads it");
    if (lacksTileCubins_)
      notes.emplace_back(
          "nogpu's tileiras makes no machine code, so for a real GPU add the Tile cubins with `nogpu prune "
          "--precompile`");
    if (cubinsAlone_ != 0) {
      notes.push_back(
          fmt::format("In {} no PTX stands for the cubin, so nogpu itself cannot run those kernels. A build "
                      "under `nogpu run` keeps it",
                      counted(cubinsAlone_, "fatbin")));
      result_.blindSpots.emplace_back("machine code is never read, and some kernels have no PTX");
    }
    if (!tally_.failures.empty())
      result_.blindSpots.emplace_back("device code that does not load is not read");
    if (hasStaticRuntime_) {
      notes.emplace_back(
          "It holds NVIDIA's static runtime, which cannot run under nogpu itself; -cudart shared mends that");
      result_.blindSpots.emplace_back("its calls to the static runtime do not show");
    }
    result_.mayCaptureBatches = captures_ && copiesBatches_;
  }

  static constexpr CUresult kPreviewError = CUDA_ERROR_NOT_SUPPORTED;

  const Platform& platform_;
  Examination result_;
  Tally tally_;
  std::size_t cubinsAlone_ = 0;
  bool hasStaticRuntime_ = false;
  bool captures_ = false;
  bool copiesBatches_ = false;
  bool usesPreview_ = false;
  bool lacksTileCubins_ = false;
  // Of the host file that is being read.
  Tally partsTally_;
  bool isLinked_ = false;
  bool isLibrary_ = false;
  bool callsRuntime_ = false;
  bool hasLinkedParts_ = false;
};

}  // namespace

Examination examine(const std::filesystem::path& file, const Platform& platform) {
  Examiner examiner(platform);
  visitBinary(file, {[&](const std::string&, const image::Unit& unit) { examiner.addUnit(unit); },
                     [&](const image::ElfFile& host) { examiner.addHostFile(host); }});
  return std::move(examiner).result();
}

}  // namespace nogpu::cli
