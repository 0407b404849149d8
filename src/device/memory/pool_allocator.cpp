#include "device/memory/pool_allocator.hpp"

#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint64_t kAlignment = 512;
constexpr std::uint64_t kChunkBytes = std::uint64_t{32} << 20;

// A gap must not make a pool too small for what it could hold.
std::uint64_t paddedSize(std::uint64_t size) {
  return std::min(alignUp(size + guardBytes(size), kAlignment), alignUp(size, kLargePageBytes));
}

}  // namespace

PoolAllocator::PoolAllocator(Heap& heap, MemoryKind kind, int device, std::uint64_t limit)
    : heap_(heap), kind_(kind), device_(device), limit_(limit) {}

PoolAllocator::Piece PoolAllocator::take(std::uint64_t size, std::uint64_t stream, bool mayWait) {
  if (size > heap_.space().range().size)
    fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: {} bytes were asked for", size);
  const std::uint64_t padded = paddedSize(size);
  const std::scoped_lock lock(mutex_);
  collectFinishedFrees();
  std::optional<Piece> piece = takePending(padded, stream);
  std::optional<std::uint64_t> address;
  if (!piece) address = free_.take(padded);
  if (!piece && !address) {
    try {
      grow(padded);
      address = free_.take(padded);
    } catch (const Error&) {
      endQuarantine();
      piece = takePending(padded, stream);
      if (!piece) address = free_.take(padded);
      if (mayWait && !piece && !address) piece = takePending(padded, std::nullopt);
      if (!piece && !address) throw;
    }
  }
  if (!piece) piece = Piece{{*address, padded}};
  piece->range.size = size;
  piece->region = entryAtOrBefore(chunks_, piece->range.address)->second.region;
  usage_.used.add(size);
  return *piece;
}

void PoolAllocator::give(AddressRange range, std::uint64_t stream, TaskPtr freed) {
  const std::scoped_lock lock(mutex_);
  usage_.used.current -= range.size;
  range.size = paddedSize(range.size);
  if (!guardsMemory()) return recycle({range, stream, std::move(freed)});
  for (PendingFree& older : quarantine_.admit({range, stream, std::move(freed)}, range.size))
    recycle(std::move(older));
}

void PoolAllocator::endQuarantine() {
  for (PendingFree& older : quarantine_.releaseAll()) recycle(std::move(older));
}

void PoolAllocator::recycle(PendingFree given) {
  AddressRange& range = given.range;
  const std::uint64_t stream = given.stream;
  if (!isPending(given.freed)) {
    free_.give(range);
    return;
  }
  // Neighbours that this stream freed earlier join it, so that a larger allocation can reuse them all.
  std::erase_if(pending_, [&](const PendingFree& other) {
    if (other.stream != stream || (other.range.end() != range.address && other.range.address != range.end()))
      return false;
    range = {std::min(range.address, other.range.address), range.size + other.range.size};
    return true;
  });
  pending_.push_back(std::move(given));
}

void PoolAllocator::trimTo(std::uint64_t kept) {
  const std::scoped_lock lock(mutex_);
  endQuarantine();
  releaseIdleChunks([&](std::uint64_t bytes) { return usage_.reserved.current - bytes >= kept; });
}

void PoolAllocator::trimBelow(std::uint64_t threshold) {
  const std::scoped_lock lock(mutex_);
  releaseIdleChunks([&](std::uint64_t /*bytes*/) { return usage_.reserved.current > threshold; });
}

void PoolAllocator::setAccess(const AccessList& access) {
  const std::scoped_lock lock(mutex_);
  access_ = access;
  for (const auto& [address, chunk] : chunks_) chunk.region->setAccess(access);
}

PoolAllocator::Usage PoolAllocator::usage() {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

void PoolAllocator::resetHigh(Watermark Usage::* figure) {
  const std::scoped_lock lock(mutex_);
  (usage_.*figure).high = (usage_.*figure).current;
}

void PoolAllocator::collectFinishedFrees() {
  std::erase_if(pending_, [&](const PendingFree& entry) {
    if (isPending(entry.freed)) return false;
    free_.give(entry.range);
    return true;
  });
}

std::optional<PoolAllocator::Piece> PoolAllocator::takePending(std::uint64_t size,
                                                               std::optional<std::uint64_t> stream) {
  auto best = pending_.end();
  for (auto entry = pending_.begin(); entry != pending_.end(); ++entry) {
    const bool fits = entry->range.size >= size && stream.value_or(entry->stream) == entry->stream;
    if (fits && (best == pending_.end() || entry->range.size < best->range.size)) best = entry;
  }
  if (best == pending_.end()) return std::nullopt;
  Piece piece{{best->range.address, size}, nullptr, false, stream ? nullptr : best->freed};
  best->range = {best->range.address + size, best->range.size - size};
  if (best->range.size == 0) pending_.erase(best);
  return piece;
}

void PoolAllocator::grow(std::uint64_t size) {
  const auto room = [&] {
    const std::uint64_t inArena = heap_.arenas().room({kind_, kind_ == MemoryKind::Device ? device_ : 0});
    return limit_ == 0 ? inArena : std::min(inArena, limit_ - usage_.reserved.current);
  };
  const std::uint64_t least = alignUp(size, kLargePageBytes);
  if (room() < least) endQuarantine();
  if (room() < least) releaseIdleChunks([](std::uint64_t /*bytes*/) { return true; });
  if (limit_ != 0 && limit_ - usage_.reserved.current < least) {
    fail(CUDA_ERROR_OUT_OF_MEMORY,
         "out of memory: {} bytes were asked for, and the pool holds {} of at most {}", size,
         usage_.reserved.current, limit_);
  }
  const std::uint64_t bytes = std::max(least, std::min(alignUp(size, kChunkBytes), room()));
  Chunk chunk{std::make_unique<Charge>(heap_, kind_, device_, bytes),
              std::make_shared<Region>(heap_, kind_, device_, bytes)};
  if (access_) chunk.region->setAccess(*access_);
  const AddressRange range = chunk.region->range();
  chunks_.emplace(range.address, std::move(chunk));
  free_.give(range);
  usage_.reserved.add(range.size);
}

void PoolAllocator::releaseIdleChunks(const std::function<bool(std::uint64_t)>& mayGo) {
  collectFinishedFrees();
  std::erase_if(chunks_, [&](const auto& entry) {
    const AddressRange range = entry.second.region->range();
    if (!free_.isFree(range) || !mayGo(range.size)) return false;
    free_.remove(range);
    usage_.reserved.current -= range.size;
    return true;
  });
}

}  // namespace nogpu::device
