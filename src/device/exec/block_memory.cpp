#include "device/exec/block_memory.hpp"

#include <bit>

namespace nogpu::device {
namespace {

constexpr std::uint64_t kMostBytesKeptPerSize = std::uint64_t{1} << 30;  // mostly never committed

}  // namespace

BlockMemoryPool::Lease::Lease(BlockMemoryPool& pool, std::uint64_t leastBytes)
    : pool_(pool), bytes_(std::bit_ceil(leastBytes)) {
  {
    const std::scoped_lock lock(pool_.mutex_);
    if (auto& free = pool_.freeBySize_[bytes_]; !free.empty()) {
      address_ = free.back();
      free.pop_back();
      return;
    }
  }
  address_ = pool_.memory_.allocateInternal(bytes_);
}

BlockMemoryPool::Lease::~Lease() {
  const std::scoped_lock lock(pool_.mutex_);
  if (auto& free = pool_.freeBySize_[bytes_]; (free.size() + 1) * bytes_ <= kMostBytesKeptPerSize) {
    free.push_back(address_);
  } else {
    pool_.memory_.freeInternal(address_);
  }
}

BlockMemoryPool::~BlockMemoryPool() {
  for (const auto& [bytes, addresses] : freeBySize_) {
    for (const std::uint64_t address : addresses) memory_.freeInternal(address);
  }
}

}  // namespace nogpu::device
