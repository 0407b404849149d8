#include "image/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "image/cubin.hpp"
#include "image/fatbin.hpp"
#include "image/grid_groups.hpp"
#include "image/origins.hpp"
#include "image/ptx_header.hpp"
#include "image/tile_bytecode.hpp"
#include "support/error.hpp"
#include "support/input_limits.hpp"
#include "support/log.hpp"

namespace nogpu::image {
namespace {

using machine::Target;
using Entries = std::vector<FatbinEntry>;
using Kind = FatbinEntry::Kind;

[[noreturn]] void failNothingRuns(std::string_view offered, const machine::GpuProfile& gpu) {
  fail(
      CUDA_ERROR_NO_BINARY_FOR_GPU,
      "no code in this image runs on {} (sm_{}): it was built for {}. Rebuild it with -arch=sm_{}, or choose "
      "another GPU with --gpu",
      gpu.id, gpu.sm, offered, gpu.sm);
}

[[noreturn]] void failSassOnly(Target cubin) {
  fail(CUDA_ERROR_NO_BINARY_FOR_GPU,
       "this image holds only SASS (machine code) for {0}, and nogpu runs PTX. Rebuild it under `nogpu run` "
       "or "
       "with `nogpu nvcc`, which keep the PTX, or add -gencode arch={1},code={1}",
       targetName(cubin), virtualName(cubin));
}

[[noreturn]] void failCannotLink(std::string_view offered, Target target) {
  fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "code built for {} cannot be linked for {}", offered,
       targetName(target));
}

// The newest architecture wins, and then the most specific target.
template <typename Predicate>
const FatbinEntry* best(const Entries& entries, Kind kind, Predicate isUsable) {
  const auto rank = [](const FatbinEntry& entry) { return std::pair(entry.target.sm, entry.target.kind); };
  const FatbinEntry* chosen = nullptr;
  for (const FatbinEntry& entry : entries) {
    if (entry.kind == kind && isUsable(entry) && (chosen == nullptr || rank(entry) > rank(*chosen)))
      chosen = &entry;
  }
  return chosen;
}

int registerLimit(std::string_view assemblerOptions) {
  constexpr std::string_view kOption = "-maxrregcount";
  const std::size_t start = assemblerOptions.find_first_not_of(
      "= ", std::min(assemblerOptions.rfind(kOption), assemblerOptions.size()) + kOption.size());
  int limit = 0;
  if (start != std::string_view::npos)
    std::from_chars(&assemblerOptions[start], assemblerOptions.end(), limit);
  return limit;
}

bool offersCode(const Entries& entries, int sm) {
  return bestCubin(entries, sm) != nullptr || bestRequestedPtx(entries, sm) != nullptr;
}

// Needs offersCode(). Adds the PTX of one file's fatbin to `selection`, and returns the cubin that it stands
// for, if any.
const FatbinEntry* addPtx(Selection& selection, const Entries& entries, int sm) {
  const FatbinEntry* cubin = bestCubin(entries, sm);
  // A cubin that carries its own PTX, packed by a tool that nogpu does not wrap, such as nvFatbin.
  if (cubin != nullptr && parseOrigins(cubin->identifier).empty()) {
    if (const auto source = attachedSource(cubin->contents())) {
      selection.ptx.insert(selection.ptx.end(), source->ptx.begin(), source->ptx.end());
      return cubin;
    }
  }
  const FatbinEntry* ptx =
      cubin != nullptr ? ptxStandingFor(*cubin, entries, sm) : bestRequestedPtx(entries, sm);
  if (ptx == nullptr) failSassOnly(cubin->target);
  if (cubin != nullptr && ptx->target != cubin->target &&
      std::ranges::count(parseOrigins(cubin->identifier), cubin->target, &Origin::cubin) == 0) {
    logLineOnce(
        fmt::format("a GPU would run an {} cubin whose PTX was not kept, so the PTX for {} runs instead and "
                    "__CUDA_ARCH__ may differ. A build under `nogpu run` keeps the PTX",
                    targetName(cubin->target), virtualName(ptx->target)));
  }
  selection.ptx.push_back(ptx->contents());
  selection.registerLimit = registerLimit(ptx->assemblerOptions);
  return cubin;
}

void keepCubin(Selection& selection, const FatbinEntry& cubin) {
  selection.cubin = cubin.contents();
  selection.cubinTarget = cubin.target;
}

// nvcc keeps a file's Tile kernels in a fatbin of their own. A build under nogpu lists its cubins only as
// origins. Empty for a fatbin of SIMT code.
std::optional<Selection> chooseTile(const Entries& entries, Machine machine) {
  const int sm = machine.gpu.sm;
  const FatbinEntry* cubin = bestCubin(entries, sm);
  const auto anyTile = std::ranges::find(entries, Kind::Tile, &FatbinEntry::kind);
  if (cubin != nullptr && (anyTile != entries.end() || bestRequestedPtx(entries, sm) == nullptr)) {
    const std::string bytes = cubin->contents();
    const auto source = attachedSource(bytes);
    if (source && !source->tile.empty()) return chooseFromCubin(bytes, machine);
  }
  if (anyTile == entries.end() || bestRequestedPtx(entries, sm) != nullptr) return std::nullopt;
  const FatbinEntry* built = best(entries, Kind::Tile, [&](const FatbinEntry& entry) {
    return (cubin != nullptr && ptxRunsOn(entry.target, sm)) || notedCubinRuns(entry, sm);
  });
  if (built != nullptr)
    return Selection{.cubinTarget = cubin != nullptr ? cubin->target : built->target,
                     .tile = built->contents()};
  const FatbinEntry* requested = best(entries, Kind::Tile, [&](const FatbinEntry& entry) {
    return ptxRunsOn(entry.target, sm) && !isAdded(entry);
  });
  if (requested == nullptr) return std::nullopt;
  return chooseFromTile(requested->contents(), machine);
}

void requireKnownPtxVersion(int version, const machine::DriverProfile& driver) {
  if (version <= driver.newestPtx) return;
  fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
       "Unsupported .version {}.{}; current version is '{}.{}' on the R{} driver, and the image has no cubin "
       "for "
       "this GPU. Build for its architecture, or choose a newer driver with --driver",
       version / 10, version % 10, driver.newestPtx / 10, driver.newestPtx % 10, driver.branch);
}

}  // namespace

