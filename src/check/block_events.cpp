#include <fmt/core.h>

#include "abi/address_layout.hpp"
#include "abi/async_operations.hpp"
#include "check/block_checker.hpp"
#include "check/findings.hpp"
#include "support/error.hpp"
#include "support/source_paths.hpp"

namespace nogpu::check {

using abi::SiteRole;
using abi::WatchedEvent;

namespace {

constexpr std::uint64_t kDeviceHeapGuardBytes = 16;

struct FaultRule {
  CUresult code;
  std::string_view mentions;
  Rule rule;
};

// The faults that a run without checks also has. The first row that fits counts.
constexpr auto kFaultRules = std::to_array<FaultRule>({
    {CUDA_ERROR_MISALIGNED_ADDRESS, "", Rule::Misaligned},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "freed", Rule::UseAfterFree},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "outside", Rule::OutOfBounds},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "-byte allocation", Rule::OutOfBounds},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "overflowed", Rule::OutOfBounds},
    {CUDA_ERROR_ILLEGAL_ADDRESS, "", Rule::NoAccess},
    {CUDA_ERROR_LAUNCH_FAILED, "mbarrier", Rule::Mbarrier},
    {CUDA_ERROR_LAUNCH_FAILED, "wgmma", Rule::AsyncCopy},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, "mbarrier", Rule::Mbarrier},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, "a barrier", Rule::DivergentBarrier},
    {CUDA_ERROR_ILLEGAL_INSTRUCTION, "32 lanes", Rule::OutsideMask},
});

}  // namespace

std::unique_ptr<abi::BlockWatch> KernelChecker::watchBlock(abi::KernelContext& context,
                                                           std::shared_ptr<void>& cluster) {
  if (!cluster) cluster = std::make_shared<ClusterState>(context.clusterSize.count(), context.sharedBytes);
  return std::make_unique<BlockChecker>(*this, context, std::static_pointer_cast<ClusterState>(cluster));
}

// Each line of `who` is "block ..., thread ..., at PLACE waits for ...".
void KernelChecker::deadlock(std::string_view who) {
  if (!isChecked(Rule::Deadlock) || !repeats.isFirst(Rule::Deadlock, 0)) return;
  const abi::KernelFacts& kernel = *operation->run.kernel;
  Finding finding{Rule::Deadlock, fmt::format("the threads of kernel {} can never go on", kernel.name)};
  while (!who.empty()) {
    std::string line(who.substr(0, who.find("\n  ")));
    who.remove_prefix(std::min(who.size(), line.size() + 3));
    const std::size_t at = line.find(", at ");
    const std::size_t waits = line.rfind(" waits for ");
    Side side{line, "", kernel.name};
    if (at < waits && waits != std::string::npos) {
      side.place = line.substr(at + 5, waits - at - 5);
      side.text.erase(at, waits - at);
      const auto whole = std::ranges::find(kernel.sites, side.place, withoutFolders);
      if (whole != kernel.sites.end()) side.place = *whole;
    }
    finding.sides.push_back(std::move(side));
  }
  report(finding);
}

BlockChecker::BlockChecker(KernelChecker& kernel, abi::KernelContext& context,
                           std::shared_ptr<ClusterState> cluster)
    : kernel_(kernel),
      operation_(*kernel.operation),
      facts_(*operation_.run.kernel),
      context_(context),
      cluster_(std::move(cluster)),
      order_(operation_.actors, context.blockSize.count(), operation_.threadsPerCluster()) {
  access = checks_.followsOrder() ? onPlainAccess : onAccess;
  event = [](abi::WatchHooks* hooks, std::uint32_t which, std::uint64_t about, std::uint64_t first,
             std::uint64_t second) {
    static_cast<BlockChecker*>(hooks)->handle(static_cast<WatchedEvent>(which),
                                              std::bit_cast<abi::WatchedAccess>(about), first, second);
  };
  forgetTargets();
}

BlockChecker*& BlockChecker::calling() {
  static thread_local BlockChecker* block = nullptr;
  return block;
}

