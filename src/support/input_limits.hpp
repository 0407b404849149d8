#pragma once

#include <cstdint>
#include <string_view>

#include "support/error.hpp"

// docs/limits.md states these.
namespace nogpu {

// Of one file of PTX or Tile bytecode. Parsing takes about twelve times that in memory.
inline constexpr std::uint64_t kMostModuleBytes = std::uint64_t{512} << 20;

inline void requireModuleSize(std::uint64_t bytes, std::string_view what) {
  if (bytes > kMostModuleBytes)
    fail(CUDA_ERROR_INVALID_IMAGE, "{} is larger than nogpu's limit of {} MiB", what, kMostModuleBytes >> 20);
}

}  // namespace nogpu
