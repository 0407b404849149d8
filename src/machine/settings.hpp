#pragma once

#include <cuda.h>

#include <cstdint>
#include <filesystem>
#include <optional>

#include "machine/profiles.hpp"
#include "machine/topology.hpp"

namespace nogpu::machine {

inline constexpr int kMostGpus = 72;

enum class EngineChoice : std::uint8_t { Auto, Exact, Vector };

// What the user chose, through the NOGPU_* variables or the options that set them.
struct Settings {
  const GpuProfile* gpu = nullptr;  // NOGPU_GPU
  int gpuCount = 1;                 // NOGPU_GPUS
  Link link = Link::Pcie;           // NOGPU_LINK; by default the GPU's usual one
  bool isLinkNamed = false;
  const DriverProfile* driver = nullptr;     // NOGPU_DRIVER
  EngineChoice engine = EngineChoice::Auto;  // NOGPU_ENGINE
  int threads = 1;                           // NOGPU_THREADS; by default the cores this process may use
  bool stats = false;                        // NOGPU_STATS
  double timeoutSeconds = 0;                 // NOGPU_TIMEOUT: ends a kernel that runs longer; 0 is never
  std::optional<std::uint64_t> seed;         // NOGPU_SEED
  bool countsInstructions = false;           // NOGPU_COUNT_INSTRUCTIONS
  std::filesystem::path cacheDirectory;      // NOGPU_CACHE_DIR
  std::uint64_t cacheBytes = 0;              // NOGPU_CACHE_MIB

  bool has(LinkFeature feature) const { return machine::has(feature, *gpu, link); }
  // Throws Error `code`, which names the missing piece.
  void require(LinkFeature feature, CUresult code) const;
};

// Reads the environment. A bad value throws Error, which names the variable and what it may hold.
Settings readSettings();

// readSettings(), read once for the process.
const Settings& settings();

}  // namespace nogpu::machine
