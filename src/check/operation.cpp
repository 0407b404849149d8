#include "check/operation.hpp"

#include <unistd.h>

#include <deque>
#include <mutex>

#include "support/log.hpp"

namespace nogpu::check {
namespace {

struct Operations {
  std::mutex mutex;
  std::deque<Operation> all;
  Actor next = 1;
};

Operations& operations() {
  static auto* const table = new Operations;
  return *table;
}

std::string deedOf(const Party& party) {
  const Stamp stamp = party.access.stamp;
  if (party.operation->kind == Operation::Kind::Free) return "the free";
  static constexpr std::array kKinds{"a",
                                     "a block-scope atomic",
                                     "a cluster-scope atomic",
                                     "a device-scope atomic",
                                     "a system-scope atomic",
                                     "a volatile",
                                     "a"};
  const bool isCopy = party.isKernel() && party.position().plane != Plane::Thread;
  return fmt::format(
      "{} {}{}", isCopy ? "an asynchronous copy's" : kKinds[static_cast<unsigned>(stamp.strength())],
      stamp.writes() ? "write" : "read",
      (party.access.marks & Access::kThroughAlias) != 0 ? " through a multicast address or endpoint" : "");
}

Side describeThread(const Party& party, std::string_view deed) {
  const abi::KernelRun& run = party.operation->run;
  const Operation::Position position = party.position();
  const Dim3 clusters{run.grid.x / run.cluster.x, run.grid.y / run.cluster.y, run.grid.z / run.cluster.z};
  const Dim3 cluster = clusters.locate(position.cluster);
  const Dim3 within = run.cluster.locate(position.rank);
  const Dim3 thread = run.block.locate(position.thread);
  std::string text = fmt::format(
      "{} by kernel {}, block ({},{},{})", deed, run.kernel->name, (cluster.x * run.cluster.x) + within.x,
      (cluster.y * run.cluster.y) + within.y, (cluster.z * run.cluster.z) + within.z);
  if (!run.kernel->isTile) text += fmt::format(", thread ({},{},{})", thread.x, thread.y, thread.z);
  const std::vector<std::string>& sites = run.kernel->sites;
  const unsigned site = party.access.site;
  return {text, site != Access::kNoSite && site < sites.size() ? sites[site] : "", run.kernel->name};
}

}  // namespace

Operation::Position Operation::locate(Actor actor) const {
  const std::uint64_t index = actor - actors.begin;
  const std::uint64_t thread = index % threadsPerCluster();
  return {index / actorsPerCluster(), static_cast<Plane>(index % actorsPerCluster() / threadsPerCluster()),
          static_cast<unsigned>(thread / run.block.count()),
          static_cast<unsigned>(thread % run.block.count())};
}

const Operation& addOperation(Operation operation, std::uint64_t actors) {
  Operations& table = operations();
  const std::scoped_lock lock(table.mutex);
  if (actors >= Stamp::kActorLimit - table.next) {
    log("check: cannot go on, because a process can have only {} threads checked", Stamp::kActorLimit);
    _exit(1);
  }
  operation.actors = {table.next, table.next + actors};
  table.next += actors;
  return table.all.emplace_back(std::move(operation));
}

const Operation& operationOf(Actor actor) {
  Operations& table = operations();
  const std::scoped_lock lock(table.mutex);
  return *std::ranges::upper_bound(table.all, actor, {},
                                   [](const Operation& each) { return each.actors.end; });
}

Side describeCall(const CallSite& call, std::string_view deed) {
  const std::string function = call.function();
  return {function.empty() ? std::string(deed) : fmt::format("{} by {}", deed, function), call.place(),
          function};
}

Side describe(const Party& party, std::string_view deed) {
  const Operation& operation = *party.operation;
  std::string text = deed.empty() ? deedOf(party) : std::string(deed);
  if (party.isKernel()) return describeThread(party, text);
  if (operation.kind == Operation::Kind::Library)
    return {fmt::format("{} by {}", text, operation.library), operation.call.place(), operation.library};
  if (operation.kind == Operation::Kind::Batch)
    text += fmt::format(" in copy {} of a batch", party.actor() - operation.actors.begin);
  return describeCall(operation.call, text);
}

Side describeLaunch(const Operation& kernel) {
  const std::string& name = kernel.run.kernel->name;
  const bool isNode = kernel.call.function().find("Graph") != std::string::npos;
  return {fmt::format("{} was launched{}", name, isNode ? " in a graph" : ""), kernel.call.place(), name};
}

}  // namespace nogpu::check
