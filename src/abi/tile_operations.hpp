#pragma once

// What the code of a Tile kernel leaves to the device layer. A tile is a row-major array in host memory.

#include <cstddef>
#include <cstdint>

namespace nogpu::abi {

// The first argument of Routine::Tile. Texts end with a zero, and they and the structures are host memory.
enum class TileRoutine : std::uint8_t {
  Print,     // (format, TileArguments, their count)
  Assert,    // (message, TileArgument, place)
  Fault,     // (reason, CUresult)
  Multimem,  // (MultimemDetail, element bytes, tile, address, TileAxes, their count)
};

struct TileArgument {
  const std::byte* elements;
  const std::int64_t* shape;
  std::uint64_t rank;
  std::uint64_t elementBytes;
  std::uint64_t isDouble;  // or else an integer
};

// One dimension of a box of elements that goes between a tile and global memory. The last is the tile's row.
struct TileAxis {
  std::uint64_t count;  // not 0
  std::uint64_t memoryStride;
  std::uint64_t tileStride;
};

inline constexpr unsigned kMostTileAxes = 24;

}  // namespace nogpu::abi
