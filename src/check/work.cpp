#include "check/work.hpp"

#include "check/block_checker.hpp"
#include "check/transfers.hpp"

namespace nogpu::check {
namespace {

struct Host {
  // Actor 0 is nobody, and lets the ended ones form one run.
  Host() { known.add({0, 1}, kForever); }
  std::mutex mutex;
  Knowledge known;
};

Host& host() {
  static auto* const only = new Host;
  return *only;
}

}  // namespace

Knowledge hostKnowledge() {
  const std::scoped_lock lock(host().mutex);
  return host().known;
}

void tellHost(const Knowledge& knowledge) {
  const std::scoped_lock lock(host().mutex);
  host().known.add(knowledge);
}

Knowledge Work::known() const {
  const std::scoped_lock lock(mutex_);
  return known_;
}

void Work::learn(const Knowledge& knowledge) {
  const std::scoped_lock lock(mutex_);
  known_.add(knowledge);
}

void Work::passOnWithSignal(const Knowledge& knowledge) {
  const std::scoped_lock lock(mutex_);
  if (beforeKernel_) beforeKernel_->add(knowledge);
}

void Work::follow(const abi::OrderPtr& earlier, Edge edge) {
  const std::scoped_lock lock(mutex_);
  earlier_.emplace_back(std::static_pointer_cast<Work>(earlier), edge);
}

void Work::submit() {
  if (BlockChecker* block = BlockChecker::calling()) return learn(block->releaseForLaunch());
  call_ = CallSite::here();
  followHost();
}

void Work::begin() {
  for (const auto& [other, edge] : earlier_) {
    if (edge == Edge::Prerequisite) continue;
    std::unique_lock lock(other->mutex_);
    // A kernel's signal promises nothing about its writes. Other work signals by ending.
    const Knowledge passed =
        edge == Edge::Signal ? other->beforeKernel_.value_or(other->known_) : other->known_;
    lock.unlock();
    learn(passed);
  }
  // Or each piece of a stream would keep the one before it alive.
  std::erase_if(earlier_, [](const auto& entry) { return entry.second != Edge::Prerequisite; });
}

abi::OrderPtr Work::makePart() {
  auto part = std::make_shared<Work>();
  part->known_ = known();
  part->call_ = call_;
  return part;
}

void Work::absorb(const abi::Order& other) { learn(static_cast<const Work&>(other).known()); }

void Work::showToHost() {
  tellHost(known());
  hostHasSeen_ = true;
}

void Work::followHost() { learn(hostKnowledge()); }

const Operation& Work::add(Operation operation, std::uint64_t actors) {
  operation.call = call_;
  const Operation& added = addOperation(std::move(operation), actors);
  const std::scoped_lock lock(mutex_);
  known_.add(added.actors, kForever);
  return added;
}

Party Work::act(Operation::Kind kind) {
  const Operation& operation = add({kind}, 1);
  return {&operation, {Stamp(operation.actors.begin, 0, Strength::Weak, true)}};
}

void Work::copy(std::span<const abi::BoxCopy> copies) {
  const Knowledge before = known();
  const auto kind = copies.size() > 1 ? Operation::Kind::Batch : Operation::Kind::Transfer;
  checkCopies(add({kind}, copies.size()), copies, before, *this);
}

void Work::writeFlag(const std::byte* word, unsigned size) {
  const Knowledge before = known();
  checkFlagWrite(add({Operation::Kind::Transfer}, 1), word, size, before, *this);
}

void Work::readFlag(const std::byte* word) { learn(releasedAt(word)); }

std::shared_ptr<abi::KernelWatch> Work::runKernel(const abi::KernelRun& run) {
  const auto kernel = std::make_shared<KernelChecker>();
  kernel->work = shared_from_this();
  for (const auto& [other, edge] : std::exchange(earlier_, {})) kernel->prerequisites.push_back(other);
  std::unique_lock lock(mutex_);
  beforeKernel_ = kernel->before = known_;
  lock.unlock();
  Operation operation{
      .kind = Operation::Kind::Kernel, .overlaps = !kernel->prerequisites.empty(), .run = run};
  std::uint64_t actors = 0;
  if (__builtin_mul_overflow(run.grid.count() / run.cluster.count(), operation.actorsPerCluster(), &actors))
    actors = Stamp::kActorLimit;
  kernel->operation = &add(std::move(operation), actors);
  return kernel;
}

std::shared_ptr<abi::LibraryWatch> Work::runLibrary(std::string_view name) {
  const Knowledge before = known();
  return watchLibrary(add({.kind = Operation::Kind::Library, .library = std::string(name)}, 1), before);
}

}  // namespace nogpu::check