void BlockChecker::beginBlock(std::uint64_t cluster) {
  const Actor first = operation_.actors.begin + (cluster * operation_.actorsPerCluster());
  cluster_->begin({first, first + operation_.actorsPerCluster()});
  order_.begin(first + (context_.clusterRank * context_.blockSize.count()), kernel_.before);
  if (generation_ != Memory::generation()) forgetTargets();
  if (!released_.empty()) released_.clear();
  if (std::exchange(hasKnownWrites_, false)) {
    for (auto& stores : knownWrites_) stores.clear();
  }
  if (!unwrittenLoads_.empty()) unwrittenLoads_.clear();
  if (!storedUnwritten_.empty()) storedUnwritten_.clear();
  blamedSite_ = Access::kNoSite;
  atBarrier_.reset();
  lastBarriers_.clear();
  epilogues_.clear();
}

void BlockChecker::endBlock() {
  SharedShadow& own = *cluster_->shared[context_.clusterRank];
  own.ownerHasExited = true;
  if (const Knowledge learned = order_.learnedInAll(); !learned.empty()) kernel_.work->learn(learned);
  if (own.visitors.empty()) return;
  const IsOrdered isOrdered = orderedBy(order_.releaseAll());
  for (const auto& [actor, visit] : own.visitors) {
    if (!isOrdered(visit.stamp)) reportEarlyExit({&operation_, visit}, context_.clusterRank);
  }
}

void BlockChecker::barrierCompleted(unsigned barrier, std::uint32_t waitingWarps, bool isWhole) {
  if (!isWhole) return order_.completeBarrier(barrier, waitingWarps);
  order_.joinBlock();
  atBarrier_.reset();
}

void BlockChecker::handle(WatchedEvent which, abi::WatchedAccess about, std::uint64_t first,
                          std::uint64_t second) {
  const abi::SiteFacts facts = about.facts;
  const bool orders = checks_.followsOrder();
  switch (which) {
    case WatchedEvent::Barrier:
      if (facts.aligned != 0 && second == 0 && checks_.has(CheckKind::Sync)) checkBarrier(about.site);
      return;
    case WatchedEvent::Epilogue:
      if (checks_.has(CheckKind::Sync)) checkEpilogue(about.site);
      return;
    case WatchedEvent::OutsideMask:
      if (!isFirst(Rule::OutsideMask, about.site)) return;
      return report(
          {Rule::OutsideMask,
           fmt::format("lane {} is not in its own mask, {:#010x}", thread() % abi::kWarpSize, first),
           {describe(partyAt(about.site, thread()), "a warp operation")}});
    case WatchedEvent::Frame:
      return declareLocal({context_.localWindow + first, second});
    case WatchedEvent::UseUnwritten:
      return useUnwritten(first, (second & 1) != 0, second >> 1);
    case WatchedEvent::Routine:
      routine_ = about;
      return;
    case WatchedEvent::Await:
      return awaitPrerequisites();
    default:
      if (orders) synchronize(which, about, first);
  }
}

void BlockChecker::awaitPrerequisites() {
  if (awaited_.empty()) {
    for (const auto& other : kernel_.prerequisites) awaited_.add(other->known());
    if (context_.hasSignalledDependents == 0 && !awaited_.empty()) kernel_.work->passOnWithSignal(awaited_);
  }
  order_.acquire(thread(), awaited_);
}

void BlockChecker::synchronize(WatchedEvent which, abi::WatchedAccess about, std::uint64_t operand) {
  const abi::SiteFacts facts = about.facts;
  if (which == WatchedEvent::AfterAtomic) {
    const std::uint64_t address = genericOf(facts.space, operand);
    const Party user = partyAt(about.site, thread(), facts.strength, true);
    if (const Target* target = locate(user, facts.space, address, about.size())) {
      observe(*target, facts, address);
      noteWritesBeforeAtomic(*target, user.access.stamp, address, about.size());
    }
  } else if (which == WatchedEvent::Fence) {
    order_.fence(thread(), facts);
  } else if (which == WatchedEvent::WarpArrive) {
    order_.arriveInWarp(thread());
  } else if (which == WatchedEvent::WarpLeave) {
    order_.leaveInWarp(thread(), operand);
  } else if (which == WatchedEvent::ClusterArrive) {
    Knowledge& phase = cluster_->atBarrier[++order_.clusterArrivals(thread()) % 2];
    if (const auto passed =
            order_.publish(thread(), {.strength = Strength::Cluster, .releases = facts.releases}))
      phase.add((*passed)[1]);
  } else if (which == WatchedEvent::ClusterWait) {
    order_.acquire(thread(), cluster_->atBarrier[order_.clusterArrivals(thread()) % 2]);
  }
}

