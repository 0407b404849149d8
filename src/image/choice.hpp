#pragma once

#include <string_view>
#include <vector>

#include "image/fatbin.hpp"
#include "image/image.hpp"

// CUDA's rules for which code runs on a GPU, for each kind of image. They throw as select() does.
namespace nogpu::image {

struct Machine {
  const machine::GpuProfile& gpu;
  const machine::DriverProfile& driver;
};

// For PTX that the GPU's own driver would have to compile.
void requireKnownVersion(std::string_view ptx, const machine::DriverProfile& driver);

// For Tile bytecode likewise. `version` is 10 * major + minor.
void requireKnownTileVersion(int version, const machine::DriverProfile& driver);

// The entry that a real GPU would run or compile. It reads no entry's contents.
const FatbinEntry& chooseAsGpu(const std::vector<FatbinEntry>& entries, Machine machine);
// These are null if there is none: the cubin for a GPU, the PTX that it would compile if there were no cubin,
// and the PTX that nogpu runs in a cubin's place.
const FatbinEntry* bestCubin(const std::vector<FatbinEntry>& entries, int sm);
const FatbinEntry* bestRequestedPtx(const std::vector<FatbinEntry>& entries, int sm);
const FatbinEntry* ptxStandingFor(const FatbinEntry& cubin, const std::vector<FatbinEntry>& entries, int sm);

// The same for a cubin of either kind, whose source may be Tile bytecode.
const FatbinEntry* sourceStandingFor(const FatbinEntry& cubin, const std::vector<FatbinEntry>& entries,
                                     int sm);

// nogpu's tileiras makes no machine code, so its cubins are only noted, among the origins of the bytecode.
const FatbinEntry* tileStandingFor(machine::Target cubin, const std::vector<FatbinEntry>& entries);
bool notedCubinRuns(const FatbinEntry& entry, int sm);

// "compute_90, sm_80"
std::string offeredTargets(const std::vector<FatbinEntry>& entries);
bool isDeviceRuntime(const std::vector<FatbinEntry>& entries);

Selection chooseFromPtx(std::string_view ptx, Machine machine);
Selection chooseFromTile(std::string_view bytecode, Machine machine);
Selection chooseFromCubin(std::string_view cubin, Machine machine);
Selection chooseFromFatbin(std::string_view fatbin, Machine machine);
// After separate compilation the linked fatbin holds only cubins, and the fatbins of its parts hold the PTX.
Selection chooseFromLinked(std::string_view linked, const std::vector<std::string_view>& parts,
                           Machine machine);

// The PTX that a fatbin gives to a link for `target`. For the device runtime, nogpu's own.
std::vector<std::string> chooseForLink(std::string_view fatbin, machine::Target target);
// The same for a cubin.
std::vector<std::string> chooseCubinForLink(std::string_view cubin, machine::Target target);

}  // namespace nogpu::image
