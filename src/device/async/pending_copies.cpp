#include "device/async/pending_copies.hpp"

#include "abi/mbarrier.hpp"
#include "device/async/mbarrier.hpp"

namespace nogpu::device {
namespace {

// A kernel that only ever waits for reads would otherwise keep all its output here.
constexpr std::uint64_t kMostUnwrittenGroups = 64;

}  // namespace

void landAndSignal(Transfer& transfer, std::uint64_t& barrier) {
  transfer.land();
  barrier = changedMbarrier(barrier, {.bytes = -static_cast<std::int64_t>(transfer.to.bytes())});
}

void PendingCopies::Queue::landNext() {
  entries.front().transfer.land();
  entries.pop_front();
  ++landed;
}

void PendingCopies::Queue::landGroupsBefore(std::uint64_t group) {
  while (!entries.empty() && entries.front().group < group) landNext();
}

void PendingCopies::Signal::land() {
  transfer.land();
  while (queue != nullptr && queue->landed < copies) queue->landNext();
}

void PendingCopies::addToGroup(Owner owner, Transfer transfer) {
  if (owner.group == abi::CopyGroup::Small) products_.checkCopyTo(transfer.to);
  Queue& queue = queues_[owner];
  queue.entries.push_back({std::move(transfer), queue.openGroup});
}

void PendingCopies::addProduct(Owner owner, std::span<const std::byte* const> rows) {
  products_.add(owner.rank, owner.thread, queues_[owner].openGroup, rows);
}

void PendingCopies::commit(Owner owner) { ++queues_[owner].openGroup; }

void PendingCopies::wait(Owner owner, std::uint64_t groupsLeft, bool onlyReads) {
  Queue& queue = queues_[owner];
  const auto allBut = [&](std::uint64_t groups) {
    return queue.openGroup - std::min(groups, queue.openGroup);
  };
  if (owner.group == abi::CopyGroup::Product)
    products_.completeBefore(owner.rank, owner.thread, allBut(groupsLeft));
  queue.landGroupsBefore(allBut(groupsLeft + (onlyReads ? kMostUnwrittenGroups : 0)));
  for (Queue::Entry& entry : queue.entries) {
    if (entry.group < allBut(groupsLeft)) entry.transfer.read();
  }
}

void PendingCopies::addWithSignal(Barrier barrier, Transfer transfer) {
  products_.checkCopyTo(transfer.to);
  signals_[barrier].push_back({std::move(transfer)});
}

void PendingCopies::arriveAfter(Barrier barrier, Owner owner) {
  Queue& queue = queues_[owner];
  signals_[barrier].push_back({.queue = &queue, .copies = queue.landed + queue.entries.size()});
}

void PendingCopies::advance(Barrier barrier, std::uint64_t awaitedPhase) {
  std::deque<Signal>& signals = signals_[barrier];
  std::uint64_t& word = *barrier.word;
  for (; !signals.empty() && ((word ^ awaitedPhase) & abi::mbarrier::kPhase) == 0; signals.pop_front()) {
    Signal& signal = signals.front();
    if (signal.queue == nullptr) {
      landAndSignal(signal.transfer, word);
    } else {
      signal.land();
      word = changedMbarrier(word, {.arrivals = 1});
    }
  }
}

void PendingCopies::reset(Barrier barrier) {
  const auto entry = signals_.extract(barrier);
  if (!entry) return;
  for (Signal& signal : entry.mapped()) signal.land();
}

void PendingCopies::endBlock(unsigned rank) {
  products_.endBlock(rank);
  std::erase_if(signals_, [&](const auto& entry) { return entry.first.rank == rank; });
  for (auto& [owner, queue] : queues_) {
    if (owner.rank == rank && owner.group == abi::CopyGroup::Bulk)
      queue.landGroupsBefore(queue.openGroup + 1);
  }
  std::erase_if(queues_, [&](const auto& entry) { return entry.first.rank == rank; });
}

}  // namespace nogpu::device
