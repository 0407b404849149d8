#pragma once

#include <memory>
#include <vector>

#include "abi/scheduling_policy.hpp"

namespace nogpu::device {

// Divides one worker's time between the policies that have work for it, in proportion to their SM counts. A
// null policy stands for the work that has none.
class Turns {
 public:
  using Clock = abi::SchedulingPolicy::Clock;
  using Policy = std::shared_ptr<abi::SchedulingPolicy>;

  // Each choice follows an offer() for every job that the worker could run. `policy` must outlive choose().
  void offer(const Policy& policy);
  // False if none may run before wakeAt().
  bool choose();
  // For when no job has a policy.
  void chooseUngoverned() {
    chosen_ = nullptr;
    isTimed_ = false;
    wakeAt_ = Clock::time_point::max();
  }

  const abi::SchedulingPolicy* chosen() const { return chosen_; }
  Clock::time_point wakeAt() const { return wakeAt_; }
  // Whether the turn must stop at endsAt(), and be followed by finish().
  bool isTimed() const { return isTimed_; }
  Clock::time_point endsAt() const;
  void finish(bool progressed);

 private:
  struct Account {
    const abi::SchedulingPolicy* policy;
    double usedPerSm;  // in nanoseconds
  };

  Account& accountOf(const abi::SchedulingPolicy* policy);

  std::vector<const Policy*> offers_;
  std::vector<Account> accounts_;
  double leastUsedPerSm_ = 0;  // where an account starts, so that idle time earns nothing
  const abi::SchedulingPolicy* chosen_ = nullptr;
  Policy payer_;  // its last job may end within the turn
  bool isTimed_ = false;
  Clock::time_point wakeAt_;
  Clock::time_point started_;
  Clock::duration cpuTimeAtStart_{};
};

}  // namespace nogpu::device
