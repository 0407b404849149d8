#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "device/queue/command.hpp"

// Commands that copy and fill memory. After a fault in their context they do nothing.
namespace nogpu::device {

struct Extent {
  std::uint64_t width = 0;  // in bytes
  std::uint64_t height = 1;
  std::uint64_t depth = 1;

  std::uint64_t bytes() const { return width * height * depth; }
  bool empty() const { return width == 0 || height == 0 || depth == 0; }
};

// One side of a copy, already checked.
struct PitchedBytes {
  std::byte* first = nullptr;
  std::uint64_t rowPitch = 0;
  std::uint64_t slicePitch = 0;
  std::shared_ptr<const void> keepAlive;
};

// Copies that may run in any order.
struct CopyBatch {
  struct Copy {
    std::byte* to;
    const std::byte* from;
    std::uint64_t bytes;
  };
  std::vector<Copy> copies;
  std::vector<std::shared_ptr<const void>> keepAlive;
};

CommandPtr makeCopy(PitchedBytes to, PitchedBytes from, Extent extent);
CommandPtr makeCopyBatch(CopyBatch batch);
// Repeats the four bytes of `pattern` along each row.
CommandPtr makeFill(PitchedBytes to, std::uint32_t pattern, Extent extent);

// A private copy of the bytes as they are now.
PitchedBytes snapshot(const PitchedBytes& from, Extent extent);

}  // namespace nogpu::device