void BlockChecker::publish(const Target& target, abi::SiteFacts facts, std::uint64_t address) {
  const bool setsFlag = target.shadow != nullptr && facts.reads == 0 && facts.strength != Strength::Volatile;
  std::optional<ByScope> passed = order_.publish(thread(), facts, setsFlag);
  // A kernel's start acts as a fence. That is followed only where a kernel may be there to signal, since each
  // address that it is passed to takes memory.
  const bool signals = facts.strength == Strength::System || operation_.run.grid.count() == 1;
  if (signals && target.shadow != nullptr) {
    if (!passed) passed.emplace();
    for (unsigned scope = 0; scope < scopesOf(facts.strength); ++scope) (*passed)[scope].add(kernel_.before);
  }
  if (!passed) return;
  const auto& [toBlock, toCluster, toDevice, toSystem] = *passed;
  released_[address].add(toBlock);
  if (cluster_->shared.size() > 1 && !toCluster.empty()) cluster_->released[address].add(toCluster);
  if (target.shadow == nullptr || toDevice.empty()) return;
  target.shadow->useReleases(address - target.origin, true, [&](Released& released) {
    released.toDevice[context_.window].add(toDevice);
    released.toSystem.add(toSystem);
  });
  if (target.memory->facts().kind == abi::MemoryFacts::Kind::HostVisible) tellHost(toSystem);
}

void BlockChecker::observe(const Target& target, abi::SiteFacts facts, std::uint64_t address) {
  const bool isGlobal = target.shadow != nullptr && target.shadow->hasReleases();
  const bool hostMayWrite = target.memory != nullptr && facts.observes != 0 &&
                            facts.strength >= Strength::System &&
                            target.memory->facts().kind == abi::MemoryFacts::Kind::HostVisible;
  if (released_.empty() && cluster_->released.empty() && !isGlobal && !hostMayWrite) return;
  ByScope found;
  auto& [fromBlock, fromCluster, fromDevice, fromSystem] = found;
  if (const auto own = released_.find(address); own != released_.end()) fromBlock = own->second;
  if (const auto own = cluster_->released.find(address); own != cluster_->released.end())
    fromCluster = own->second;
  if (isGlobal) {
    target.shadow->useReleases(address - target.origin, false, [&](const Released& released) {
      if (const auto own = released.toDevice.find(context_.window); own != released.toDevice.end())
        fromDevice = own->second;
      fromSystem = released.toSystem;
      // What a stream releases has no narrower scope.
      if (released.toDevice.empty()) fromDevice = fromSystem;
    });
  }
  if (hostMayWrite) fromSystem.add(hostKnowledge());
  order_.observe(thread(), facts, found);
}

Mbarrier* BlockChecker::findMbarrier(unsigned site, std::uint64_t address) {
  const auto found = cluster_->mbarriers.find(address);
  if (found != cluster_->mbarriers.end()) {
    const std::byte* word = context_.shared + static_cast<std::int64_t>(address - context_.sharedWindow);
    found->second.settle(*reinterpret_cast<const std::uint64_t*>(word));
    return &found->second;
  }
  blamedSite_ = site;
  if (isFirst(Rule::Mbarrier, site)) {
    report({Rule::Mbarrier,
            "the mbarrier is not initialised yet, or has been invalidated or overwritten",
            {describe(partyAt(site, thread()), "a use"), describeAddress(address)}});
  }
  return nullptr;
}

void BlockChecker::useMbarrier(abi::WatchedAccess watched, std::uint64_t address) {
  const abi::SiteFacts facts = watched.facts;
  if (facts.role == SiteRole::MbarrierInit) {
    cluster_->mbarriers[address] = {};
  } else if (facts.role == SiteRole::MbarrierInvalidate) {
    cluster_->mbarriers.erase(address);
  } else if (Mbarrier* barrier = findMbarrier(watched.site, address);
             barrier != nullptr && checks_.followsOrder()) {
    if (facts.role == SiteRole::MbarrierTest) {
      order_.observe(thread(), facts, {barrier->completed});
    } else if (const auto passed = order_.publish(thread(), facts)) {
      barrier->pending.add((*passed)[0]);
    }
  }
}

