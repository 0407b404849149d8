#include "device/async/pending_products.hpp"

#include <algorithm>
#include <cstring>

#include "support/error.hpp"

namespace nogpu::device {
namespace {

constexpr unsigned kWarpGroupThreads = 128;

}  // namespace

void PendingProducts::add(unsigned rank, unsigned thread, std::uint64_t group,
                          std::span<const std::byte* const> rows) {
  Matrix matrix{group, {rows.begin(), rows.end()}, std::vector<Row>(rows.size())};
  std::ranges::sort(matrix.places);
  for (std::size_t index = 0; index < rows.size(); ++index)
    std::memcpy(&matrix.contents[index], matrix.places[index], sizeof(Row));
  byWarpGroup_[{rank, thread / kWarpGroupThreads}].push_back(std::move(matrix));
}

void PendingProducts::completeBefore(unsigned rank, unsigned thread, std::uint64_t group) {
  std::deque<Matrix>& matrices = byWarpGroup_[{rank, thread / kWarpGroupThreads}];
  for (; !matrices.empty() && matrices.front().group < group; matrices.pop_front()) {
    const Matrix& matrix = matrices.front();
    for (std::size_t index = 0; index < matrix.places.size(); ++index) {
      if (std::memcmp(&matrix.contents[index], matrix.places[index], sizeof(Row)) == 0) continue;
      fail(CUDA_ERROR_LAUNCH_FAILED,
           "a matrix in shared memory was changed between a wgmma.mma_async that reads it and this wait for "
           "it");
    }
  }
}

void PendingProducts::checkCopyTo(const CopyRegion& destination) const {
  for (const auto& [owner, matrices] : byWarpGroup_) {
    for (const Matrix& matrix : matrices) {
      const auto isRead = [&](const std::byte* start, std::size_t bytes) {
        const auto row = std::ranges::upper_bound(matrix.places, start - sizeof(Row));
        return row != matrix.places.end() && *row < start + bytes;
      };
      for (const CopyRegion::Run& run : destination.runs) {
        // A swizzle moves the pieces of a line among themselves, so only whole lines are sure to be written.
        const bool isCertain = destination.swizzle.mask == 0 || run.bytes % 128 == 0;
        if (!isCertain || !isRead(run.place, run.bytes)) continue;
        fail(CUDA_ERROR_LAUNCH_FAILED,
             "the copy overwrites a matrix that warp group {} is reading: no wgmma.wait_group has covered "
             "that wgmma.mma_async",
             owner.second);
      }
    }
  }
}

void PendingProducts::endBlock(unsigned rank) {
  std::erase_if(byWarpGroup_, [&](const auto& entry) { return entry.first.first == rank; });
}

}  // namespace nogpu::device
