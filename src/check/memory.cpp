#include "check/memory.hpp"

#include <fmt/core.h>

#include <shared_mutex>

#include "check/findings.hpp"
#include "check/work.hpp"

namespace nogpu::check {
namespace {

using Kind = abi::MemoryFacts::Kind;
using ByAddress = std::map<std::uint64_t, MemoryPtr>;

constexpr std::uint64_t kNearBytes = 1 << 30;
constexpr std::uint64_t kNearHostBytes = 4096;  // registered memory lies among the program's own

std::uint64_t distance(Extent extent, std::uint64_t address) {
  if (address < extent.address) return extent.address - address;
  return address < extent.end() ? 0 : address - extent.end() + 1;
}

MemoryPtr nearestIn(const ByAddress& all, std::uint64_t address, std::uint64_t within) {
  MemoryPtr best;
  const auto consider = [&](const MemoryPtr& memory) {
    const std::uint64_t away = distance(memory->extent(), address);
    if (away > within || (away != 0 && memory->facts().kind == Kind::Internal)) return;
    if (away > kNearHostBytes && memory->facts().kind == Kind::HostVisible) return;
    within = away;
    best = memory;
  };
  const auto after = all.upper_bound(address);
  if (after != all.end()) consider(after->second);
  if (after != all.begin()) consider(std::prev(after)->second);
  return best;
}

}  // namespace

const abi::NamedRange& nearestOf(std::span<const abi::NamedRange> ranges, std::uint64_t address) {
  return *std::ranges::min_element(ranges, {}, [&](const abi::NamedRange& range) {
    return distance({range.address, range.size}, address);
  });
}

std::string relationTo(Extent extent, std::uint64_t address) {
  if (address < extent.address) return fmt::format("{} bytes before the start of", extent.address - address);
  if (address == extent.end()) return "just past the end of";
  if (address > extent.end()) return fmt::format("{} bytes past the end of", address - extent.end());
  return fmt::format("byte {} of", address - extent.address);
}

struct Memory::Table {
  std::shared_mutex mutex;
  ByAddress whole;
  ByAddress pieces;  // of device heaps
  std::map<abi::PlaceInFile, std::weak_ptr<Memory>> byPages;
  std::atomic<bool> forgivesLeaks = false;

