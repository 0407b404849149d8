#include "device/async/pending_fabric.hpp"

#include <bit>
#include <cstring>

#include "abi/mbarrier.hpp"
#include "device/async/async_operations.hpp"
#include "support/error.hpp"

namespace nogpu::device {
namespace {

using abi::FabricOperation;

// For a block that looks busy, but may only be waiting.
constexpr unsigned kMostTurnsPending = 1024;

}  // namespace

void PendingFabric::run(std::span<const std::uint64_t> arguments, bool isDeferred,
                        const AsyncCaller& caller) {
  const auto detail = std::bit_cast<abi::FabricDetail>(arguments[0]);
  const Thread thread{caller.memory.ownRank(), caller.thread};
  if (detail.operation == FabricOperation::AwaitGroups) return awaitReads(thread, arguments[1]);
  if (detail.operation == FabricOperation::AwaitSubmitted) return awaitReads(thread, std::nullopt);
  if (detail.operation >= FabricOperation::Submit) return submit(thread, detail.operation);
  abi::FabricRequest request{};
  std::memcpy(static_cast<void*>(&request), &arguments[1], sizeof request);
  FabricTransfer transfer(detail, request, caller.memory, caller.site);
  Entry entry{thread, caller.site, detail.operation == FabricOperation::Pull, transfer.fetches()};
  // No wait needs one of no bytes, so it would never land.
  if (isDeferred && transfer.transactions() != 0) {
    entry.transfer = std::move(transfer);
  } else {
    transfer.land();
  }
  entries_.push_back(std::move(entry));
}

void PendingFabric::submit(Thread thread, FabricOperation how) {
  const std::uint64_t group = how == FabricOperation::CommitGroup ? committedGroups_[thread]++ : kNoGroup;
  const Thread firstOfWarp{thread.first, thread.second - (thread.second % abi::kWarpSize)};
  for (Entry& entry : entries_) {
    if (entry.isSubmitted || entry.issuer != (entry.isOfWarp ? firstOfWarp : thread)) continue;
    if (how == FabricOperation::SubmitFetches && !entry.fetches) continue;
    entry.isSubmitted = true;
    entry.group = group;
  }
  entries_.remove_if([](const Entry& entry) { return entry.isSubmitted && !entry.transfer; });
}

void PendingFabric::awaitReads(Thread thread, std::optional<std::uint64_t> groupsLeft) {
  const std::uint64_t committed = committedGroups_[thread];
  for (Entry& entry : entries_) {
    const bool isCovered = !groupsLeft || (entry.group != kNoGroup && committed - entry.group > *groupsLeft);
    if (entry.issuer == thread && entry.isSubmitted && isCovered) entry.transfer->finishReading();
  }
}

template <typename Predicate>
bool PendingFabric::landIf(const Predicate& isDue) {
  const std::size_t before = entries_.size();
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (entry->isSubmitted && isDue(*entry)) {
      entry->transfer->land();
      entry = entries_.erase(entry);
    } else {
      ++entry;
    }
  }
  return entries_.size() != before;
}

void PendingFabric::advance(std::uint64_t* barrier, std::uint64_t awaitedPhase) {
  using namespace abi::mbarrier;
  const auto isAwaited = [&](const Entry& entry) {
    return entry.transfer && entry.transfer->barrier() == barrier &&
           ((*barrier ^ awaitedPhase) & kPhase) == 0;
  };
  landIf(isAwaited);
  // A GPU may carry out what has not been submitted, and the phase would then complete too soon.
  std::uint64_t unsubmitted = 0;
  for (const Entry& entry : entries_) {
    if (isAwaited(entry)) unsubmitted += entry.transfer->transactions();
  }
  if (unsubmitted != 0 && (*barrier & kOutstanding) == unsubmitted << kBytesShift) {
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "the mbarrier's phase awaits only fabric operations that no fabric.submit has covered");
  }
}

void PendingFabric::requireNoneAt(const std::uint64_t* barrier) const {
  for (const Entry& entry : entries_) {
    if (entry.transfer && entry.transfer->barrier() == barrier)
      fail(CUDA_ERROR_LAUNCH_FAILED, "the mbarrier is initialised again while it tracks a fabric operation");
  }
}

bool PendingFabric::giveTurn(unsigned rank, bool blockWaits) {
  return landIf([&](Entry& entry) {
    return entry.issuer.first == rank && (blockWaits || ++entry.turns > kMostTurnsPending);
  });
}

std::optional<PendingFabric::Leftover> PendingFabric::leftover(unsigned rank) const {
  for (const Entry& entry : entries_) {
    if (entry.issuer.first == rank) return Leftover{entry.issuer.second, entry.site, entry.isSubmitted};
  }
  return std::nullopt;
}

}  // namespace nogpu::device
