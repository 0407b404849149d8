#pragma once

#include <compare>
#include <deque>
#include <map>

#include "device/async/pending_products.hpp"
#include "device/async/transfer.hpp"

namespace nogpu::device {

// The deferred copies of one cluster. Each lands only when a wait cannot end without it.
class PendingCopies {
 public:
  struct Owner {
    unsigned rank;
    unsigned thread;
    abi::CopyGroup group;
    auto operator<=>(const Owner&) const = default;
  };

  struct Barrier {
    unsigned rank;
    std::uint64_t* word;
    auto operator<=>(const Barrier&) const = default;
  };

  bool empty() const { return queues_.empty() && signals_.empty() && products_.empty(); }

  void addToGroup(Owner owner, Transfer transfer);
  void addProduct(Owner owner, std::span<const std::byte* const> rows);
  void commit(Owner owner);
  void wait(Owner owner, std::uint64_t groupsLeft, bool onlyReads);

  void addWithSignal(Barrier barrier, Transfer transfer);
  void arriveAfter(Barrier barrier, Owner owner);
  // Throws Error if a signal takes a count out of range.
  void advance(Barrier barrier, std::uint64_t awaitedPhase);
  void reset(Barrier barrier);

  // Finishes the block's stores. Nobody can see its shared memory any more.
  void endBlock(unsigned rank);

 private:
  struct Queue {
    struct Entry {
      Transfer transfer;
      std::uint64_t group;
    };
    std::deque<Entry> entries;
    std::uint64_t openGroup = 0;
    std::uint64_t landed = 0;

    void landNext();
    void landGroupsBefore(std::uint64_t group);
  };

  // A copy that completes its bytes, or else an arrival once `queue` has landed `copies` in all.
  struct Signal {
    Transfer transfer;
    Queue* queue = nullptr;
    std::uint64_t copies = 0;

    void land();
  };

  std::map<Owner, Queue> queues_;
  std::map<Barrier, std::deque<Signal>> signals_;
  PendingProducts products_;
};

// Lands the copy, and completes its bytes at the barrier.
void landAndSignal(Transfer& transfer, std::uint64_t& barrier);

}  // namespace nogpu::device
