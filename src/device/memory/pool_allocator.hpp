#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "device/memory/region.hpp"
#include "device/queue/task.hpp"

namespace nogpu::device {

// A figure and the most that it has been.
struct Watermark {
  std::uint64_t current = 0;
  std::uint64_t high = 0;

  void add(std::uint64_t bytes) { high = std::max(high, current += bytes); }
};

// The memory of a stream-ordered pool. Thread-safe.
class PoolAllocator {
 public:
  struct Piece {
    AddressRange range;
    std::shared_ptr<Region> region;
    bool idle = true;  // no earlier work can still be using it
    TaskPtr after;     // work of another stream that must end before it is used
  };
  struct Usage {
    Watermark reserved;
    Watermark used;
  };

  // `limit` is 0 if there is none.
  PoolAllocator(Heap& heap, MemoryKind kind, int device, std::uint64_t limit);

  // Throws Error 2. `mayWait` allows memory that another stream has yet to free, if there is no other.
  Piece take(std::uint64_t size, std::uint64_t stream, bool mayWait);
  // `stream` may reuse the range at once, and the others when `freed` has finished. That may be null.
  void give(AddressRange range, std::uint64_t stream, TaskPtr freed);
  // Releases idle chunks, as long as at least `kept` bytes stay.
  void trimTo(std::uint64_t kept);
  // Releases idle chunks while there are more than `threshold` bytes.
  void trimBelow(std::uint64_t threshold);

  void setAccess(const AccessList& access);
  Usage usage();
  void resetHigh(Watermark Usage::* figure);

 private:
  struct Chunk {
    std::unique_ptr<Charge> charge;
    std::shared_ptr<Region> region;
  };
  struct PendingFree {
    AddressRange range;
    std::uint64_t stream;
    TaskPtr freed;
  };

  void recycle(PendingFree freed);
  void endQuarantine();
  void collectFinishedFrees();
  std::optional<Piece> takePending(std::uint64_t size, std::optional<std::uint64_t> stream);
  void grow(std::uint64_t size);
  void releaseIdleChunks(const std::function<bool(std::uint64_t chunkBytes)>& mayGo);

  Heap& heap_;
  const MemoryKind kind_;
  const int device_;
  const std::uint64_t limit_;
  std::mutex mutex_;
  std::optional<AccessList> access_;
  std::map<std::uint64_t, Chunk> chunks_;
  RangeAllocator free_;
  std::list<PendingFree> pending_;
  Quarantine<PendingFree> quarantine_;
  Usage usage_;
};

}  // namespace nogpu::device
