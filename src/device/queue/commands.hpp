#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "device/queue/task.hpp"

namespace nogpu::device {

class Grid;

struct Extent {
  std::uint64_t width = 0;  // in bytes
  std::uint64_t height = 1;
  std::uint64_t depth = 1;

  std::uint64_t bytes() const { return width * height * depth; }
};

// One side of a copy, already checked.
struct PitchedBytes {
  std::byte* first = nullptr;
  std::uint64_t rowPitch = 0;
  std::uint64_t slicePitch = 0;
  std::shared_ptr<const void> keepAlive;
};

// After a fault in their context these commands do nothing.
std::unique_ptr<Command> makeCopy(PitchedBytes to, PitchedBytes from, Extent extent);
// Repeats the four bytes of `pattern` along each row.
std::unique_ptr<Command> makeFill(PitchedBytes to, std::uint32_t pattern, Extent extent);
std::unique_ptr<Command> makeKernelRun(std::shared_ptr<Grid> grid);
// The workers share the chunks. One that returns an error aborts the context, in the name of `name`.
std::unique_ptr<Command> makeChunks(std::string name, std::size_t count,
                                    std::function<CUresult(std::size_t)> chunk);

// Calls `action`, which is brief, when the stream reaches it, even after a fault.
std::unique_ptr<Command> makeAction(std::function<void()> action);

// A private copy of the bytes as they are now.
PitchedBytes snapshot(const PitchedBytes& from, Extent extent);

}  // namespace nogpu::device
