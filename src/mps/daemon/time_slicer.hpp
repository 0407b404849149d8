#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace nogpu::mps {

using Clock = std::chrono::steady_clock;

// Passes one GPU round the servers that have work for it. While no other server waits, the holder keeps it,
// even when idle, and no slices are cut.
class TimeSlicer {
 public:
  struct Demand {
    std::chrono::microseconds slice{};
    bool isBusy = false;
  };
  struct Counts {
    std::uint64_t slices = 0;
    std::chrono::microseconds granted{};
    std::uint64_t preempted = 0;  // times that it lost the GPU while it had work
    std::uint64_t yielded = 0;    // and while it had none
  };

  // Call it whenever a demand changes, and at sliceEnd().
  void update(Clock::time_point now, const std::map<std::string, Demand>& servers);

  const std::string& holder() const { return holder_; }
  // Empty while no other server waits.
  std::optional<Clock::time_point> sliceEnd() const { return sliceEnd_; }
  Counts countsOf(const std::string& server) const;
  void forget(const std::string& server) { counts_.erase(server); }

 private:
  std::string holder_;
  Clock::time_point heldSince_;
  std::optional<Clock::time_point> sliceEnd_;
  std::map<std::string, Counts> counts_;
};

}  // namespace nogpu::mps
