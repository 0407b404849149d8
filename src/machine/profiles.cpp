#include "machine/profiles.hpp"

#include <algorithm>
#include <array>

namespace nogpu::machine {
namespace {

constexpr int kKiB = 1024;
constexpr int kMiB = 1024 * kKiB;

// clang-format off
constexpr std::array<GpuProfile, 7> kGpus{{
  // id       name                       sm   SMs  thr.  blk  shared/SM   opt-in      oversized   res.  L2               clock    mem clock bus    links memory
  {"t4",      "Tesla T4",                75,  40,  1024, 16,  64 * kKiB,  64 * kKiB,  0,          0,    4 * kMiB,        1590000, 5001000,  256,   0,  15655829504},
  {"a100",    "NVIDIA A100-SXM4-80GB",   80,  108, 2048, 32,  164 * kKiB, 163 * kKiB, 0,          kKiB, 40 * kMiB,       1410000, 1593000,  5120,  12, 85100068864},
  {"rtx4090", "NVIDIA GeForce RTX 4090", 89,  128, 1536, 24,  100 * kKiB, 99 * kKiB,  0,          kKiB, 72 * kMiB,       2520000, 10501000, 384,   0,  25756172288},
  {"h100",    "NVIDIA H100 80GB HBM3",   90,  132, 2048, 32,  228 * kKiB, 227 * kKiB, 0,          kKiB, 50 * kMiB,       1980000, 2619000,  5120,  18, 84942979072},
  {"b200",    "NVIDIA B200",             100, 148, 2048, 32,  228 * kKiB, 227 * kKiB, 0,          kKiB, 253 * kMiB / 2,  1965000, 3996000,  7680,  18, 191502876672},
  {"rtx5090", "NVIDIA GeForce RTX 5090", 120, 170, 1536, 24,  100 * kKiB, 99 * kKiB,  0,          kKiB, 96 * kMiB,       2407000, 14001000, 512,   0,  33763098624},
  {"rubin",   "NVIDIA VR NVL72",         107, 212, 1024, 16,  228 * kKiB, 227 * kKiB, 327 * kKiB, kKiB, 126 * kMiB,      2424000, 5371000,  16384, 36, 299103551488},
}};

constexpr std::array<DriverProfile, 6> kDrivers{{
  {580, "580.65.06", 13000, 90},
  {590, "590.44.01", 13010, 91},
  {595, "595.45.04", 13020, 92},
  {610, "610.43.02", 13030, 93},
  {615, "615.71.09", 13040, 94},
  {620, "620.43",    13050, 95},
}};
// clang-format on

// The architectures that the oldest driver lacks, each with the version of CUDA that brought it.
constexpr std::array<std::pair<int, int>, 1> kLaterArchitectures{{{107, 13040}}};

}  // namespace

std::span<const GpuProfile> gpuProfiles() { return kGpus; }
std::span<const DriverProfile> driverProfiles() { return kDrivers; }

const DriverProfile& firstDriverWith(int cudaVersion) {
  return *std::ranges::lower_bound(kDrivers.begin(), kDrivers.end() - 1, cudaVersion, {},
                                   &DriverProfile::cudaVersion);
}

int firstCudaFor(const GpuProfile& gpu) {
  for (const auto& [sm, cudaVersion] : kLaterArchitectures) {
    if (sm == gpu.sm) return cudaVersion;
  }
  return kDrivers.front().cudaVersion;
}

}  // namespace nogpu::machine
