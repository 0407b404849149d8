#include "device/exec/stack_pool.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "device/exec/sanitized_fibers.hpp"
#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{4} << 20;
constexpr std::size_t kSlabsKeptWhenIdle = 8;
constexpr std::size_t kSizeStep = 8192;
// Staggers the stacks, or their tops would all compete for the same cache sets.
constexpr std::size_t kStagger = std::size_t{5} * 64;

}  // namespace

std::byte* StackPool::Shelf::take() {
  if (free_.empty()) {
    const std::size_t count = std::max<std::size_t>(1, kSlabBytes / bytes_);
    void* slab = mmap(nullptr, count * bytes_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (slab == MAP_FAILED)
      fail(CUDA_ERROR_OUT_OF_MEMORY, "no host memory for the stacks of a kernel's threads");
    madvise(slab, count * bytes_, MADV_NOHUGEPAGE);  // most of each stack is never touched
    pool_.slabs_.emplace_back(slab, count * bytes_);
    for (std::size_t i = count; i > 0; --i) free_.push_back(static_cast<std::byte*>(slab) + (i * bytes_));
  }
  std::byte* top = free_.back();
  free_.pop_back();
  return top;
}

StackPool::Shelf& StackPool::shelf(std::size_t leastBytes) {
  const std::size_t bytes = alignUp(leastBytes, kSizeStep) + kStagger;
  return shelves_.try_emplace(bytes, *this, bytes).first->second;
}

void StackPool::trim() {
  if (slabs_.size() <= kSlabsKeptWhenIdle) return;
  for (const auto& [start, bytes] : slabs_) {
    sanitizer::forgetFrames({start, bytes});
    munmap(start, bytes);
  }
  slabs_.clear();
  shelves_.clear();
}

}  // namespace nogpu::device
