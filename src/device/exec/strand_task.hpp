#pragma once

#include <vector>

#include "device/exec/block_task.hpp"
#include "device/exec/warp_meeting.hpp"

namespace nogpu::device {

// Runs a block as *strands*: sets of a warp's lanes that each have a fiber. On the exact engine a strand is
// one thread. On the vector engine it is a whole warp, until some of its lanes must wait for the others and
// it splits.
class StrandTask final : public BlockTask {
 public:
  explicit StrandTask(const BlockPlace& place);
  ~StrandTask() override;
  StrandTask(const StrandTask&) = delete;
  StrandTask& operator=(const StrandTask&) = delete;

  std::string describeWait() const override;

 private:
  struct Strand {
    FiberState fiber = nullptr;  // null until it starts
    std::byte* stackTop = nullptr;
    std::uint32_t lanes = 0;  // of the warp
    std::uint32_t site = 0;
    std::uint32_t result = 0;
    std::uint8_t idleAccesses = 0;  // how many more may belong to the futile trip that it has begun
    std::uint8_t barrier = 0;
    abi::BarrierOp barrierOp = abi::BarrierOp::Sync;
  };

  // The strands of a split warp hold pointers into one stack, so they take turns at its addresses.
  struct SharedStack {
    unsigned occupant = 0;
    std::array<std::vector<std::byte>, abi::kWarpSize> saved;
  };

  struct Warp {
    std::uint32_t liveLanes = 0;
    // Masks of indexes into `strands`. A live strand that is not running is in exactly one of the others.
    std::uint32_t live = 0;
    std::uint32_t ready = 0;
    std::uint32_t polling = 0;
    std::uint32_t converging = 0;
    std::uint32_t meeting = 0;
    std::uint32_t atBarrier = 0;
    std::array<std::uint32_t, abi::kBarrierCount> lanesAtBarrier{};
    std::array<Strand, abi::kWarpSize> strands;
    std::uint32_t lanesAtClusterBarrier = 0;  // in clusterPhase
    std::uint64_t clusterPhase = 0;
    WarpMeeting meetingPlace;
    std::unique_ptr<abi::WarpWords> routineWords;
    std::uint32_t routinesRun = 0;
    std::unique_ptr<SharedStack> sharedStack;
  };

  struct Barrier {
    std::uint32_t arrivedWarps = 0;
    std::uint32_t waitingWarps = 0;
    std::uint32_t arrivals = 0;  // in threads, with every warp counted as whole
    std::uint32_t needed = 0;    // 0 for the whole block
    std::uint32_t threads = 0;
    std::uint32_t truths = 0;
  };

  static const abi::Calls& calls();
  Step runBlocks() override;
  void fiberMain() override;

  // Scheduling, in strand_task.cpp.
  void startBlock();
  Step runBlock();
  void runWarp();
  void runAtRandom();
  void runStrand(unsigned index);
  void select(unsigned index);
  void occupyStack(unsigned index);
  void finishSplit();
  void retireStrand();
  void makeReady(Warp& warp, std::uint32_t strands);
  void waitIn(std::uint32_t& strands, unsigned site);
  std::uint32_t warpBit(const Warp& warp) const;
  unsigned firstLane() const { return groupIsWarp_ ? 0 : strandIndex_; }
  Strand& strand() { return warp_->strands[strandIndex_]; }

  // Synchronisation, in strand_sync.cpp.
  void keepLanes(std::uint32_t live);
  std::uint32_t barrier(unsigned site, abi::BarrierOp op, unsigned id, std::uint32_t threads,
                        std::uint32_t truths);
  void clusterBarrier(unsigned site, abi::BarrierOp op);
  std::uint32_t lanesAtClusterBarrier();
  void checkWarpArrival(unsigned id);
  void checkRelease(unsigned id);
  void warpOperation(unsigned site, abi::WarpOp op, abi::ReduceOp reduction);
  void warpRoutine(unsigned site, std::uint32_t routine, std::uint32_t detail, std::uint32_t* words,
                   unsigned inputCount, unsigned outputCount);
  void completeMeetings(std::uint32_t candidates);
  std::uint32_t converge(unsigned site, std::uint32_t lanes);
  void releaseConverged();
  void poll(unsigned site, std::uint32_t iteration, bool futile);
  void sleep(unsigned site, std::uint32_t nanoseconds);

  const bool groupIsWarp_;
  const bool seeded_;
  std::vector<Warp> warps_;
  std::array<Barrier, abi::kBarrierCount> barriers_{};
  std::uint32_t liveWarps_ = 0;
  std::uint32_t readyWarps_ = 0;
  std::uint32_t pollingWarps_ = 0;

  // What is running.
  Warp* warp_ = nullptr;
  unsigned strandIndex_ = 0;
  std::uint32_t lanesToSplit_ = 0;

  // What has happened in this step.
  bool outOfBudget_ = false;
  bool advanced_ = false;
  bool mayEndByItself_ = false;
};

}  // namespace nogpu::device
