#pragma once

// Happens-before as the threads of one block know it. A barrier that a whole block or warp passes only raises
// a floor, so the usual kernel never builds a Knowledge.

#include <unordered_map>

#include "check/operation.hpp"

namespace nogpu::check {

// Block, cluster, device and system.
inline constexpr unsigned kScopes = 4;
using ByScope = std::array<Knowledge, kScopes>;

// How many of them a strong access or a fence covers.
inline unsigned scopesOf(Strength strength) { return std::min(static_cast<unsigned>(strength), kScopes); }

class BlockOrder {
 public:
  BlockOrder(Actors kernel, unsigned threads, std::uint64_t planeStride);

  void begin(Actor first, const Knowledge& before);
  Actor actorOf(unsigned thread, Plane plane = Plane::Thread) const {
    return first_ + thread + (static_cast<unsigned>(plane) * planeStride_);
  }
  unsigned threadCount() const { return count_; }
  bool holds(Actor actor) const { return actor - first_ < count_; }
  Time now(unsigned thread) const { return std::max(threads_[thread].time, warpOf(thread).floor); }
  Time warpFloor(unsigned thread) const { return warpOf(thread).floor; }
  // Differs for each stretch between whole barriers on this worker. It is kUneven while some threads know
  // more than the floors and the block do.
  std::uint32_t epoch() const { return epoch_; }
  static constexpr std::uint32_t kUneven = 0;
  bool hasLearned() const { return hasLearned_; }
  Actor endedBelow() const { return endedBelow_; }

  [[gnu::always_inline]] bool isOrdered(unsigned thread, Stamp stamp) const {
    const Actor actor = stamp.actor();
    if (actor < endedBelow_) return true;
    const Actor index = actor - first_;
    if (index < count_) {
      const bool sharesWarp = (index ^ thread) < abi::kWarpSize;
      if (index == thread || stamp.time() < (sharesWarp ? warpOf(thread).floor : floor_)) return true;
    }
    if (!hasLearned_ && kernel_.holds(actor)) return false;
    return stamp.time() < knownTime(thread, actor);
  }
  Time knownTime(unsigned thread, Actor actor) const;
  // Whether a fence would order it.
  bool hasObserved(unsigned thread, Stamp stamp) const;

  // Whether a flag has told that its block passed a barrier after this read. The value has then been loaded,
  // which CUB's selections in place count on.
  bool hasSeenReadEnd(unsigned thread, Stamp read) const;

  // All that the thread knows, its own accesses so far included.
  Knowledge release(unsigned thread);
  void acquire(unsigned thread, const Knowledge& knowledge);
  // What any of its threads knows.
  Knowledge releaseAll();
  // What its threads have learned or seen flags of, or nothing. The kernel's end acts as a fence.
  Knowledge learnedInAll();

  void fence(unsigned thread, abi::SiteFacts facts);
  // What a strong write passes on, in each scope. Empty if it is nothing.
  std::optional<ByScope> publish(unsigned thread, abi::SiteFacts facts, bool setsFlag = false);
  // What a strong read has found.
  void observe(unsigned thread, abi::SiteFacts facts, const ByScope& found);

  void joinBlock();
  void joinWarp(unsigned warp);
  void arriveInWarp(unsigned thread) { warpOf(thread).waiting |= 1U << (thread % abi::kWarpSize); }
  void leaveInWarp(unsigned thread, std::uint32_t members);
  void arriveAtBarrier(unsigned barrier, unsigned warp);
  void completeBarrier(unsigned barrier, std::uint32_t waitingWarps);
  // Counts the thread's arrivals at the cluster's barrier.
  unsigned& clusterArrivals(unsigned thread) { return extrasOf(thread).clusterArrivals; }

  Time copyTime(unsigned thread, Plane plane) { return clockOf(thread, plane).time; }
  // Gives what one knows once the plane's copies so far have completed.
  Knowledge closeCopies(unsigned thread, Plane plane);
  void commitCopies(unsigned thread, Plane plane);
  void awaitCopies(unsigned thread, Plane plane, std::uint64_t groupsLeft);

 private:
  struct CopyClock {
    Time time = 0;
    std::vector<Time> groups;  // where each one that is pending ends
  };
  struct Fences {
    ByScope fenced;    // what a strong write now passes on
    ByScope observed;  // what a fence would now acquire
    void add(const Fences& other);
  };
  // Few threads need these.
  struct Extras : Fences {
    Knowledge ticket;
    unsigned clusterArrivals = 0;
    std::array<CopyClock, kPlanes> clocks;
  };
  struct Thread {
    Time time = 0;
    Knowledge known;
    std::unique_ptr<Extras> extras;
  };
  struct Warp {
    Time floor = 0;
    Time latest = 0;  // of its threads' times
    std::uint32_t waiting = 0;
    std::uint32_t fencing = 0;  // lanes whose Fences the warp lacks
    std::uint32_t knowing = 0;  // lanes that know more than the warp
    Knowledge known;
  };

  const Warp& warpOf(unsigned thread) const { return warps_[thread / abi::kWarpSize]; }
  Warp& warpOf(unsigned thread) { return warps_[thread / abi::kWarpSize]; }
  Actors actorsOfWarp(unsigned warp) const;
  Extras& extrasOf(unsigned thread);
  CopyClock& clockOf(unsigned thread, Plane plane) {
    return extrasOf(thread).clocks[static_cast<unsigned>(plane)];
  }
  Knowledge endedReads(unsigned thread) const;
  Fences& fencesOf(unsigned thread);
  void advance(unsigned thread, Time time);
  Knowledge knownToWarp(unsigned warp);

  const Actors kernel_;
  const unsigned count_;
  const std::uint64_t planeStride_;
  Actor first_ = 0;
  Actor endedBelow_ = 0;
  Time floor_ = 0;
  std::uint32_t epoch_ = kUneven;
  bool hasLearned_ = false;  // of its own kernel, beyond the floors
  bool threadsChanged_ = false;
  bool hasTickets_ = false;
  Knowledge known_;
  Knowledge knownWithFloor_;  // empty until it is asked for
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  // A barrier may lie between a fence and its flag, as in CUB. The last is the block's. Usually empty.
  std::vector<Fences> pooled_;
  std::array<Knowledge, abi::kBarrierCount> barriers_;
};

}  // namespace nogpu::check
