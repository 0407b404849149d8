#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "abi/async_operations.hpp"

namespace nogpu::device {

// Moves the pieces of each 128-byte line by the line's number. A block's shared memory starts on a page, so
// host addresses serve as well as shared ones.
struct Swizzle {
  std::uint8_t shift = 0;
  std::uint8_t mask = 0;
  bool flipsHalves = false;

  std::byte* apply(std::byte* place) const {
    const auto address = reinterpret_cast<std::uintptr_t>(place);
    return reinterpret_cast<std::byte*>(address ^ ((address >> shift) & mask) ^
                                        (flipsHalves ? (address >> 4) & 8 : 0));
  }
};

// The bytes on one side of a copy, in order.
struct CopyRegion {
  struct Run {
    std::byte* place;  // null for bytes that are filled when read, and dropped when written
    std::size_t bytes;
  };
  std::vector<Run> runs;
  Swizzle swizzle;

  std::size_t bytes() const;
};

enum class Conversion : std::uint8_t { None, ToTf32, ToTf32Ftz, PackSixBits };

// A copy whose addresses have been checked, so that it cannot fail.
struct Transfer {
  CopyRegion from;
  CopyRegion to;
  std::uint16_t fill = 0;
  std::uint16_t byteMask = 0xFFFF;  // within each 16 bytes
  bool isStrong = false;
  Conversion conversion = Conversion::None;
  abi::CopyReduction reduction = abi::CopyReduction::None;
  abi::CopyElement element{};
  // What has been read, once `from` is empty.
  std::vector<std::byte> data;

  // After this, the source may change.
  void read();
  void land();
};

}  // namespace nogpu::device
