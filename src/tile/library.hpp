#pragma once

// The SIMT functions that Tile kernels can call. codegen/llvm/tile/library.cu defines them, in this order.

#include <array>
#include <cstdint>
#include <string_view>

#include "tile/types.hpp"

namespace nogpu::tile {

// Its PTX, in nogpu's lib folder.
inline constexpr std::string_view kLibraryFile = "nogpu.tilelib";

struct LibraryFunction {
  std::string_view name;
  bool reduces;  // it takes a tile and writes one element; the others change their one tile
};

inline constexpr auto kLibraryFunctions = std::to_array<LibraryFunction>({
    {"nogpu_block_sum", true},
    {"nogpu_block_min", true},
    {"nogpu_block_max", true},
    {"nogpu_block_inclusive_sum", false},
    {"nogpu_block_sort", false},
});

inline constexpr std::array kLibraryScalars{Scalar::I32, Scalar::I64, Scalar::F32, Scalar::F64};

// What a block needs, if its kernel calls the library.
inline constexpr std::uint32_t kLibraryThreads = 128;
inline constexpr std::uint32_t kLibrarySharedBytes =
    8192;  // with the gaps that --check puts between variables

}  // namespace nogpu::tile
