#include "device/exec/strand_task.hpp"

#include <algorithm>
#include <map>

#include "device/exec/set_bits.hpp"

namespace nogpu::device {

StrandTask::StrandTask(const BlockPlace& place)
    : BlockTask(place, calls()),
      groupIsWarp_(traits().groupSize == abi::kWarpSize),
      seeded_(place.executable.variant.seeded),
      warps_(divideRoundingUp(place.grid.launch().block.count(), abi::kWarpSize)) {}

StrandTask::~StrandTask() {
  for (const Warp& warp : warps_) {
    for (const unsigned index : SetBits(warp.live)) {
      if (warp.strands[index].stackTop != nullptr) stacks().giveBack(warp.strands[index].stackTop);
      if (groupIsWarp_) break;
    }
  }
}

const abi::Calls& StrandTask::calls() {
  using abi::KernelContext;
  using Word = std::uint32_t;
  static constexpr auto kWithLanes = [](KernelContext* context, Word live) -> StrandTask& {
    auto& self = from<StrandTask>(context);
    if (self.groupIsWarp_) self.keepLanes(live);
    return self;
  };
  static const abi::Calls kCalls = [] {
    abi::Calls calls = commonCalls();
    calls.barrier = [](KernelContext* c, Word site, Word live, Word op, Word id, Word threads, Word truths) {
      return kWithLanes(c, live).barrier(site, static_cast<abi::BarrierOp>(op), id, threads, truths);
    };
    calls.warpOperation = [](KernelContext* c, Word site, Word live, Word op, Word reduction) {
      kWithLanes(c, live).warpOperation(site, static_cast<abi::WarpOp>(op),
                                        static_cast<abi::ReduceOp>(reduction));
    };
    calls.warpRoutine = [](KernelContext* c, Word site, Word live, Word routine, Word detail, Word* words,
                           Word inputCount, Word outputCount) {
      kWithLanes(c, live).warpRoutine(site, routine, detail, words, inputCount, outputCount);
    };
    calls.converge = [](KernelContext* c, Word site, Word lanes) {
      return from<StrandTask>(c).converge(site, lanes);
    };
    calls.separate = [](KernelContext* c, Word lanes, Word live) {
      StrandTask& self = kWithLanes(c, live);
      self.lanesToSplit_ = lanes;
      self.suspend();
      return self.strand().result;
    };
    calls.poll = [](KernelContext* c, Word site, Word live, Word iteration, Word futile) {
      kWithLanes(c, live).poll(site, iteration, futile != 0);
    };
    calls.sleep = [](KernelContext* c, Word site, Word live, Word nanoseconds) {
      kWithLanes(c, live).sleep(site, nanoseconds);
    };
    calls.awaitPrerequisites = [](KernelContext* c, Word site) {
      auto& self = from<StrandTask>(c);
      while (!self.grid().prerequisitesEnded()) self.poll(site, 1, true);
      c->hasPrerequisites = 0;
    };
    calls.yield = [](KernelContext* c) {
      auto& self = from<StrandTask>(c);
      self.refillBudget();
      self.outOfBudget_ = true;
      self.makeReady(*self.warp_, bit(self.strandIndex_));
      self.suspend();
    };
    calls.exit = [](KernelContext* c) {
      auto& self = from<StrandTask>(c);
      self.retireStrand();
      self.suspend();
    };
    return calls;
  }();
  return kCalls;
}

Task::Step StrandTask::runBlocks() {
  for (;;) {
    if (liveWarps_ == 0) {
      if (!advanceBlock()) return Step::Finished;
      startBlock();
    }
    if (const Step step = runBlock(); step != Step::Finished) return step;
    if (watch() != nullptr) watch()->endBlock();
  }
}

void StrandTask::startBlock() {
  unsigned threadsLeft = context().blockSize.count();
  for (Warp& warp : warps_) {
    warp.liveLanes = lowBits(threadsLeft);
    threadsLeft -= std::popcount(warp.liveLanes);
    warp.ready = warp.live = groupIsWarp_ ? 1 : warp.liveLanes;
    for (const unsigned index : SetBits(warp.live))
      warp.strands[index] = {.lanes = groupIsWarp_ ? warp.liveLanes : bit(index)};
    warp.lanesAtBarrier = {};
    warp.sharedStack.reset();
  }
  readyWarps_ = liveWarps_ = lowBits(warps_.size());
  barriers_ = {};
}

Task::Step StrandTask::runBlock() {
  const bool resumesPollers = std::exchange(outOfBudget_, false);
  advanced_ = mayEndByItself_ = false;
  // Under a seed a round can take many steps, and waking these at each would make a stall look like work.
  if (!seeded_ || readyWarps_ == 0 || resumesPollers) {
    for (const unsigned index : SetBits(std::exchange(pollingWarps_, 0))) {
      makeReady(warps_[index], std::exchange(warps_[index].polling, 0));
    }
  }
  if (seeded_) runAtRandom();
  while (!seeded_ && readyWarps_ != 0 && !outOfBudget_) {
    for (const unsigned index : SetBits(readyWarps_)) {
      warp_ = &warps_[index];
      runWarp();
    }
  }
  if (liveWarps_ == 0) return Step::Finished;
  if (readyWarps_ == 0 && pollingWarps_ == 0) {
    grid().noteDeadlock(*this);
    fail(CUDA_ERROR_LAUNCH_TIMEOUT, "a block's threads wait for one another and can never go on\n  {}",
         describeWait());
  }
  if (outOfBudget_ || advanced_) return Step::Working;
  return mayEndByItself_ ? Step::Polling : Step::Stuck;
}

void StrandTask::runWarp() {
  Warp& warp = *warp_;
  do {
    for (const unsigned index : SetBits(warp.ready)) {
      if (hasBit(warp.ready, index)) runStrand(index);
    }
    if (warp.ready == 0 && warp.converging != 0) releaseConverged();
  } while (warp.ready != 0 && !outOfBudget_);
  if (warp.ready == 0) readyWarps_ &= ~warpBit(warp);
}

// Gives way to other blocks after a random number of turns.
void StrandTask::runAtRandom() {
  constexpr unsigned kLongestRunLog2 = 9;
  std::mt19937_64& random = grid().random();
  const auto pick = [&](std::uint32_t among) {
    for (unsigned skipped = random() % std::popcount(among); skipped > 0; --skipped) among &= among - 1;
    return std::countr_zero(among);
  };
  for (unsigned turns = 1U << (random() % kLongestRunLog2); turns > 0 && readyWarps_ != 0; --turns) {
    warp_ = &warps_[pick(readyWarps_)];
    const unsigned index = pick(warp_->ready);
    const std::uint32_t site = warp_->strands[index].site;
    runStrand(index);
    advanced_ = advanced_ || (hasBit(warp_->atBarrier, index) && warp_->strands[index].site != site);
    if (warp_->ready == 0) readyWarps_ &= ~warpBit(*warp_);
  }
}

void StrandTask::select(unsigned index) {
  strandIndex_ = index;
  warp_->ready &= ~bit(index);
  const unsigned warpIndex = warp_ - warps_.data();
  context().group = groupIsWarp_ ? warpIndex : (warpIndex * abi::kWarpSize) + index;
  context().separatedLanes = warp_->liveLanes & ~strand().lanes;
}

void StrandTask::runStrand(unsigned index) {
  if (warp_->sharedStack != nullptr) occupyStack(index);
  select(index);
  if (strand().fiber == nullptr) {
    strand().stackTop = stacks().take();
    strand().fiber = makeFiber(strand().stackTop);
  }
  std::byte* const stackTop = strand().stackTop;
  FiberState state = resume(strand().fiber, stackTop);
  // The fiber may have moved on to another strand, so it is looked up again.
  strand().fiber = state;
  if (lanesToSplit_ != 0) finishSplit();
  if (groupIsWarp_ ? warp_->live == 0 : !hasBit(warp_->live, strandIndex_)) stacks().giveBack(stackTop);
}

// A thread that never waits hands its fiber to the next one, so such kernels need no switch for each thread.
void StrandTask::fiberMain() {
  for (;;) {
    callEntry();
    retireStrand();
    if (groupIsWarp_ || seeded_ || warp_->ready == 0) return;
    const unsigned next = std::countr_zero(warp_->ready);
    if (warp_->strands[next].fiber != nullptr) return;
    warp_->strands[next].stackTop = strand().stackTop;
    select(next);
  }
}

void StrandTask::retireStrand() {
  warp_->live &= ~bit(strandIndex_);
  advanced_ = true;
  keepLanes(0);
}

void StrandTask::occupyStack(unsigned index) {
  SharedStack& shared = *warp_->sharedStack;
  if (shared.occupant == index) return;
  sanitizer::forgetFrames(stackBelow(warp_->strands[index].stackTop));
  if (hasBit(warp_->live, shared.occupant)) {
    const Strand& leaving = warp_->strands[shared.occupant];
    shared.saved[shared.occupant].assign(static_cast<std::byte*>(leaving.fiber), leaving.stackTop);
  }
  std::ranges::copy(shared.saved[index], static_cast<std::byte*>(warp_->strands[index].fiber));
  shared.occupant = index;
}

void StrandTask::finishSplit() {
  Warp& warp = *warp_;
  if (warp.sharedStack == nullptr) warp.sharedStack = std::make_unique<SharedStack>();
  const unsigned index = std::countr_one(warp.live);
  Strand& original = strand();
  Strand& rest = warp.strands[index] = original;
  original.lanes = std::exchange(lanesToSplit_, 0);
  original.result = 1;
  rest.lanes &= ~original.lanes;
  rest.result = 0;
  warp.sharedStack->occupant = strandIndex_;
  sanitizer::forgetFrames(stackBelow(original.stackTop));
  warp.sharedStack->saved[index].assign(static_cast<std::byte*>(original.fiber), original.stackTop);
  warp.live |= bit(index);
  makeReady(warp, bit(index) | bit(strandIndex_));
}

std::uint32_t StrandTask::warpBit(const Warp& warp) const { return bit(&warp - warps_.data()); }

void StrandTask::makeReady(Warp& warp, std::uint32_t strands) {
  if (strands == 0) return;
  warp.ready |= strands;
  readyWarps_ |= warpBit(warp);
}

void StrandTask::waitIn(std::uint32_t& strands, unsigned site) {
  strand().site = site;
  strands |= bit(strandIndex_);
}

std::string StrandTask::describeWait() const {
  struct Waiters {
    unsigned first = 0;
    unsigned count = 0;
  };
  std::map<std::pair<unsigned, std::string>, Waiters> bySite;
  for (const unsigned warpIndex : SetBits(liveWarps_)) {
    const Warp& warp = warps_[warpIndex];
    for (const unsigned index : SetBits(warp.live)) {
      const Strand& waiter = warp.strands[index];
      const unsigned lane = std::countr_zero(waiter.lanes);
      std::string what = "a change in memory";
      if (hasBit(warp.atBarrier, index)) what = fmt::format("barrier {}", waiter.barrier);
      if (hasBit(warp.meeting, index))
        what = fmt::format("the lanes of mask {:#010x}", warp.meetingPlace.membersOf(lane));
      const Waiters first{(warpIndex * abi::kWarpSize) + lane};
      bySite.try_emplace({waiter.site, what}, first).first->second.count += std::popcount(waiter.lanes);
    }
  }
  std::string text;
  for (const auto& [place, waiters] : bySite) {
    text += fmt::format("{}{} waits for {}{}", text.empty() ? "" : "\n  ",
                        describeThread(waiters.first, place.first), place.second,
                        waiters.count > 1 ? fmt::format(", with {} more threads", waiters.count - 1) : "");
  }
  return text;
}

}  // namespace nogpu::device
