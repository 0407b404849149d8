#pragma once

#include <array>
#include <span>

#include "abi/tile_operations.hpp"

namespace nogpu::device {

// Calls visit(place in the tile, address) for every index of `axes`, in order.
template <typename Visit>
void forEachIndex(std::span<const abi::TileAxis> axes, std::byte* tile, std::uint64_t address,
                  const Visit& visit) {
  std::array<std::uint32_t, abi::kMostTileAxes> indexes{};
  for (;;) {
    visit(tile, address);
    std::size_t axis = axes.size();
    for (; axis > 0 && ++indexes[axis - 1] == axes[axis - 1].count; --axis) {
      const abi::TileAxis& done = axes[axis - 1];
      indexes[axis - 1] = 0;
      tile -= (done.count - 1) * done.tileStride;
      address -= (done.count - 1) * done.memoryStride;
    }
    if (axis == 0) return;
    tile += axes[axis - 1].tileStride;
    address += axes[axis - 1].memoryStride;
  }
}

// A box as runs of adjacent bytes, and the axes along which those lie.
struct Runs {
  std::span<const abi::TileAxis> axes;
  std::uint64_t bytes;
};

inline Runs runsOf(std::span<const abi::TileAxis> axes, std::uint64_t elementBytes) {
  Runs runs{axes, elementBytes};
  while (!runs.axes.empty() && runs.axes.back().memoryStride == runs.bytes &&
         runs.axes.back().tileStride == runs.bytes) {
    runs = {runs.axes.first(runs.axes.size() - 1), runs.bytes * runs.axes.back().count};
  }
  return runs;
}

}  // namespace nogpu::device
