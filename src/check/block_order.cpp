#include "check/block_order.hpp"

#include "device/exec/set_bits.hpp"

namespace nogpu::check {

using abi::kWarpSize;
using device::SetBits;

namespace {

std::uint32_t nextEpoch() {
  static thread_local std::uint32_t last = 0;
  return ++last;
}

}  // namespace

BlockOrder::BlockOrder(Actors kernel, unsigned threads, std::uint64_t planeStride)
    : kernel_(kernel),
      count_(threads),
      planeStride_(planeStride),
      threads_(threads),
      warps_(divideRoundingUp(threads, kWarpSize)) {}

void BlockOrder::begin(Actor first, const Knowledge& before) {
  first_ = first;
  floor_ = 0;
  epoch_ = nextEpoch();
  if (!known_.isSameAs(before)) known_ = before;
  endedBelow_ = before.endedBelow();
  knownWithFloor_ = {};
  hasLearned_ = hasTickets_ = false;
  std::ranges::fill(warps_, Warp{});
  if (!std::exchange(threadsChanged_, false)) return;
  for (Thread& thread : threads_) thread = {};
  barriers_ = {};
  pooled_.clear();
}

Time BlockOrder::knownTime(unsigned thread, Actor actor) const {
  return std::max({known_.of(actor), warpOf(thread).known.of(actor), threads_[thread].known.of(actor)});
}

bool BlockOrder::hasObserved(unsigned thread, Stamp stamp) const {
  const auto& extras = threads_[thread].extras;
  return extras && std::ranges::any_of(extras->observed, [&](const Knowledge& observed) {
           return stamp.time() < observed.of(stamp.actor());
         });
}

Knowledge BlockOrder::endedReads(unsigned thread) const {
  constexpr unsigned kDevice = 2;
  Knowledge reads;
  if (!pooled_.empty()) {
    reads = pooled_.back().observed[kDevice].onlyReads();
    reads.add(pooled_[thread / kWarpSize].observed[kDevice].onlyReads());
    if (threads_[thread].extras) reads.add(threads_[thread].extras->observed[kDevice].onlyReads());
  }
  reads.add({Knowledge::kOnlyReads + first_, Knowledge::kOnlyReads + first_ + count_}, floor_);
  return reads;
}

bool BlockOrder::hasSeenReadEnd(unsigned thread, Stamp read) const {
  const Actor actor = Knowledge::kOnlyReads + read.actor();
  const auto knows = [&](const Fences& fences) {
    return std::ranges::any_of(fences.observed,
                               [&](const Knowledge& each) { return read.time() < each.of(actor); });
  };
  const auto& extras = threads_[thread].extras;
  return read.time() < knownTime(thread, actor) ||
         (!pooled_.empty() &&
          (knows(pooled_.back()) || knows(pooled_[thread / kWarpSize]) || (extras && knows(*extras))));
}

Actors BlockOrder::actorsOfWarp(unsigned warp) const {
  return {actorOf(warp * kWarpSize), actorOf(std::min(count_, (warp + 1) * kWarpSize))};
}

BlockOrder::Extras& BlockOrder::extrasOf(unsigned thread) {
  threadsChanged_ = true;
  auto& extras = threads_[thread].extras;
  if (!extras) extras = std::make_unique<Extras>();
  return *extras;
}

void BlockOrder::advance(unsigned thread, Time time) {
  threadsChanged_ = true;
  threads_[thread].time = time;
  warpOf(thread).latest = std::max(warpOf(thread).latest, time);
}

Knowledge BlockOrder::knownToWarp(unsigned warp) {
  if (knownWithFloor_.empty()) {
    knownWithFloor_ = known_;
    knownWithFloor_.add({first_, first_ + count_}, floor_);
  }
  Knowledge all = knownWithFloor_;
  all.add(warps_[warp].known);
  if (warps_[warp].floor > floor_) all.add(actorsOfWarp(warp), warps_[warp].floor);
  return all;
}

Knowledge BlockOrder::release(unsigned thread) {
  advance(thread, now(thread) + 1);
  Knowledge all = knownToWarp(thread / kWarpSize);
  all.add(threads_[thread].known);
  all.add({actorOf(thread), actorOf(thread) + 1}, now(thread));
  return all;
}

void BlockOrder::acquire(unsigned thread, const Knowledge& knowledge) {
  if (knowledge.empty()) return;
  hasLearned_ = threadsChanged_ = true;
  epoch_ = kUneven;
  threads_[thread].known.add(knowledge);
  warpOf(thread).knowing |= 1U << (thread % kWarpSize);
}

Knowledge BlockOrder::releaseAll() {
  joinBlock();
  return knownToWarp(0);
}

Knowledge BlockOrder::learnedInAll() {
  if (!hasLearned_ && pooled_.empty()) return {};
  joinBlock();
  Knowledge all = known_;
  for (unsigned scope = 0; scope < kScopes && !pooled_.empty(); ++scope)
    all.add(pooled_.back().observed[scope]);
  return all.withEnded(kernel_);
}

void BlockOrder::Fences::add(const Fences& other) {
  for (const auto member : {&Fences::fenced, &Fences::observed}) {
    ByScope& own = this->*member;
    const ByScope& more = other.*member;
    // Most scopes hold the same, which then needs merging only once.
    Knowledge before;
    for (unsigned scope = 0; scope < kScopes; ++scope) {
      const bool isSame = scope > 0 && own[scope].isSameAs(before) && more[scope].isSameAs(more[scope - 1]);
      before = own[scope];
      isSame ? static_cast<void>(own[scope] = own[scope - 1]) : own[scope].add(more[scope]);
    }
  }
}

BlockOrder::Fences& BlockOrder::fencesOf(unsigned thread) {
  pooled_.resize(warps_.size() + 1);
  warpOf(thread).fencing |= 1U << (thread % kWarpSize);
  return extrasOf(thread);
}

void BlockOrder::fence(unsigned thread, abi::SiteFacts facts) {
  Fences& own = fencesOf(thread);
  const unsigned scopes = scopesOf(facts.strength);
  for (unsigned scope = 0; scope < scopes && facts.acquires != 0; ++scope) {
    acquire(thread, std::exchange(own.observed[scope], {}));
    acquire(thread, pooled_[thread / kWarpSize].observed[scope]);
    acquire(thread, pooled_.back().observed[scope]);
  }
  if (facts.alias != 0) acquire(thread, release(thread).behindAliasFence());
  if (facts.releases != 0) std::fill_n(own.fenced.begin(), scopes, release(thread));
}

std::optional<ByScope> BlockOrder::publish(unsigned thread, abi::SiteFacts facts, bool setsFlag) {
  setsFlag = setsFlag && floor_ != 0;
  if (facts.releases == 0 && pooled_.empty() && !setsFlag) return std::nullopt;
  Fences all;
  if (facts.releases != 0) {
    all.fenced.fill(release(thread));
  } else if (!pooled_.empty()) {
    if (threads_[thread].extras) all.fenced = threads_[thread].extras->fenced;
    all.add({pooled_[thread / kWarpSize].fenced});
    all.add({pooled_.back().fenced});
  }
  if (setsFlag) {
    Fences reads;
    reads.fenced.fill(endedReads(thread));
    all.add(reads);
  }
  if (all.fenced[0].empty()) return std::nullopt;
  std::fill(all.fenced.begin() + scopesOf(facts.strength), all.fenced.end(), Knowledge());
  return all.fenced;
}

void BlockOrder::observe(unsigned thread, abi::SiteFacts facts, const ByScope& found) {
  for (unsigned scope = 0; scope < scopesOf(facts.strength); ++scope) {
    if (found[scope].empty()) continue;
    if (facts.acquires != 0) {
      acquire(thread, found[scope]);
      continue;
    }
    fencesOf(thread).observed[scope].add(found[scope]);
    if (facts.counts == 0) continue;
    // The programming guide's last block takes a ticket, and then has only __syncthreads before it reads.
    extrasOf(thread).ticket.add(found[scope]);
    hasTickets_ = true;
  }
}

void BlockOrder::joinWarp(unsigned warp) {
  Warp& own = warps_[warp];
  own.floor = ++own.latest;
  for (const unsigned lane : SetBits(std::exchange(own.fencing, 0)))
    pooled_[warp].add(*threads_[(warp * kWarpSize) + lane].extras);
  for (const unsigned lane : SetBits(std::exchange(own.knowing, 0)))
    own.known.add(std::exchange(threads_[(warp * kWarpSize) + lane].known, {}));
}

void BlockOrder::joinBlock() {
  for (unsigned thread = 0; hasTickets_ && thread < count_; ++thread) {
    if (threads_[thread].extras) acquire(thread, std::exchange(threads_[thread].extras->ticket, {}));
  }
  hasTickets_ = false;
  for (unsigned warp = 0; warp < warps_.size(); ++warp) {
    joinWarp(warp);
    if (!pooled_.empty()) pooled_.back().add(std::exchange(pooled_[warp], {}));
    floor_ = std::max(floor_, warps_[warp].floor);
    if (!warps_[warp].known.empty()) known_.add(std::exchange(warps_[warp].known, {}));
  }
  for (Warp& warp : warps_) warp.floor = warp.latest = floor_;
  epoch_ = nextEpoch();
  knownWithFloor_ = {};
}

// The first lane to leave finds all the others still waiting, and acts for them.
void BlockOrder::leaveInWarp(unsigned thread, std::uint32_t members) {
  const unsigned warp = thread / kWarpSize;
  const std::uint32_t lanes = warps_[warp].waiting & members;
  if (!device::hasBit(lanes, thread % kWarpSize)) return;
  warps_[warp].waiting &= ~lanes;
  const std::uint32_t all = device::lowBits(count_ - (warp * kWarpSize));
  if ((members & all) == all) return joinWarp(warp);
  const Time time = warps_[warp].latest + 1;
  Knowledge shared;
  for (std::uint32_t left = lanes; left != 0;) {
    const unsigned first = std::countr_zero(left);
    const unsigned end = first + std::countr_one(left >> first);
    shared.add({actorOf((warp * kWarpSize) + first), actorOf((warp * kWarpSize) + end)}, time);
    left &= ~device::lowBits(end);
  }
  for (const unsigned lane : SetBits(lanes)) shared.add(threads_[(warp * kWarpSize) + lane].known);
  for (const unsigned lane : SetBits(lanes)) {
    threads_[(warp * kWarpSize) + lane].known = {};
    acquire((warp * kWarpSize) + lane, shared);
    advance((warp * kWarpSize) + lane, time);
  }
}

void BlockOrder::arriveAtBarrier(unsigned barrier, unsigned warp) {
  threadsChanged_ = true;
  joinWarp(warp);
  barriers_[barrier].add(knownToWarp(warp));
}

void BlockOrder::completeBarrier(unsigned barrier, std::uint32_t waitingWarps) {
  hasLearned_ = true;
  epoch_ = kUneven;
  for (const unsigned warp : SetBits(waitingWarps)) warps_[warp].known.add(barriers_[barrier]);
  barriers_[barrier] = {};
}

Knowledge BlockOrder::closeCopies(unsigned thread, Plane plane) {
  Knowledge completed;
  completed.add({actorOf(thread, plane), actorOf(thread, plane) + 1}, ++clockOf(thread, plane).time);
  return completed;
}

void BlockOrder::commitCopies(unsigned thread, Plane plane) {
  CopyClock& clock = clockOf(thread, plane);
  clock.groups.push_back(++clock.time);
}

void BlockOrder::awaitCopies(unsigned thread, Plane plane, std::uint64_t groupsLeft) {
  std::vector<Time>& groups = clockOf(thread, plane).groups;
  if (groups.size() <= groupsLeft) return;
  const auto end = groups.end() - static_cast<std::ptrdiff_t>(groupsLeft);
  Knowledge completed;
  completed.add({actorOf(thread, plane), actorOf(thread, plane) + 1}, *std::prev(end));
  groups.erase(groups.begin(), end);
  acquire(thread, completed);
}

}  // namespace nogpu::check
