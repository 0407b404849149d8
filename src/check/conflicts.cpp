#include "check/conflicts.hpp"

#include <optional>

#include "check/findings.hpp"

namespace nogpu::check {
namespace {

struct Verdict {
  Rule rule;
  std::string_view what;
};

// The narrowest scope that holds both.
Strength scopeAround(const Party& a, const Party& b) {
  if (!a.isKernel() || !b.isKernel() || a.operation->run.window != b.operation->run.window)
    return Strength::System;
  if (a.operation != b.operation || a.position().cluster != b.position().cluster) return Strength::Gpu;
  return a.position().rank == b.position().rank ? Strength::Block : Strength::Cluster;
}

std::optional<Verdict> judgeStrong(const Party& a, const Party& b) {
  const Strength scope = scopeAround(a, b);
  const Strength first = a.access.stamp.strength();
  const Strength second = b.access.stamp.strength();
  if (first == Strength::Volatile && second == Strength::Volatile && scope == Strength::Block &&
      a.position().thread / abi::kWarpSize == b.position().thread / abi::kWarpSize) {
    return Verdict{Rule::VolatileExchange,
                   "lanes of a warp exchange data through volatile memory, with no __syncwarp between"};
  }
  if (std::min(first, second) >= scope) return std::nullopt;
  return Verdict{Rule::NarrowScope, "an atomic's scope does not hold the other thread"};
}

Verdict judgeAcrossWork(const Party& a, const Party& b) {
  if (a.isKernel() && b.isKernel()) {
    if (a.operation->run.window != b.operation->run.window && isChecked(Rule::DataRace))
      return {Rule::DataRace, "kernels on two GPUs touch the same bytes, and nothing orders them"};
    const Party& younger = a.actor() > b.actor() ? a : b;
    if (younger.operation->overlaps)
      return {Rule::DependentLaunch,
              "a dependent kernel touches these bytes before it has waited for the other"};
  }
  return {Rule::Unordered,
          "two pieces of work touch the same bytes, and no stream, event or graph edge orders them"};
}

Verdict judgeWithinKernel(const Conflict& conflict, const Party& earlier) {
  const Party& later = conflict.later;
  if (later.position().plane != Plane::Thread || earlier.position().plane != Plane::Thread)
    return {Rule::AsyncCopy, "no wait or barrier orders this access and an asynchronous copy"};
  if (conflict.isAtMbarrier && isChecked(Rule::Mbarrier))
    return {Rule::Mbarrier, "no barrier orders the use of an mbarrier and the start or end of its life"};
  if (conflict.lacksOnlyAcquire)
    return {Rule::DataRace, "a thread has seen the other's flag, but no fence or acquire follows that read"};
  if (scopeAround(later, earlier) != Strength::Block)
    return {Rule::DataRace, "two blocks touch the same bytes, and nothing orders them"};
  if (later.position().thread / abi::kWarpSize == earlier.position().thread / abi::kWarpSize)
    return {Rule::DataRace, "two lanes of a warp touch the same bytes, and nothing orders them"};
  return {Rule::DataRace, "two warps touch the same bytes, and nothing orders them"};
}

// A copy of one word may set or fetch a flag, which the other side treats as such.
bool areBothStrong(Stamp a, Stamp b) {
  const bool aCopies = a.strength() == Strength::SmallCopy;
  const bool bCopies = b.strength() == Strength::SmallCopy;
  if (aCopies || bCopies)
    return aCopies != bCopies && std::min(a.strength(), b.strength()) >= Strength::System;
  return a.isStrong() && b.isStrong();
}

std::optional<Verdict> verdictOn(const Conflict& conflict, const Party& earlier) {
  const Party& later = conflict.later;
  const bool areStrong = areBothStrong(later.access.stamp, earlier.access.stamp);
  if (conflict.isOrdered) {
    if (areStrong) return std::nullopt;
    return Verdict{Rule::AliasFence, "no alias fence lies between a multicast and a unicast access"};
  }
  if (areStrong) return judgeStrong(later, earlier);
  if (later.operation != earlier.operation) return judgeAcrossWork(later, earlier);
  if (later.isKernel()) return judgeWithinKernel(conflict, earlier);
  if (later.operation->kind != Operation::Kind::Batch) return std::nullopt;
  return Verdict{Rule::BatchAlias,
                 "a batch writes bytes that it also reads or writes, and its copies have no order"};
}

}  // namespace

void judge(const Conflict& conflict, Repeats& repeats, const std::function<Side()>& describeMemory) {
  const Party& later = conflict.later;
  const Actor actor = conflict.earlier.stamp.actor();
  const Party earlier{later.operation->actors.holds(actor) ? later.operation : &operationOf(actor),
                      conflict.earlier};
  const auto verdict = verdictOn(conflict, earlier);
  if (!verdict || !isChecked(verdict->rule) ||
      !repeats.isFirst(verdict->rule, later.access.site, earlier.operation, earlier.access.site))
    return;
  Finding finding{verdict->rule, std::string(verdict->what), {describe(later), describe(earlier)}};
  for (const Party& party : {later, earlier}) {
    if (party.isKernel() && later.operation != earlier.operation)
      finding.sides.push_back(describeLaunch(*party.operation));
  }
  finding.sides.push_back(describeMemory());
  report(finding);
}

}  // namespace nogpu::check
