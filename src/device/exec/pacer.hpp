#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "machine/settings.hpp"

namespace nogpu::device {

// Holds work to a fraction of all the workers' time. Thread-safe.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  void setFraction(double fraction) {
    // A debt that was run up at another pace would outlast the change.
    if (fraction_.exchange(fraction) < fraction) readyAt_ = Clock::time_point();
  }
  bool isLimited() const { return fraction_ < 1; }
  Clock::time_point readyAt() const { return isLimited() ? readyAt_.load() : Clock::time_point(); }

  void charge(Clock::time_point start, Clock::duration cpuTime) {
    if (!isLimited()) return;
    const auto cost = duration_cast<Clock::duration>(cpuTime / (fraction_ * machine::settings().threads));
    Clock::time_point seen = readyAt_;
    while (!readyAt_.compare_exchange_weak(seen, std::max(seen, start - kMostCredit) + cost)) {
    }
  }

 private:
  // Unused time is kept this long, which makes up for workers that wake late.
  static constexpr std::chrono::milliseconds kMostCredit{4};

  std::atomic<double> fraction_ = 1;
  std::atomic<Clock::time_point> readyAt_;
};

}  // namespace nogpu::device
