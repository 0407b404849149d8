// How the strands of a block wait for one another. All of this runs on the calling strand's fiber.

#include <algorithm>
#include <limits>

#include "device/exec/set_bits.hpp"
#include "device/exec/strand_task.hpp"

namespace nogpu::device {

// Nothing waits for a lane that has exited.
void StrandTask::keepLanes(std::uint32_t live) {
  const std::uint32_t exited = strand().lanes & ~live;
  if (exited == 0) return;
  Warp& warp = *warp_;
  cluster().exit(std::popcount(exited), std::popcount(exited & lanesAtClusterBarrier()));
  strand().lanes &= live;
  warp.liveLanes &= ~exited;
  if (warp.liveLanes == 0) liveWarps_ &= ~warpBit(warp);
  if (warp.meeting != 0) completeMeetings(warp.meetingPlace.waiting());
  if (warp.atBarrier == 0 && warp.liveLanes != 0) return;
  for (unsigned id = 0; id < abi::kBarrierCount; ++id) {
    if (warp.lanesAtBarrier[id] != 0) checkWarpArrival(id);
    if (barriers_[id].waitingWarps != 0) checkRelease(id);
  }
}

std::uint32_t StrandTask::barrier(unsigned site, abi::BarrierOp op, unsigned id, std::uint32_t threads,
                                  std::uint32_t truths) {
  if (op == abi::BarrierOp::ClusterArrive || op == abi::BarrierOp::ClusterWait) {
    clusterBarrier(site, op);
    return 0;
  }
  if (id >= abi::kBarrierCount || threads % abi::kWarpSize != 0) {
    onWorkerStack([&] {
      faultAt(std::countr_zero(strand().lanes) - firstLane(), site, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              fmt::format("a barrier for {} threads: barriers are numbered 0 to 15, and count whole warps",
                          threads));
    });
  }
  Barrier& barrier = barriers_[id];
  barrier.needed = threads;
  if (op != abi::BarrierOp::Sync && op != abi::BarrierOp::Arrive) {
    barrier.threads += std::popcount(strand().lanes);
    barrier.truths += std::popcount(truths);
  }
  strand().barrier = id;
  strand().barrierOp = op;
  warp_->lanesAtBarrier[id] |= strand().lanes;
  waitIn(warp_->atBarrier, site);
  checkWarpArrival(id);
  suspend();
  return strand().result;
}

std::uint32_t StrandTask::lanesAtClusterBarrier() {
  return warp_->clusterPhase == cluster().phase() ? warp_->lanesAtClusterBarrier : 0;
}

void StrandTask::clusterBarrier(unsigned site, abi::BarrierOp op) {
  if (op == abi::BarrierOp::ClusterWait) {
    for (unsigned round = 0; (lanesAtClusterBarrier() & strand().lanes) != 0; ++round)
      poll(site, round, true);
    return;
  }
  const std::uint32_t arriving = strand().lanes & ~lanesAtClusterBarrier();
  warp_->lanesAtClusterBarrier = lanesAtClusterBarrier() | arriving;
  warp_->clusterPhase = cluster().phase();
  cluster().arrive(std::popcount(arriving));
}

// A warp arrives as a whole, once all its live lanes are at the barrier.
void StrandTask::checkWarpArrival(unsigned id) {
  Warp& warp = *warp_;
  if ((warp.liveLanes & ~warp.lanesAtBarrier[id]) != 0) return;
  warp.lanesAtBarrier[id] = 0;
  std::uint32_t passing = 0;
  for (const unsigned index : SetBits(warp.atBarrier)) {
    if (warp.strands[index].barrierOp == abi::BarrierOp::Arrive) passing |= bit(index);
  }
  warp.atBarrier &= ~passing;
  makeReady(warp, passing);
  Barrier& barrier = barriers_[id];
  if (watch() != nullptr && barrier.needed != 0) watch()->warpArrived(id, &warp - warps_.data());
  barrier.arrivals += abi::kWarpSize;
  barrier.arrivedWarps |= warpBit(warp);
  if (warp.atBarrier != 0) barrier.waitingWarps |= warpBit(warp);
  checkRelease(id);
}

void StrandTask::checkRelease(unsigned id) {
  Barrier& barrier = barriers_[id];
  const bool counted = barrier.needed != 0;
  const bool onlyExitedAreMissing =
      liveWarps_ != lowBits(warps_.size()) && liveWarps_ == barrier.waitingWarps;
  if (counted ? barrier.arrivals < barrier.needed && !onlyExitedAreMissing
              : (liveWarps_ & ~barrier.arrivedWarps) != 0)
    return;
  for (const unsigned warpIndex : SetBits(barrier.waitingWarps)) {
    Warp& warp = warps_[warpIndex];
    for (const unsigned index : SetBits(warp.atBarrier)) {
      Strand& waiter = warp.strands[index];
      waiter.result = barrier.truths;
      if (waiter.barrierOp == abi::BarrierOp::And) waiter.result = barrier.truths == barrier.threads ? 1 : 0;
      if (waiter.barrierOp == abi::BarrierOp::Or) waiter.result = barrier.truths != 0 ? 1 : 0;
    }
    makeReady(warp, std::exchange(warp.atBarrier, 0));
  }
  if (watch() != nullptr) watch()->barrierCompleted(id, barrier.waitingWarps, !counted);
  barrier = {};
}

void StrandTask::warpOperation(unsigned site, abi::WarpOp op, abi::ReduceOp reduction) {
  warp_->meetingPlace.arrive(strand().lanes, firstLane(), op, reduction, context().exchange);
  waitIn(warp_->meeting, site);
  completeMeetings(strand().lanes);
  suspend();
  warp_->meetingPlace.collect(strand().lanes, firstLane(), context().exchange);
}

void StrandTask::warpRoutine(unsigned site, std::uint32_t routine, std::uint32_t detail, std::uint32_t* words,
                             unsigned inputCount, unsigned outputCount) {
  Warp& warp = *warp_;
  if (groupIsWarp_ && strand().lanes == warp.liveLanes) {
    return runWarpRoutine(site, warp.liveLanes, routine, detail, *reinterpret_cast<abi::WarpWords*>(words));
  }
  if (warp.routineWords == nullptr)
    onWorkerStack([&] { warp.routineWords = std::make_unique<abi::WarpWords>(); });
  // Each lane has its own column, so it may fill it again while others still read theirs.
  abi::WarpWords& all = *warp.routineWords;
  const auto own = [&](unsigned index, unsigned lane) -> std::uint32_t& {
    return words[(index * traits().groupSize) + lane - firstLane()];
  };
  for (const unsigned lane : SetBits(strand().lanes)) {
    for (unsigned i = 0; i < inputCount; ++i) all[i][lane] = own(i, lane);
  }
  const std::uint32_t round = warp.routinesRun;
  context().exchange.members.fill(~0U);
  warpOperation(site, abi::WarpOp::Sync, abi::ReduceOp::Add);
  if (warp.routinesRun == round) {
    runWarpRoutine(site, needsWholeWarp(routine) ? warp.liveLanes : strand().lanes, routine, detail, all);
    ++warp.routinesRun;
  }
  for (const unsigned lane : SetBits(strand().lanes)) {
    for (unsigned i = 0; i < outputCount; ++i) own(i, lane) = all[i][lane];
  }
}

void StrandTask::completeMeetings(std::uint32_t candidates) {
  Warp& warp = *warp_;
  const std::uint32_t waitingBefore = warp.meetingPlace.waiting();
  warp.meetingPlace.complete(candidates, warp.liveLanes);
  if (warp.meetingPlace.waiting() == waitingBefore) return;
  std::uint32_t done = 0;
  for (const unsigned index : SetBits(warp.meeting)) {
    if ((warp.strands[index].lanes & warp.meetingPlace.waiting()) == 0) done |= bit(index);
  }
  warp.meeting &= ~done;
  makeReady(warp, done);
}

std::uint32_t StrandTask::converge(unsigned site, std::uint32_t lanes) {
  strand().result = lanes << firstLane();
  if (seeded_) {
    mayEndByItself_ = mayEndByItself_ || strand().idleAccesses == 0;
    if (strand().idleAccesses != 0) --strand().idleAccesses;
    makeReady(*warp_, bit(strandIndex_));
  } else if (warp_->ready == 0 && warp_->converging == 0) {
    return strand().result;
  } else {
    waitIn(warp_->converging, site);
  }
  suspend();
  return strand().result;
}

// The earliest site goes first, so lanes that are behind catch up with the others.
void StrandTask::releaseConverged() {
  Warp& warp = *warp_;
  std::uint32_t earliest = std::numeric_limits<std::uint32_t>::max();
  for (const unsigned index : SetBits(warp.converging))
    earliest = std::min(earliest, warp.strands[index].site);
  std::uint32_t released = 0;
  std::uint32_t lanes = 0;
  for (const unsigned index : SetBits(warp.converging)) {
    if (warp.strands[index].site != earliest) continue;
    released |= bit(index);
    lanes |= warp.strands[index].result;
  }
  for (const unsigned index : SetBits(released)) warp.strands[index].result = lanes;
  warp.converging &= ~released;
  makeReady(warp, released);
}

void StrandTask::poll(unsigned site, std::uint32_t iteration, bool futile) {
  advanced_ = advanced_ || iteration == 0;
  mayEndByItself_ = mayEndByItself_ || !futile;
  strand().idleAccesses = futile ? std::numeric_limits<std::uint8_t>::max() : 0;
  waitIn(warp_->polling, site);
  pollingWarps_ |= warpBit(*warp_);
  suspend();
}

void StrandTask::sleep(unsigned site, std::uint32_t nanoseconds) {
  constexpr std::uint32_t kLongestSleep = 1'000'000;  // as PTX says
  const auto until =
      std::chrono::steady_clock::now() + std::chrono::nanoseconds(std::min(nanoseconds, kLongestSleep));
  do {
    poll(site, 1, false);
  } while (std::chrono::steady_clock::now() < until);
}

}  // namespace nogpu::device