void BlockChecker::checkBarrier(unsigned site) {
  lastBarriers_.resize(context_.blockSize.count());
  BarrierVisit& own = lastBarriers_[thread()];
  own = {thread(), site, own.count + 1};
  if (!atBarrier_) atBarrier_ = own;
  // The compiler may have copied the barrier.
  if (atBarrier_->site == site || facts_.sites[atBarrier_->site] == facts_.sites[site] ||
      !isFirst(Rule::DivergentBarrier, site))
    return;
  report({Rule::DivergentBarrier,
          "the threads of a block wait at different barriers",
          {describe(partyAt(site, thread()), "a wait"),
           describe(partyAt(atBarrier_->site, atBarrier_->thread), "a wait")}});
}

void BlockChecker::checkEpilogue(unsigned site) {
  lastBarriers_.resize(context_.blockSize.count());
  BarrierVisit own = lastBarriers_[thread()];
  own.thread = thread();
  const auto first = std::ranges::find(epilogues_, site, &std::pair<unsigned, BarrierVisit>::first);
  if (first == epilogues_.end()) return epilogues_.push_back({site, own});
  if (first->second.count == own.count) return;
  const auto [skipper, waiter] =
      std::minmax(own, first->second, [](const auto& a, const auto& b) { return a.count < b.count; });
  if (!isFirst(Rule::DivergentBarrier, waiter.site)) return;
  report({Rule::DivergentBarrier,
          "some threads of a block go past a barrier at which others wait",
          {describe(partyAt(waiter.site, waiter.thread), "a wait"),
           describe(partyAt(site, skipper.thread), "code after it, reached without it")}});
}

void BlockChecker::declareLocal(Extent variable) {
  locals_.resize(context_.blockSize.count());
  std::vector<Extent>& own = locals_[thread()];
  while (!own.empty() && own.back().address >= variable.address) own.pop_back();
  const std::uint64_t stackEnd = context_.localWindow + (std::uint64_t{thread() + 1} * context_.stackBytes);
  if (variable.size != 0 && variable.address < stackEnd)
    own.push_back({variable.address, std::min(variable.size, stackEnd - variable.address)});
}

void BlockChecker::beginRoutine(unsigned site, abi::Routine routine, abi::RoutineArguments& arguments) {
  calling() = this;
  if (routine_.site != site) routine_ = {site};
  if (routine == abi::Routine::Asynchronous) beginAsync(arguments);
  if (routine == abi::Routine::Malloc) {
    mallocBytes_ = arguments[0];
    arguments[0] = std::max(arguments[0], arguments[0] + kDeviceHeapGuardBytes);
  }
  const MemoryPtr piece = routine == abi::Routine::Free ? Memory::at(arguments[0]) : nullptr;
  if (!piece || !piece->isPiece() || piece->extent().address != arguments[0] || piece->isFreed()) return;
  piece->endBy(partyAt(site, thread(), Strength::Weak, true), orderedForThread());
  forgetTargets();
}

void BlockChecker::endRoutine(abi::Routine routine, std::uint64_t result) {
  calling() = nullptr;
  if (routine != abi::Routine::Malloc || result == 0) return;
  Memory::create({.address = result, .size = std::max<std::uint64_t>(mallocBytes_, 1), .mustBeFreed = true},
                 partyAt(routine_.site, thread()));
  forgetTargets();
}

