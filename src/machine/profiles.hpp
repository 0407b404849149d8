#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace nogpu::machine {

// The figures that differ between GPUs.
struct GpuProfile {
  std::string_view id;    // as given to --gpu
  std::string_view name;  // as the GPU reports itself
  int sm;                 // 10 * major + minor
  int smCount;
  int threadsPerSm;
  int blocksPerSm;
  int sharedBytesPerSm;
  int sharedBytesPerBlockOptIn;
  int oversizedSharedBytesPerBlock;  // 0 where there is no such mode
  int reservedSharedBytesPerBlock;
  int l2Bytes;
  int clockKilohertz;
  int memoryClockKilohertz;
  int memoryBusBits;
  int nvlinkCount;
  std::uint64_t memoryBytes;
};

struct DriverProfile {
  int branch;                // 620
  std::string_view release;  // "620.43"
  int cudaVersion;           // 13050
  int newestPtx;             // 10 * major + minor
};

std::span<const GpuProfile> gpuProfiles();
std::span<const DriverProfile> driverProfiles();  // oldest first

// The oldest profile that has what came with this version of CUDA, such as 13040.
const DriverProfile& firstDriverWith(int cudaVersion);
// The version of CUDA that brought the GPU. An older driver does not see it.
int firstCudaFor(const GpuProfile& gpu);
inline bool driverKnows(const DriverProfile& driver, const GpuProfile& gpu) {
  return driver.cudaVersion >= firstCudaFor(gpu);
}

}  // namespace nogpu::machine