  MemoryPtr find(std::uint64_t address, std::uint64_t within) {
    const std::shared_lock lock(mutex);
    const MemoryPtr found = nearestIn(whole, address, within);
    return found && found->isHeap_ ? nearestIn(pieces, address, within) : found;
  }
};

Memory::Table& Memory::table() {
  static auto* const all = new Table;
  return *all;
}

Memory::Memory(const abi::MemoryFacts& facts, std::optional<Party> maker)
    : facts_(facts),
      maker_(maker),
      origin_(maker || facts.kind == Kind::Internal ? CallSite() : CallSite::here()),
      stage_(facts.beginsInStream ? Stage::Awaited : Stage::Live),
      knowsWritten_(facts.kind == Kind::Device && machine::checks().has(CheckKind::Init)) {}

MemoryPtr Memory::create(const abi::MemoryFacts& facts, std::optional<Party> maker) {
  const MemoryPtr memory(new Memory(facts, maker));
  if (const MemoryPtr heap = maker ? at(facts.address) : nullptr; heap && !heap->isPiece())
    heap->isHeap_ = true;
  if (facts.pages.inode != 0) {
    const MemoryPtr other = mapping(facts.pages);
    if (other && other->facts_.pages == facts.pages && other->facts_.size >= facts.size)
      memory->shadow_ = other->contents().shadow;
    const std::scoped_lock lock(table().mutex);
    if (memory->shadow_ == nullptr) table().byPages[facts.pages] = memory;
  }
  memory->enter(!facts.beginsInStream);
  return memory;
}

// A pool can hand out an address while a stream has yet to reach its last use.
void Memory::enter(bool replacesLive) {
  const std::scoped_lock lock(table().mutex);
  ByAddress& all = isPiece() ? table().pieces : table().whole;
  auto first = all.upper_bound(facts_.address);
  if (first != all.begin() && std::prev(first)->second->extent().end() > facts_.address) --first;
  const auto last = all.lower_bound(extent().end());
  if (!replacesLive && !std::all_of(first, last, [](const auto& entry) { return entry.second->isFreed(); }))
    return;
  all.erase(first, last);
  all[facts_.address] = shared_from_this();
  if (facts_.kind != Kind::Internal && !isPiece()) ++generationCount;
}

MemoryPtr Memory::at(std::uint64_t address) { return table().find(address, 0); }
MemoryPtr Memory::near(std::uint64_t address) { return table().find(address, kNearBytes); }

MemoryPtr Memory::mapping(abi::PlaceInFile place) {
  const std::shared_lock lock(table().mutex);
  const auto after = table().byPages.upper_bound(place);
  const MemoryPtr memory = after != table().byPages.begin() ? std::prev(after)->second.lock() : nullptr;
  return memory && memory->facts_.pages.inode == place.inode && !memory->isFreed() ? memory : nullptr;
}

void Memory::reportLeak() const {
  std::unique_lock lock(mutex_);
  const bool leaks = facts_.mustBeFreed && stage_ == Stage::Live && !endIsExpected_;
  lock.unlock();
  if (!leaks || table().forgivesLeaks || !isChecked(Rule::Leak)) return;
  const std::string what = fmt::format("the {}-byte allocation", facts_.size);
  report({Rule::Leak,
          "memory is never freed",
          {maker_ ? check::describe(*maker_, what) : describeCall(origin_, what)}});
}

void Memory::reportLeaks() {
  const std::shared_lock lock(table().mutex);
  for (const ByAddress* all : {&table().whole, &table().pieces}) {
    for (const auto& [address, memory] : *all) memory->reportLeak();
  }
}

void Memory::forgiveLeaks() { table().forgivesLeaks = true; }

void Memory::beginIn(abi::Order& order) {
  const Party maker = Work::of(order).act(Operation::Kind::Allocation);
  {
    const std::scoped_lock lock(mutex_);
    stage_ = Stage::Live;
    born_ = maker.access.stamp;
    freer_.reset();
    endIsExpected_ = false;
    shadow_.reset();
  }
  enter(true);
}

void Memory::expectEnd() {
  const std::scoped_lock lock(mutex_);
  endIsExpected_ = true;
}

void Memory::endIn(abi::Order& order) {
  Work& work = Work::of(order);
  endBy(work.act(Operation::Kind::Free), orderedBy(work.known()));
}

void Memory::end() {
  if (facts_.kind == Kind::Internal) {
    const std::scoped_lock lock(table().mutex);
    table().whole.erase(facts_.address);
    if (!isHeap_) return;
    const auto first = table().pieces.lower_bound(facts_.address);
    const auto last = table().pieces.lower_bound(extent().end());
    std::for_each(first, last, [](const auto& entry) { entry.second->reportLeak(); });
    table().pieces.erase(first, last);
    return;
  }
  if (const std::scoped_lock lock(mutex_); endIsExpected_ || stage_ == Stage::Freed) return;
  Work host;
  host.submit();
  endIn(host);
  host.showToHost();
}

void Memory::abandon() { reportLeak(); }

void Memory::endBy(const Party& freer, const IsOrdered& isOrdered) {
  std::unique_lock lock(mutex_);
  stage_ = Stage::Freed;
  freer_ = freer;
  const std::shared_ptr<Shadow> shadow = std::exchange(shadow_, nullptr);
  lock.unlock();
  ++generationCount;
  // Mapped pages live on, and a module's variables end only when their kernels have.
  if (!shadow || !facts_.mustBeFreed || !machine::checks().followsOrder()) return;
  Repeats repeats;
  shadow->drain([&](History& history, std::uint64_t offset) {
    history.add(freer.access, isOrdered, [&](const Access& earlier, bool ordered) {
      if (!ordered) judge({freer, earlier}, repeats, [&] { return describe(facts_.address + offset); });
    });
  });
}

void Memory::assumeWritten() {
  const std::scoped_lock lock(mutex_);
  knowsWritten_ = false;
}

void Memory::holdVariables(std::vector<abi::NamedRange> variables) {
  const std::scoped_lock lock(mutex_);
  variables_ = std::move(variables);
  knowsWritten_ = false;
}

bool Memory::isFreed() const {
  const std::scoped_lock lock(mutex_);
  return stage_ == Stage::Freed;
}

Extent Memory::usableAt(std::uint64_t address) const {
  const std::scoped_lock lock(mutex_);
  if (variables_.empty()) return extent();
  const abi::NamedRange& variable = nearestOf(variables_, address);
  return {variable.address, variable.size};
}

Side Memory::describe(std::uint64_t address) const {
  if (const std::scoped_lock lock(mutex_); !variables_.empty()) {
    const abi::NamedRange& variable = nearestOf(variables_, address);
    return {fmt::format("{} the {}-byte variable {}", relationTo({variable.address, variable.size}, address),
                        variable.size, variable.name),
            "", variable.name};
  }
  const std::string what =
      fmt::format("{} the {}-byte allocation", relationTo(extent(), address), facts_.size);
  return maker_ ? check::describe(*maker_, what) : describeCall(origin_, what);
}

std::optional<Side> Memory::describeFree() const {
  std::unique_lock lock(mutex_);
  const std::optional<Party> freer = freer_;
  const bool isExpected = endIsExpected_;
  lock.unlock();
  if (freer) return check::describe(*freer, "the free");
  return isExpected ? std::optional(Side{"its free is queued in a stream"}) : std::nullopt;
}

Memory::Contents Memory::contents() {
  const std::scoped_lock lock(mutex_);
  const bool isNeeded = stage_ == Stage::Live && (knowsWritten_ || machine::checks().followsOrder());
  if (isNeeded && !shadow_) shadow_ = std::make_shared<Shadow>(facts_.size);
  if (!shadow_) return {};
  // Launches that have no order take turns at nogpu's own memory.
  return {shadow_, knowsWritten_, facts_.kind != Kind::Internal && machine::checks().followsOrder()};
}

Memory::Contents Memory::use(const Party& user, std::uint64_t address, const IsOrdered& isOrdered,
                             Repeats& repeats) {
  Contents found = contents();
  std::unique_lock lock(mutex_);
  const bool isAwaited = stage_ == Stage::Awaited;
  const bool isEarly =
      isAwaited || (stage_ == Stage::Live && born_ && isChecked(Rule::Unordered) && !isOrdered(*born_));
  const std::optional<Party> freer = freer_;
  lock.unlock();

  const auto complain = [&](Rule rule, const char* what) {
    if (!isChecked(rule) || !repeats.isFirst(rule, user.access.site, this)) return;
    Finding finding{rule, what, {check::describe(user), describe(address)}};
    if (freer) finding.sides.push_back(check::describe(*freer, "the free"));
    report(finding);
  };
  if (isEarly) {
    complain(isChecked(Rule::Unordered) ? Rule::Unordered : Rule::NoAccess,
             "nothing orders this use after the memory's allocation in a stream or graph");
  } else if (freer && !freer->isKernel() && isChecked(Rule::Unordered) && !isOrdered(freer->access.stamp)) {
    judge({user, freer->access}, repeats, [&] { return describe(address); });
  } else if (freer) {
    complain(Rule::UseAfterFree, "memory is used after its free");
  }
  found.isSound = !isEarly && !freer;
  return found;
}

}  // namespace nogpu::check
