#pragma once

#include <list>
#include <map>
#include <optional>

#include "device/async/fabric_transfer.hpp"

namespace nogpu::device {

struct AsyncCaller;

// The fabric operations of one cluster that have yet to be submitted, or to land. What PTX leaves undefined
// throws Error.
class PendingFabric {
 public:
  struct Leftover {
    unsigned thread;
    unsigned site;
    bool isSubmitted;
  };

  bool empty() const { return entries_.empty(); }

  // AsyncOperation::Fabric. An operation that is not deferred lands as it is issued.
  void run(std::span<const std::uint64_t> arguments, bool isDeferred, const AsyncCaller& caller);
  // Lands the barrier's operations until that phase has completed.
  void advance(std::uint64_t* barrier, std::uint64_t awaitedPhase);
  void requireNoneAt(const std::uint64_t* barrier) const;
  // Submitted operations complete in the end, even if nobody tests their barrier: the block may be waiting
  // for another GPU's answer. Says whether any has landed.
  bool giveTurn(unsigned rank, bool blockWaits);
  // An operation that the block must not end with.
  std::optional<Leftover> leftover(unsigned rank) const;

 private:
  using Thread = std::pair<unsigned, unsigned>;  // its block's rank, and its index
  static constexpr std::uint64_t kNoGroup = ~std::uint64_t{0};

  struct Entry {
    Thread issuer;
    unsigned site;
    bool isOfWarp;
    bool fetches;
    std::optional<FabricTransfer> transfer;  // until it has landed
    bool isSubmitted = false;
    std::uint64_t group = kNoGroup;
    unsigned turns = 0;
  };

  void submit(Thread thread, abi::FabricOperation how);
  void awaitReads(Thread thread, std::optional<std::uint64_t> groupsLeft);
  template <typename Predicate>
  bool landIf(const Predicate& isDue);

  std::list<Entry> entries_;
  std::map<Thread, std::uint64_t> committedGroups_;
};

}  // namespace nogpu::device
