#pragma once

// Checks one resident block. The comments below say which file has what.

#include "check/block_order.hpp"
#include "check/cluster_state.hpp"
#include "check/memory.hpp"
#include "check/recent_reads.hpp"
#include "check/work.hpp"

namespace nogpu::check {

// One run of a kernel.
struct KernelChecker final : abi::KernelWatch {
  std::unique_ptr<abi::BlockWatch> watchBlock(abi::KernelContext& context,
                                              std::shared_ptr<void>& cluster) override;
  void deadlock(std::string_view who) override;

  const Operation* operation = nullptr;
  std::shared_ptr<Work> work;
  std::vector<std::shared_ptr<Work>> prerequisites;
  Knowledge before;
  Repeats repeats;
};

class BlockChecker final : public abi::BlockWatch {
 public:
  BlockChecker(KernelChecker& kernel, abi::KernelContext& context, std::shared_ptr<ClusterState> cluster);

  // The block for which this worker runs a routine, or null.
  static BlockChecker*& calling();
  std::shared_ptr<Work> work() const { return kernel_.work; }
  Knowledge releaseForLaunch() { return order_.release(thread()); }

  void beginBlock(std::uint64_t cluster) override;
  void endBlock() override;
  void warpArrived(unsigned barrier, unsigned warp) override { order_.arriveAtBarrier(barrier, warp); }
  void barrierCompleted(unsigned barrier, std::uint32_t waitingWarps, bool isWhole) override;
  void joinWarp() override { order_.joinWarp(thread() / abi::kWarpSize); }
  void touch(unsigned site, abi::Space space, bool writes, std::uint64_t address,
             std::uint64_t size) override;
  void beginRoutine(unsigned site, abi::Routine routine, abi::RoutineArguments& arguments) override;
  void issueCopy(const abi::WatchedCopy& copy) override;
  void touchMember(abi::PlaceInFile place, std::uint64_t size, bool writes) override;
  void endRoutine(abi::Routine routine, std::uint64_t result) override;
  void fault(unsigned site, int code, std::string_view what, std::uint64_t address) override;

 private:
  // A variable or an allocation that an access has been found to lie in. Addresses are generic.
  struct Target {
    Extent extent;
    std::uint64_t origin = 0;  // the address of offset 0 in the next four
    std::byte* bytes = nullptr;
    WrittenBytes* written = nullptr;
    SharedShadow* shared = nullptr;
    Shadow* shadow = nullptr;
    Memory* memory = nullptr;
    bool keepsHistory = false;
    bool isRemote = false;  // another block's shared memory
    bool mayBeReadOnly = false;
  };
  struct Load {
    std::uint64_t address = 0;
    unsigned site = 0;
  };
  struct UnwrittenLoad : Load {
    unsigned thread = 0;
    bool isPartlyWritten = false;
  };
  struct Store {
    std::uint64_t address = 0;
    unsigned elementBytes = 0;
    bool isGlobal = false;
  };
  // Another thread's write, whose value this one has stored again or has read with an atomic.
  struct KnownWrite {
    std::uint64_t address = 0;
    Stamp own;
    Stamp original;
    bool operator==(const KnownWrite&) const = default;
  };
  struct BarrierVisit {
    unsigned thread = 0;
    unsigned site = 0;
    unsigned count = 0;  // of the barriers that the thread has passed
  };

  unsigned thread() const { return context_.group; }
  Party partyAt(unsigned site, unsigned thread, Strength strength = Strength::Weak,
                bool writes = false) const;
  IsOrdered orderedForThread() const;
  bool isFirst(Rule rule, unsigned site);

  // plain_accesses.cpp
  static std::uint32_t onPlainAccess(abi::WatchHooks* hooks, std::uint64_t watched, std::uint64_t address);
  bool readQuietly(const Target& target, abi::WatchedAccess watched, std::uint64_t address);
  bool writeQuietly(const Target& target, abi::WatchedAccess watched, std::uint64_t address);
  template <bool Writes>
  bool recordQuietly(const Target& target, abi::WatchedAccess watched, std::uint64_t offset);

