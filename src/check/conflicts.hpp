#pragma once

// Judges two accesses to the same bytes that a History has found in conflict.

#include <functional>
#include <mutex>
#include <set>
#include <tuple>

#include "check/operation.hpp"

namespace nogpu::check {

using IsOrdered = std::function<bool(Stamp)>;

// Keeps one piece of work from describing the same fault over and over. Thread-safe.
class Repeats {
 public:
  bool isFirst(Rule rule, unsigned site, const void* other = nullptr, unsigned otherSite = 0) {
    const std::scoped_lock lock(mutex_);
    return seen_.emplace(rule, site, other, otherSite).second;
  }

 private:
  std::mutex mutex_;
  std::set<std::tuple<Rule, unsigned, const void*, unsigned>> seen_;
};

struct Conflict {
  Party later;
  Access earlier;
  bool isOrdered = false;  // so only an alias fence is missing
  bool lacksOnlyAcquire = false;
  bool isAtMbarrier = false;
};

// Reports it, unless PTX's memory model allows it or its kind is not checked.
void judge(const Conflict& conflict, Repeats& repeats, const std::function<Side()>& describeMemory);

}  // namespace nogpu::check