const FatbinEntry* bestCubin(const Entries& entries, int sm) {
  return best(entries, Kind::Cubin, [&](const FatbinEntry& entry) { return cubinRunsOn(entry.target, sm); });
}

const FatbinEntry* bestRequestedPtx(const Entries& entries, int sm) {
  return best(entries, Kind::Ptx,
              [&](const FatbinEntry& entry) { return ptxRunsOn(entry.target, sm) && !isAdded(entry); });
}

const FatbinEntry* ptxStandingFor(const FatbinEntry& cubin, const Entries& entries, int sm) {
  const auto ptxFor = [&](Target target) {
    return best(entries, Kind::Ptx, [&](const FatbinEntry& entry) { return entry.target == target; });
  };
  for (const Origin& origin : parseOrigins(cubin.identifier)) {
    if (origin.cubin == cubin.target) return ptxFor(origin.ptx);
  }
  if (const FatbinEntry* same = ptxFor(cubin.target)) return same;
  return bestRequestedPtx(entries, sm);
}

void requireKnownVersion(std::string_view ptx, const machine::DriverProfile& driver) {
  requireKnownPtxVersion(ptxVersion(ptx).value_or(0), driver);
}

void requireKnownTileVersion(int version, const machine::DriverProfile& driver) {
  if ((version / 10 * 1000) + (version % 10 * 10) <= driver.cudaVersion) return;
  fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
       "the R{} driver cannot compile Tile bytecode {}.{}, and the image has no cubin for this GPU. Build "
       "for its "
       "architecture, or choose a newer driver with --driver",
       driver.branch, version / 10, version % 10);
}

std::string offeredTargets(const Entries& entries) {
  std::set<std::string> offered;
  for (const FatbinEntry& entry : entries) {
    if (entry.kind == Kind::Cubin) offered.insert(targetName(entry.target));
    if (entry.kind == Kind::Ptx && !isAdded(entry)) offered.insert(virtualName(entry.target));
    if (entry.kind == Kind::Tile && !isAdded(entry)) offered.insert(virtualName(entry.target) + " (Tile)");
    if (entry.kind == Kind::Tile) {
      for (const Origin& origin : parseOrigins(entry.identifier)) offered.insert(targetName(origin.cubin));
    }
    if (entry.kind == Kind::LtoIr) offered.insert("lto" + targetName(entry.target).substr(2));
  }
  return offered.empty() ? "no GPU" : fmt::to_string(fmt::join(offered, ", "));
}

// NVIDIA ships libcudadevrt as SASS. A kernel that calls into it is told which function is missing.
bool isDeviceRuntime(const Entries& entries) {
  const auto cubin = std::ranges::find(entries, Kind::Cubin, &FatbinEntry::kind);
  return cubin != entries.end() && parseOrigins(cubin->identifier).empty() &&
         definesFunction(cubin->contents(), "__cudaCDP2GetLastError");
}

const FatbinEntry* tileStandingFor(Target cubin, const Entries& entries) {
  return best(entries, Kind::Tile, [&](const FatbinEntry& entry) {
    return std::ranges::any_of(parseOrigins(entry.identifier), [&](const Origin& origin) {
      return origin.cubin == cubin && origin.ptx == entry.target;
    });
  });
}

bool notedCubinRuns(const FatbinEntry& entry, int sm) {
  return entry.kind == Kind::Tile &&
         std::ranges::any_of(parseOrigins(entry.identifier), [&](const Origin& origin) {
           return origin.ptx == entry.target && cubinRunsOn(origin.cubin, sm);
         });
}