  // block_accesses.cpp
  static std::uint32_t onAccess(abi::WatchHooks* hooks, std::uint64_t watched, std::uint64_t address);
  std::uint32_t checkAccess(abi::WatchedAccess watched, std::uint64_t address);
  std::uint64_t genericOf(abi::Space space, std::uint64_t address) const;
  bool isShared(std::uint64_t address) const;
  // Null if there is nothing more to check. It reports a bad address, unless the access will fault.
  const Target* locate(const Party& user, abi::Space space, std::uint64_t address, std::uint64_t size);
  bool locateShared(const Party& user, abi::Space space, std::uint64_t address, std::uint64_t size,
                    Target& target);
  bool locateLocal(const Party& user, std::uint64_t address, std::uint64_t size, Target& target);
  bool locateGlobal(const Party& user, std::uint64_t address, std::uint64_t size, Target& target);
  void outOfBounds(const Party& user, std::uint64_t size, Side side);
  void forgetTargets();
  Side describeAddress(std::uint64_t address) const;
  std::vector<abi::NamedRange> sharedVariables() const;
  void record(const Target& target, const Access& access, std::uint64_t address, std::uint64_t size,
              const std::byte* value, bool isAtMbarrier);
  std::vector<KnownWrite>& knownWritesNear(std::uint64_t address) {
    return knownWrites_[address / kWordBytes % knownWrites_.size()];
  }
  void noteKnownWrite(KnownWrite write);
  void noteWritesBeforeAtomic(const Target& target, Stamp own, std::uint64_t address, std::uint64_t size);
  bool knowsWrite(Stamp original, std::uint64_t address);
  void noteConflict(const Target& target, const Conflict& conflict, std::uint64_t address);
  void judgeDisputed(const Target& target, std::uint64_t address, std::uint64_t size);
  void visitRemote(const Target& target, const Party& user, std::uint64_t address);
  void checkRun(const Party& user, abi::Space space, std::uint64_t address, std::uint64_t size);
  void recordRun(const Target& target, const Access& access, std::uint64_t address, std::uint64_t size);
  void allowRange(abi::WatchedAccess watched, Extent extent, std::uint64_t window);
  void reportEarlyExit(const Party& visitor, unsigned rank);

  // block_values.cpp
  std::uint32_t noteUnwritten(abi::WatchedAccess watched, std::uint64_t address, std::uint64_t writtenBytes);
  void useUnwritten(std::uint32_t token, bool isCopied, unsigned storedAs);
  void reportUnwritten(const Party& reader, std::uint64_t address);

  // block_events.cpp
  void handle(abi::WatchedEvent event, abi::WatchedAccess about, std::uint64_t first, std::uint64_t second);
  void awaitPrerequisites();
  void synchronize(abi::WatchedEvent event, abi::WatchedAccess about, std::uint64_t operand);
  void publish(const Target& target, abi::SiteFacts facts, std::uint64_t address);
  void observe(const Target& target, abi::SiteFacts facts, std::uint64_t address);
  void useMbarrier(abi::WatchedAccess watched, std::uint64_t address);
  Mbarrier* findMbarrier(unsigned site, std::uint64_t address);
  void checkBarrier(unsigned site);
  void checkEpilogue(unsigned site);
  void declareLocal(Extent variable);
  void beginAsync(const abi::RoutineArguments& arguments);
  std::uint64_t addressAt(const std::byte* place) const;

  KernelChecker& kernel_;
  const Operation& operation_;
  const abi::KernelFacts& facts_;
  abi::KernelContext& context_;
  const std::shared_ptr<ClusterState> cluster_;
  const machine::Checks checks_ = machine::checks();
  const bool checksOnlyBounds_ = !checks_.followsOrder() && !checks_.has(CheckKind::Init);
  const std::vector<abi::NamedRange> sharedVariables_ = sharedVariables();
  BlockOrder order_;
  RecentReads& recentReads_ = RecentReads::ofWorker();
  // By abi::Space.
  const std::array<std::uint64_t, 4> windows_{0, context_.sharedWindow, context_.localWindow};

  std::uint64_t generation_ = 0;
  std::array<Target, kRanges> targets_;  // by site
  std::vector<std::pair<Target, std::pair<MemoryPtr, std::shared_ptr<Shadow>>>> globalTargets_;
  Target ownLocal_;
  std::vector<std::vector<Extent>> locals_;  // by thread
  std::unordered_map<std::uint64_t, Knowledge> released_;
  std::array<std::vector<KnownWrite>, 64> knownWrites_;  // hashed by address
  bool hasKnownWrites_ = false;
  Knowledge awaited_;
  unsigned blamedSite_ = Access::kNoSite;

  std::unordered_map<std::uint64_t, UnwrittenLoad> unwrittenLoads_;   // by site and thread
  std::unordered_map<std::uint64_t, UnwrittenLoad> storedUnwritten_;  // by the shared address it went to
  std::array<Load, 8> recentLoads_;
  unsigned loadCount_ = 0;
  Store lastStore_;

  std::optional<BarrierVisit> atBarrier_;
  std::vector<BarrierVisit> lastBarriers_;  // by thread
  std::vector<std::pair<unsigned, BarrierVisit>> epilogues_;

  abi::WatchedAccess routine_{};
  std::uint64_t mallocBytes_ = 0;
};

}  // namespace nogpu::check
