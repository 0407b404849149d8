#include <fmt/core.h>

#include <cstring>

#include "abi/address_layout.hpp"
#include "check/block_checker.hpp"
#include "check/findings.hpp"

namespace nogpu::check {

using abi::SiteRole;
using abi::Space;

namespace {

constexpr std::uint64_t kLargestAccessBytes = 32;
constexpr std::size_t kMostGlobalTargets = 32;

// Thrust's set operations, for one, steer by what lies past their keys in shared memory, and then ignore it.
// The user's data reaches such a kernel through global memory.
bool isFromCccl(std::string_view kernel) {
  return kernel.starts_with("void cub::") || kernel.starts_with("void thrust::");
}

bool isAtomic(Stamp stamp) { return stamp.isStrong() && stamp.strength() != Strength::Volatile; }

std::uint16_t shortSite(unsigned site) { return std::min(site, Access::kNoSite); }

}  // namespace

Party BlockChecker::partyAt(unsigned site, unsigned thread, Strength strength, bool writes) const {
  return {&operation_,
          {Stamp(order_.actorOf(thread), order_.now(thread), strength, writes), shortSite(site)}};
}

IsOrdered BlockChecker::orderedForThread() const {
  return [this](Stamp stamp) { return order_.isOrdered(thread(), stamp); };
}

bool BlockChecker::isFirst(Rule rule, unsigned site) {
  return isChecked(rule) && kernel_.repeats.isFirst(rule, site);
}

std::uint64_t BlockChecker::genericOf(Space space, std::uint64_t address) const {
  if (space == Space::Global) return address;
  return (space == Space::Shared ? context_.sharedWindow : context_.localWindow) +
         static_cast<std::int32_t>(address);
}

bool BlockChecker::isShared(std::uint64_t address) const {
  const std::uint64_t first = context_.clusterWindow - abi::kBlockMemorySlackBytes;
  return address - first < cluster_->shared.size() * abi::kSharedWindowBytes;
}

std::vector<abi::NamedRange> BlockChecker::sharedVariables() const {
  if (facts_.isTile) return {{0, context_.sharedBytes, "shared memory"}};
  std::vector<abi::NamedRange> all;
  all.reserve(facts_.sharedVariables.size() + 2);
  for (const abi::NamedRange& variable : facts_.sharedVariables)
    all.push_back({variable.address, variable.size, "shared variable " + variable.name});
  all.push_back({facts_.dynamicSharedAddress, context_.dynamicSharedBytes, "dynamic shared memory"});
  if (facts_.reservedSharedBytes != 0)
    all.push_back({0, facts_.reservedSharedBytes, "reserved shared memory"});
  return all;
}

Side BlockChecker::describeAddress(std::uint64_t address) const {
  if (!isShared(address)) {
    const MemoryPtr memory = Memory::near(address);
    return memory ? memory->describe(address) : Side{fmt::format("address {:#x}", address)};
  }
  const std::uint64_t rank =
      (address - context_.clusterWindow + abi::kBlockMemorySlackBytes) / abi::kSharedWindowBytes;
  const std::uint64_t window = context_.clusterWindow + (rank * abi::kSharedWindowBytes);
  const abi::NamedRange& variable = nearestOf(sharedVariables_, std::max(address, window) - window);
  return {fmt::format("{} the {}-byte {}{}", relationTo({window + variable.address, variable.size}, address),
                      variable.size, variable.name,
                      cluster_->shared.size() > 1 ? fmt::format(" of the block of rank {}", rank) : ""),
          "", variable.name.substr(variable.name.rfind(' ') + 1)};
}

void BlockChecker::outOfBounds(const Party& user, std::uint64_t size, Side side) {
  report({Rule::OutOfBounds,
          fmt::format("an access of {} {} is out of bounds", size, size == 1 ? "byte" : "bytes"),
          {describe(user), std::move(side)}});
}

void BlockChecker::forgetTargets() {
  generation_ = Memory::generation();
  for (Target& target : targets_) target.extent = {};
  globalTargets_.clear();
  ranges.fill(checks_.has(CheckKind::Memory) ? Range{} : Range{0, ~std::uint64_t{0}});
}

bool BlockChecker::locateShared(const Party& user, Space space, std::uint64_t address, std::uint64_t size,
                                Target& target) {
  const std::uint64_t rank = space == Space::Shared
                                 ? context_.clusterRank
                                 : (address - context_.clusterWindow) / abi::kSharedWindowBytes;
  const std::uint64_t window = context_.clusterWindow + (rank * abi::kSharedWindowBytes);
  const abi::NamedRange& variable = nearestOf(sharedVariables_, address - window);
  const Extent extent{window + variable.address, variable.size};
  if (rank >= cluster_->shared.size() || !extent.holds(address, size)) {
    if (isFirst(Rule::OutOfBounds, user.access.site))
      outOfBounds(user, size,
                  isShared(address) ? describeAddress(address) : Side{"outside the block's shared memory"});
    return false;
  }
  SharedShadow& shared = *cluster_->shared[rank];
  const bool isOwnUse = facts_.isTile;
  target = {.extent = extent,
            .origin = window,
            .bytes = context_.shared + static_cast<std::int64_t>(window - context_.sharedWindow),
            .written = checks_.has(CheckKind::Init) && !isOwnUse && !isFromCccl(facts_.name) ? &shared.written
                                                                                             : nullptr,
            .shared = &shared,
            .keepsHistory = checks_.has(CheckKind::Race) && !isOwnUse,
            .isRemote = rank != context_.clusterRank};
  return true;
}

bool BlockChecker::locateLocal(const Party& user, std::uint64_t address, std::uint64_t size, Target& target) {
  target = {{context_.localWindow, context_.localBytes}};
  if (facts_.isTile || !checks_.has(CheckKind::Memory)) return true;
  std::vector<abi::NamedRange> variables;
  if (!locals_.empty()) {
    for (const Extent variable : locals_[thread()]) {
      target.extent = variable;
      if (variable.holds(address, size)) return true;
    }
    for (const Extent variable : locals_[thread()]) variables.push_back({variable.address, variable.size});
  }
  if (!isFirst(Rule::OutOfBounds, user.access.site)) return false;
  Side side{"outside the thread's local memory"};
  if (!variables.empty()) {
    const abi::NamedRange& nearest = nearestOf(variables, address);
    side.text = fmt::format("{} a function's {} bytes of local memory",
                            relationTo({nearest.address, nearest.size}, address), nearest.size);
  }
  outOfBounds(user, size, side);
  return false;
}

bool BlockChecker::locateGlobal(const Party& user, std::uint64_t address, std::uint64_t size,
                                Target& target) {
  for (const auto& [known, owners] : globalTargets_) {
    if (!known.extent.holds(address, size)) continue;
    target = known;
    return true;
  }
  const MemoryPtr memory = Memory::near(address);
  const Extent extent = memory ? memory->usableAt(address) : Extent{};
  std::byte* place = context_.calls->translateHost(&context_, address, 1);
  const bool faults = place == context_.unmapped;
  if (!extent.holds(address, size)) {
    // Without a neighbour, the fault has more to say.
    if ((memory || !faults) && isFirst(Rule::OutOfBounds, user.access.site))
      outOfBounds(user, size, describeAddress(address));
    if (memory) blamedSite_ = user.access.site;
    return false;
  }
  const Memory::Contents contents = memory->use(user, address, orderedForThread(), kernel_.repeats);
  if (!contents.isSound) blamedSite_ = user.access.site;
  if (faults || (!contents.isSound && !contents.shadow)) return false;
  const abi::MemoryFacts& facts = memory->facts();
  const bool mayBeReadOnly = facts.kind == abi::MemoryFacts::Kind::Mapped || facts.beginsInStream;
  target = {.extent = extent,
            .origin = facts.address,
            .bytes = place - (address - facts.address),
            .written = contents.knowsWritten ? &contents.shadow->written() : nullptr,
            .shadow = contents.shadow.get(),
            .memory = memory.get(),
            .keepsHistory = contents.keepsHistory,
            .mayBeReadOnly = mayBeReadOnly};
  if (globalTargets_.size() == kMostGlobalTargets) forgetTargets();
  globalTargets_.push_back({target, {memory, contents.shadow}});
  return true;
}

const BlockChecker::Target* BlockChecker::locate(const Party& user, Space space, std::uint64_t address,
                                                 std::uint64_t size) {
  if (generation_ != Memory::generation()) forgetTargets();
  Target& cached = targets_[user.access.site % kRanges];
  if (cached.extent.holds(address, size)) return &cached;
  const std::uint64_t slack = abi::kBlockMemorySlackBytes;
  Target target;
  if (space == Space::Shared || isShared(address)) {
    if (locateShared(user, space, address, size, target)) return &(cached = target);
    blamedSite_ = user.access.site;
    return nullptr;
  }
  if (space == Space::Global &&
      address - context_.paramWindow < alignUp(facts_.parameterBytes + 1, slack / 2)) {
    const Extent parameters{context_.paramWindow, facts_.parameterBytes};
    if (parameters.holds(address, size)) return &(cached = {parameters});
    if (isFirst(Rule::OutOfBounds, user.access.site))
      outOfBounds(user, size,
                  {fmt::format("{} the kernel's {} bytes of parameters", relationTo(parameters, address),
                               parameters.size)});
    return nullptr;
  }
  if (space == Space::Local || address - (context_.localWindow - slack) < context_.localBytes + (2 * slack)) {
    // Each thread has its own, so it is not kept.
    if (locateLocal(user, address, size, ownLocal_)) return &ownLocal_;
    blamedSite_ = user.access.site;
    return nullptr;
  }
  return locateGlobal(user, address, size, target) ? &(cached = target) : nullptr;
}

void BlockChecker::noteKnownWrite(KnownWrite write) {
  auto& writes = knownWritesNear(write.address);
  if (writes.empty() || writes.back() != write) writes.push_back(write);
  hasKnownWrites_ = true;
}

// An atomic is recorded before it happens. So one that was recorded after it may still have come first.
void BlockChecker::noteWritesBeforeAtomic(const Target& target, Stamp own, std::uint64_t address,
                                          std::uint64_t size) {
  if (!target.keepsHistory) return;
  const std::uint64_t offset = address - target.origin;
  const auto note = [&](const History& history, std::uint64_t word) {
    history.visitWrites(bytesWithin(word, offset, offset + size), [&](Stamp other) {
      if (isAtomic(other) && other.actor() != own.actor())
        noteKnownWrite({target.origin + std::max(word, offset), own, other});
    });
  };
  if (target.shared == nullptr) return target.shadow->visitFew<true>(offset, size, note);
  for (std::uint64_t word = offset / kWordBytes; word * kWordBytes < offset + size; ++word)
    note(target.shared->histories.as<History>()[word], word * kWordBytes);
}

bool BlockChecker::knowsWrite(Stamp original, std::uint64_t address) {
  constexpr std::ptrdiff_t kMostSearched = 4096;
  const auto& stores = knownWritesNear(address);
  return std::any_of(stores.rbegin(), stores.rbegin() + std::min(std::ssize(stores), kMostSearched),
                     [&](const KnownWrite& store) {
                       return store.address == address && store.original == original &&
                              order_.isOrdered(thread(), store.own);
                     });
}

void BlockChecker::noteConflict(const Target& target, const Conflict& conflict, std::uint64_t address) {
  const Stamp earlier = conflict.earlier.stamp;
  const Stamp later = conflict.later.access.stamp;
  if (conflict.isOrdered) {
    const Time fenced = order_.knownTime(thread(), earlier.actor() + Knowledge::kBehindAliasFence);
    if (earlier.time() < fenced || order_.knownTime(thread(), earlier.actor()) == kForever) return;
  } else if (earlier.actor() == later.actor() && earlier.writes() && later.writes()) {
    return;  // a thread's copies to one place, as when it clamps its indexes
  }
  if (!conflict.isOrdered && !earlier.writes() && order_.hasSeenReadEnd(thread(), earlier)) return;
  if ((!later.writes() || isAtomic(earlier)) && knowsWrite(earlier, address)) return;
  // Libraries send the values that they do not want to one spare place.
  if (target.shared != nullptr && earlier.writes() && later.writes() && !earlier.isStrong() &&
      !later.isStrong() && order_.holds(earlier.actor()) && order_.holds(later.actor()) &&
      !conflict.isAtMbarrier) {
    target.shared->disputed.try_emplace(address, conflict);
    return;
  }
  Conflict whole = conflict;
  whole.lacksOnlyAcquire = order_.hasObserved(thread(), earlier);
  judge(whole, kernel_.repeats, [&] {
    return target.memory != nullptr ? target.memory->describe(address) : describeAddress(address);
  });
}

void BlockChecker::judgeDisputed(const Target& target, std::uint64_t address, std::uint64_t size) {
  const auto& disputed = target.shared->disputed;
  for (auto each = disputed.lower_bound(address); each != disputed.end() && each->first < address + size;
       ++each)
    judge(each->second, kernel_.repeats, [&] { return describeAddress(each->first); });
}

// `value` is that of a plain store. One that repeats a racing store's value changes nothing, and is left out.
[[gnu::always_inline]] inline void BlockChecker::record(const Target& target, const Access& access,
                                                        std::uint64_t address, std::uint64_t size,
                                                        const std::byte* value, bool isAtMbarrier) {
  const std::uint64_t offset = address - target.origin;
  const unsigned own = thread();
  const Stamp stamp = access.stamp;
  bool isContested = false;
  const auto add = [&](History& history, std::uint64_t word,
                       const auto& isOrdered) __attribute__((always_inline)) {
    Access part = access;
    if (((offset | size) % kWordBytes) != 0)
      part.marks = (access.marks & Access::kThroughAlias) | bytesWithin(word, offset, offset + size);
    const std::uint64_t first = std::max(word, offset);
    const std::uint64_t count = std::min<std::uint64_t>(size, kWordBytes);
    Stamp original;
    const auto races = [&](Stamp other) {
      original = other;
      return operation_.actors.holds(other.actor()) && !isOrdered(other) &&
             (!facts_.copiesAsynchronously || operation_.locate(other.actor()).plane == Plane::Thread);
    };
    if (value != nullptr && history.holdsWrite(part.marks, races) &&
        std::equal(target.bytes + first, target.bytes + first + count, value + (first - offset))) {
      isContested = true;
      noteKnownWrite({target.origin + first, stamp, original});
      return;
    }
    history.add(part, isOrdered, [&](const Access& earlier, bool ordered) {
      const Stamp other = earlier.stamp;
      const bool inKernel = operation_.actors.holds(other.actor());
      const Strength least = std::min(other.strength(), stamp.strength());
      if (least != Strength::Weak && least != Strength::Volatile &&
          (order_.holds(other.actor()) || (inKernel && least >= Strength::Gpu)))
        return;
      isContested = true;
      noteConflict(target, {{&operation_, part}, earlier, ordered, false, isAtMbarrier},
                   target.origin + first);
    });
    // Another worker may compare its value before this thread's store has happened.
    if (value != nullptr && !stamp.isStrong() && target.shared == nullptr && !target.mayBeReadOnly)
      size < kWordBytes ? std::memcpy(target.bytes + first, value, count)
                        : std::memcpy(target.bytes + first, value + (first - offset), kWordBytes);
  };
  if (target.shared != nullptr) {
    const Actors cluster = cluster_->actors;
    const auto isOrdered = [&](Stamp other) {
      return !cluster.holds(other.actor()) || order_.isOrdered(own, other);
    };
    auto* histories = target.shared->histories.as<History>();
    for (std::uint64_t word = offset / kWordBytes; word * kWordBytes < offset + size; ++word)
      add(histories[word], word * kWordBytes, isOrdered);
    auto& disputed = target.shared->disputed;
    if (disputed.empty()) return;
    if (value == nullptr) judgeDisputed(target, address, size);
    if (!isContested) disputed.erase(disputed.lower_bound(address), disputed.lower_bound(address + size));
    return;
  }
  const auto isOrdered = [&](Stamp other) { return order_.isOrdered(own, other); };
  target.shadow->visitFew(offset, size,
                          [&](History& history, std::uint64_t word) { add(history, word, isOrdered); });
}

void BlockChecker::visitRemote(const Target& target, const Party& user, std::uint64_t address) {
  if (!target.keepsHistory) return;
  target.shared->visitors[user.actor()] = user.access;
  if (target.shared->ownerHasExited)
    reportEarlyExit(user, (address - context_.clusterWindow) / abi::kSharedWindowBytes);
}

void BlockChecker::reportEarlyExit(const Party& visitor, unsigned rank) {
  if (!isFirst(Rule::DataRace, visitor.access.site)) return;
  report({Rule::DataRace,
          "a block may exit while another still uses its shared memory",
          {describe(visitor), {fmt::format("no cluster barrier holds back the block of rank {}", rank)}}});
}

std::uint32_t BlockChecker::onAccess(abi::WatchHooks* hooks, std::uint64_t watched, std::uint64_t address) {
  return static_cast<BlockChecker*>(hooks)->checkAccess(std::bit_cast<abi::WatchedAccess>(watched), address);
}

[[gnu::always_inline]] inline std::uint32_t BlockChecker::checkAccess(abi::WatchedAccess watched,
                                                                      std::uint64_t given) {
  const abi::SiteFacts facts = watched.facts;
  const unsigned size = watched.size();
  if ((given & (size - 1)) != 0) [[unlikely]]
    return 0;  // it will fault
  const std::uint64_t address = genericOf(facts.space, given);
  const bool startsOrEnds =
      facts.role == SiteRole::MbarrierInit || facts.role == SiteRole::MbarrierInvalidate;
  const Strength strength = startsOrEnds ? Strength::Weak : facts.strength;
  Party user = partyAt(watched.site, thread(), strength, facts.writes != 0);
  const Target* target = &targets_[user.access.site % kRanges];
  if (!target->extent.holds(address, size) || generation_ != Memory::generation()) [[unlikely]] {
    target = locate(user, facts.space, address, size);
    if (target == nullptr) {
      lastStore_ = {};
      return 0;
    }
  }
  if (checksOnlyBounds_) [[unlikely]]
    allowRange(watched, target->extent, address - given);
  if (facts.role != SiteRole::Data) [[unlikely]] {
    useMbarrier(watched, address);
  } else if (target->shared != nullptr) {
    if (target->isRemote) [[unlikely]]
      visitRemote(*target, user, address);
    if (facts.writes != 0 && !cluster_->mbarriers.empty()) [[unlikely]]
      cluster_->mbarriers.erase(cluster_->mbarriers.lower_bound(address & ~std::uint64_t{7}),
                                cluster_->mbarriers.lower_bound(address + size));
  }
  if (strength != Strength::Weak && facts.role == SiteRole::Data && checks_.followsOrder()) {
    facts.writes != 0 ? publish(*target, facts, address) : observe(*target, facts, address);
  }
  const bool stores = watched.stores != 0 && facts.role == SiteRole::Data;
  if (target->keepsHistory) {
    user.access.observes = facts.observes != 0;
    record(*target, user.access, address, size,
           stores && (strength == Strength::Weak || strength == Strength::Volatile) ? stored.data() : nullptr,
           facts.role != SiteRole::Data);
  }
  if (stores) lastStore_ = {address, watched.elementBytes, target->memory != nullptr};
  if (target->written == nullptr) return 0;
  const std::uint64_t offset = address - target->origin;
  std::uint32_t token = 0;
  if (facts.reads != 0 && facts.role == SiteRole::Data) {
    const std::uint64_t written = target->written->among(offset, size);
    if (written != WrittenBytes::all(size)) [[unlikely]]
      token = noteUnwritten(watched, address, written);
    if (written != 0) recentLoads_[loadCount_++ % recentLoads_.size()] = {address, watched.site};
  }
  if (facts.writes != 0) target->written->markFew(offset, WrittenBytes::all(size));
  return token;
}

// Sites that share a range may differ in size and in space.
void BlockChecker::allowRange(abi::WatchedAccess watched, Extent extent, std::uint64_t window) {
  const bool isOwn = facts_.sites.size() <= kRanges;
  const std::uint64_t size = isOwn ? watched.size() : kLargestAccessBytes;
  if (checks_.has(CheckKind::Memory) && extent.size >= size && (isOwn || watched.facts.space != Space::Local))
    ranges[watched.site % kRanges] = {extent.address - window, extent.size - size + 1};
}

// Values cannot be followed here, so a read is reported only if nothing wrote any of it.
void BlockChecker::checkRun(const Party& user, Space space, std::uint64_t address, std::uint64_t size) {
  const Target* target = size != 0 ? locate(user, space, address, size) : nullptr;
  if (target == nullptr) return;
  if (target->keepsHistory) recordRun(*target, user.access, address, size);
  if (target->written == nullptr) return;
  if (user.access.stamp.writes()) {
    target->written->mark(address - target->origin, size);
  } else if (target->shared == nullptr && !target->written->any(address - target->origin, size)) {
    reportUnwritten(user, address);
  }
}

void BlockChecker::recordRun(const Target& target, const Access& access, std::uint64_t address,
                             std::uint64_t size) {
  for (const std::uint64_t end = address + size; address < end;) {
    const std::uint64_t part =
        std::min(end - address, Shadow::kPageBytes - ((address - target.origin) % Shadow::kPageBytes));
    record(target, access, address, part, nullptr, false);
    address += part;
  }
}

void BlockChecker::touch(unsigned site, Space space, bool writes, std::uint64_t address, std::uint64_t size) {
  checkRun(partyAt(site, thread(), Strength::Weak, writes), space, genericOf(space, address), size);
}

}  // namespace nogpu::check