void BlockChecker::beginAsync(const abi::RoutineArguments& arguments) {
  using abi::AsyncOperation;
  const AsyncOperation operation = std::bit_cast<abi::AsyncDetail>(arguments[0]).operation;
  if (operation == AsyncOperation::Clear)
    return touch(routine_.site, abi::Space::Shared, true, arguments[1], arguments[2]);
  if (operation == AsyncOperation::ArriveAfterLoads) {
    if (Mbarrier* barrier = findMbarrier(routine_.site, genericOf(abi::Space::Shared, arguments[1])))
      barrier->pending.add(order_.closeCopies(thread(), Plane::SmallCopies));
    return;
  }
  if (operation != AsyncOperation::Commit && operation != AsyncOperation::Wait) return;
  const auto apply = [&](Plane plane) {
    operation == AsyncOperation::Commit ? order_.commitCopies(thread(), plane)
                                        : order_.awaitCopies(thread(), plane, arguments[2]);
  };
  const auto group = static_cast<abi::CopyGroup>(arguments[1]);
  if (group == abi::CopyGroup::Small) apply(Plane::SmallCopies);
  if (group != abi::CopyGroup::Bulk) return;
  apply(Plane::BulkReads);
  if (operation == AsyncOperation::Commit || arguments[3] == 0) apply(Plane::BulkWrites);
}

std::uint64_t BlockChecker::addressAt(const std::byte* place) const {
  const auto address = reinterpret_cast<std::uintptr_t>(place);
  const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(context_.window);
  return offset < abi::kUnifiedRangeBytes ? context_.unifiedBase + offset : address;
}

void BlockChecker::issueCopy(const abi::WatchedCopy& copy) {
  const std::uint64_t barrierAddress = addressAt(reinterpret_cast<const std::byte*>(copy.mbarrier));
  const auto planeOf = [&](bool writes) {
    if (copy.mbarrier != nullptr)
      return static_cast<Plane>(static_cast<unsigned>(Plane::FirstSignalled) +
                                (barrierAddress / sizeof *copy.mbarrier % kSignalledPlanes));
    if (!copy.isBulk) return Plane::SmallCopies;
    return writes ? Plane::BulkWrites : Plane::BulkReads;
  };
  for (const bool writes : {false, true}) {
    const Plane plane = planeOf(writes);
    Party user = partyAt(routine_.site, thread());
    user.access.stamp = Stamp(order_.actorOf(thread(), plane), order_.copyTime(thread(), plane),
                              writes && copy.isAtomic ? Strength::System : Strength::Weak, writes);
    for (const auto run : writes ? copy.to : copy.from)
      checkRun(user, abi::Space::Global, addressAt(run.data()), run.size());
  }
  Mbarrier* barrier = copy.mbarrier != nullptr ? findMbarrier(routine_.site, barrierAddress) : nullptr;
  if (barrier == nullptr || !checks_.followsOrder()) return;
  barrier->pending.add(order_.release(thread()));
  barrier->pending.add(order_.closeCopies(thread(), planeOf(true)));
}

void BlockChecker::touchMember(abi::PlaceInFile place, std::uint64_t size, bool writes) {
  const MemoryPtr memory = checks_.followsOrder() ? Memory::mapping(place) : nullptr;
  const std::shared_ptr<Shadow> shadow = memory ? memory->contents().shadow : nullptr;
  if (!shadow) return;
  const std::uint64_t offset = place.offset - memory->facts().pages.offset;
  if (offset + size > memory->extent().size) return;
  const Target target{.origin = memory->extent().address,
                      .shadow = shadow.get(),
                      .memory = memory.get(),
                      .keepsHistory = true};
  const std::uint64_t address = target.origin + offset;
  const abi::SiteFacts facts = routine_.facts;
  Access own = partyAt(routine_.site, thread(), facts.strength, writes).access;
  own.marks |= Access::kThroughAlias;
  own.observes = !writes && facts.acquires != 0;
  if (facts.strength != Strength::Weak)
    writes ? publish(target, facts, address) : observe(target, facts, address);
  recordRun(target, own, address, size);
}

void BlockChecker::fault(unsigned site, int code, std::string_view what, std::uint64_t address) {
  calling() = nullptr;
  const auto* known = std::ranges::find_if(kFaultRules, [&](const FaultRule& row) {
    return row.code == code && what.find(row.mentions) != std::string_view::npos;
  });
  if (known == kFaultRules.end() || site == blamedSite_ || !isChecked(known->rule)) return;
  Finding finding{known->rule, std::string(what), {describe(partyAt(site, thread()), "a fault")}};
  if (const MemoryPtr memory = Memory::near(address);
      memory && memory->facts().kind != abi::MemoryFacts::Kind::Internal)
    finding.sides.push_back(memory->describe(address));
  report(finding);
}

}  // namespace nogpu::check
