#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "abi/matrix_descriptor.hpp"
#include "device/async/transfer.hpp"

namespace nogpu::device {

// The shared memory that unfinished wgmma operations may still be reading. Their results are computed at
// once, which is right only if it stays as it was. What finds that it did not throws Error.
class PendingProducts {
 public:
  bool empty() const { return byWarpGroup_.empty(); }

  // `group` counts the commits of the thread's warp group.
  void add(unsigned rank, unsigned thread, std::uint64_t group, std::span<const std::byte* const> rows);
  void completeBefore(unsigned rank, unsigned thread, std::uint64_t group);
  void checkCopyTo(const CopyRegion& destination) const;
  void endBlock(unsigned rank);

 private:
  using Row = std::array<std::byte, abi::kMatrixRowBytes>;

  struct Matrix {
    std::uint64_t group;
    std::vector<const std::byte*> places;  // sorted
    std::vector<Row> contents;
  };

  std::map<std::pair<unsigned, unsigned>, std::deque<Matrix>> byWarpGroup_;
};

}  // namespace nogpu::device
