// Most accesses are weak, cover whole words, lie where their site's last one did, and are right. Any other is
// left to block_accesses.cpp, which may record it a second time.

#include <cstring>

#include "check/block_checker.hpp"

namespace nogpu::check {

std::uint32_t BlockChecker::onPlainAccess(abi::WatchHooks* hooks, std::uint64_t bits, std::uint64_t given) {
  BlockChecker& self = *static_cast<BlockChecker*>(hooks);
  const auto watched = std::bit_cast<abi::WatchedAccess>(bits);
  const unsigned size = watched.size();
  const std::uint64_t address = self.windows_[static_cast<unsigned>(watched.facts.space)] + given;
  const Target& target = self.targets_[watched.site % kRanges];
  const bool isPlain = watched.facts.strength == Strength::Weak && size >= kWordBytes &&
                       (given & (size - 1)) == 0 && target.extent.holds(address, size) &&
                       target.keepsHistory && !target.isRemote &&
                       (target.shared == nullptr || target.shared->disputed.empty()) &&
                       self.generation_ == Memory::generation();
  if (isPlain && (watched.stores != 0 ? self.writeQuietly(target, watched, address)
                                      : self.readQuietly(target, watched, address)))
    return 0;
  return onAccess(hooks, bits, given);
}

template <bool Writes>
[[gnu::noinline]] bool BlockChecker::recordQuietly(const Target& target, abi::WatchedAccess watched,
                                                   std::uint64_t offset) {
  const unsigned own = thread();
  const unsigned size = watched.size();
  const Stamp stamp(order_.actorOf(own), order_.now(own), Strength::Weak, Writes);
  const auto site = static_cast<std::uint16_t>(std::min(watched.site, Access::kNoSite));
  bool isQuiet = true;
  if (target.shared != nullptr) {
    const Actors cluster = cluster_->actors;
    const auto isOrdered = [&](Stamp other) __attribute__((always_inline)) {
      return !cluster.holds(other.actor()) || order_.isOrdered(own, other);
    };
    History* history = target.shared->histories.as<History>() + (offset / kWordBytes);
    for (const History* end = history + (size / kWordBytes); isQuiet && history != end; ++history)
      isQuiet = history->addQuietly<Writes>(stamp, site, isOrdered);
    return isQuiet;
  }
  // Workers would fight over what all blocks read.
  if (const History* history = Writes || order_.hasLearned() ? nullptr : target.shadow->peek(offset)) {
    const auto isSettled = [&](const History& each) {
      return each.isReadWidely(operation_.actors, order_.threadCount(), order_.endedBelow());
    };
    const auto areSettled = [&]() __attribute__((always_inline)) {
      for (unsigned word = 0; word < size / kWordBytes; ++word) {
        if (!isSettled(history[word])) return false;
      }
      return true;
    };
    if (areSettled()) {
      target.shadow->settleIf(operation_.actors.begin, offset, size, areSettled);
      return true;
    }
  }
  const auto isOrdered = [&](Stamp other)
                             __attribute__((always_inline)) { return order_.isOrdered(own, other); };
  target.shadow->visitFew<!Writes>(
      offset, size, [&](History& history, std::uint64_t word) __attribute__((always_inline)) {
        isQuiet = isQuiet && history.addQuietly<Writes>(stamp, site, isOrdered);
        if (Writes && isQuiet && !target.mayBeReadOnly)
          std::memcpy(target.bytes + word, stored.data() + (word - offset), kWordBytes);
      });
  return isQuiet;
}

[[gnu::always_inline]] inline bool BlockChecker::readQuietly(const Target& target, abi::WatchedAccess watched,
                                                             std::uint64_t address) {
  const unsigned size = watched.size();
  recentLoads_[loadCount_ % recentLoads_.size()] = {address, watched.site};
  const std::uint64_t offset = address - target.origin;
  const bool isSettled = target.shadow != nullptr && !order_.hasLearned() &&
                         target.shadow->isSettled(operation_.actors.begin, offset, size);
  if (!isSettled && !recentReads_.covers(order_, thread(), address, size)) {
    if (target.written != nullptr && target.written->among(offset, size) != WrittenBytes::all(size)) {
      recentLoads_[loadCount_ % recentLoads_.size()] = {};
      return false;
    }
    if (!recordQuietly<false>(target, watched, offset)) return false;
    recentReads_.note(order_, thread(), address, size);
  }
  ++loadCount_;
  return true;
}

[[gnu::always_inline]] inline bool BlockChecker::writeQuietly(const Target& target,
                                                              abi::WatchedAccess watched,
                                                              std::uint64_t address) {
  const std::uint64_t offset = address - target.origin;
  if ((target.shared != nullptr && !cluster_->mbarriers.empty()) ||
      !recordQuietly<true>(target, watched, offset))
    return false;
  lastStore_ = {address, watched.elementBytes, target.memory != nullptr};
  if (target.written != nullptr) target.written->markFew(offset, WrittenBytes::all(watched.size()));
  return true;
}

}  // namespace nogpu::check
