#pragma once

// What the checkers of one resident cluster's blocks share. They all run on one worker.

#include <unordered_map>

#include "abi/mbarrier.hpp"
#include "check/conflicts.hpp"
#include "check/shadow.hpp"

namespace nogpu::check {

// One block's shared memory. Histories that an earlier block left stay, and count as ordered.
struct SharedShadow {
  explicit SharedShadow(std::uint32_t bytes)
      : histories(((bytes / kWordBytes) + 1) * sizeof(History)), written(bytes) {}

  LazyBytes histories;
  WrittenBytes written;
  std::map<std::uint64_t, Conflict> disputed;  // by address: racing writes, which matter once they are read
  bool ownerHasExited = false;
  std::unordered_map<Actor, Access> visitors;  // the last access of each thread of another block
};

struct Mbarrier {
  // Call it before each use.
  void settle(std::uint64_t word) {
    const std::uint64_t now = word & abi::mbarrier::kPhase;
    if (std::exchange(phase, now) != now) completed.add(std::exchange(pending, {}));
  }

  std::uint64_t phase = 0;
  Knowledge pending;
  Knowledge completed;
};

struct ClusterState {
  ClusterState(unsigned blocks, std::uint32_t sharedBytes) {
    for (unsigned rank = 0; rank < blocks; ++rank)
      shared.push_back(std::make_unique<SharedShadow>(sharedBytes));
  }

  // Each block calls it, and the first one counts.
  void begin(Actors own) {
    if (std::exchange(actors, own).begin == own.begin) return;
    for (const auto& block : shared) {
      block->written.clear();
      block->disputed.clear();
      block->ownerHasExited = false;
      if (!block->visitors.empty()) block->visitors.clear();
    }
    mbarriers.clear();
    if (!released.empty()) released.clear();
    atBarrier = {};
  }

  Actors actors;
  std::vector<std::unique_ptr<SharedShadow>> shared;
  // These two go by generic address.
  std::map<std::uint64_t, Mbarrier> mbarriers;
  std::unordered_map<std::uint64_t, Knowledge> released;
  std::array<Knowledge, 2> atBarrier;  // by the parity of the phase
};

}  // namespace nogpu::check