const FatbinEntry* sourceStandingFor(const FatbinEntry& cubin, const Entries& entries, int sm) {
  if (const FatbinEntry* ptx = ptxStandingFor(cubin, entries, sm)) return ptx;
  return best(entries, Kind::Tile, [&](const FatbinEntry& entry) { return ptxRunsOn(entry.target, sm); });
}

const FatbinEntry& chooseAsGpu(const Entries& entries, Machine machine) {
  const int sm = machine.gpu.sm;
  if (const FatbinEntry* cubin = bestCubin(entries, sm)) return *cubin;
  if (const FatbinEntry* ptx = bestRequestedPtx(entries, sm)) {
    requireKnownPtxVersion(ptx->version, machine.driver);
    return *ptx;
  }
  if (const FatbinEntry* noted =
          best(entries, Kind::Tile, [&](const FatbinEntry& entry) { return notedCubinRuns(entry, sm); }))
    return *noted;
  const FatbinEntry* tile = best(entries, Kind::Tile, [&](const FatbinEntry& entry) {
    return ptxRunsOn(entry.target, sm) && !isAdded(entry);
  });
  if (tile == nullptr) failNothingRuns(offeredTargets(entries), machine.gpu);
  requireKnownTileVersion(tile->version, machine.driver);
  return *tile;
}

Selection chooseFromPtx(std::string_view ptx, Machine machine) {
  requireModuleSize(ptx.size(), "the PTX");
  requireKnownVersion(ptx, machine.driver);
  if (const auto target = ptxTarget(ptx); target && !ptxRunsOn(*target, machine.gpu.sm)) {
    failNothingRuns(virtualName(*target), machine.gpu);
  }
  return {.ptx = {std::string(ptx)}};
}

Selection chooseFromTile(std::string_view bytecode, Machine machine) {
  requireModuleSize(bytecode.size(), "the Tile bytecode");
  requireKnownTileVersion(tileVersion(bytecode), machine.driver);
  return {.tile = std::string(bytecode)};
}

Selection chooseFromCubin(std::string_view cubin, Machine machine) {
  const Target built = cubinTarget(cubin);
  const auto source = attachedSource(cubin);
  const Target target = source ? source->target : built;
  if (!cubinRunsOn(target, machine.gpu.sm)) failNothingRuns(targetName(target), machine.gpu);
  if (!source) failSassOnly(target);
  return {.ptx = source->ptx,
          .cubin = std::string(cubin),
          .cubinTarget = target,
          .registerLimit = source->registerLimit,
          .tile = source->tile};
}

Selection chooseFromFatbin(std::string_view fatbin, Machine machine) {
  const Entries entries = readFatbin(fatbin);
  Selection selection;
  if (auto tile = chooseTile(entries, machine)) {
    selection = std::move(*tile);
  } else if (!offersCode(entries, machine.gpu.sm)) {
    failNothingRuns(offeredTargets(entries), machine.gpu);
  } else if (const FatbinEntry* cubin = addPtx(selection, entries, machine.gpu.sm)) {
    keepCubin(selection, *cubin);
  } else {
    requireKnownVersion(selection.ptx.front(), machine.driver);
  }
  for (const FatbinEntry& entry : entries) {
    if (entry.kind == Kind::Native) selection.nativeCode.push_back(entry.contents());
  }
  return selection;
}

Selection chooseFromLinked(std::string_view linked, const std::vector<std::string_view>& parts,
                           Machine machine) {
  const Entries linkedEntries = readFatbin(linked);
  const FatbinEntry* cubin = bestCubin(linkedEntries, machine.gpu.sm);
  Selection selection;
  if (cubin != nullptr) keepCubin(selection, *cubin);
  for (const std::string_view part : parts) {
    const Entries entries = readFatbin(part);
    if (isDeviceRuntime(entries)) continue;
    const int sm = cubin != nullptr ? cubin->target.sm : machine.gpu.sm;
    if (!offersCode(entries, sm)) failNothingRuns(offeredTargets(entries), machine.gpu);
    addPtx(selection, entries, sm);
    if (cubin == nullptr) requireKnownVersion(selection.ptx.back(), machine.driver);
  }
  return selection;
}

std::vector<std::string> chooseForLink(std::string_view fatbin, Target target) {
  const Entries entries = readFatbin(fatbin);
  if (isDeviceRuntime(entries)) return {std::string(gridGroupFunctions())};
  if (!offersCode(entries, target.sm)) failCannotLink(offeredTargets(entries), target);
  Selection selection;
  addPtx(selection, entries, target.sm);
  return selection.ptx;
}

std::vector<std::string> chooseCubinForLink(std::string_view cubin, Target target) {
  const auto source = attachedSource(cubin);
  const Target built = source ? source->target : cubinTarget(cubin);
  if (!cubinRunsOn(built, target.sm)) failCannotLink(targetName(built), target);
  if (!source) failSassOnly(built);
  return source->ptx;
}

}  // namespace nogpu::image
