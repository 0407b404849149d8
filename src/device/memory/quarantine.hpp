#pragma once

// What --check=memory changes about where allocations lie.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "machine/checks.hpp"

namespace nogpu::device {

inline bool guardsMemory() { return machine::checks().has(machine::CheckKind::Memory); }

// The gap after an allocation that shares its pages, so that an overrun does not land in the next one.
inline std::uint64_t guardBytes(std::uint64_t size) {
  return guardsMemory() ? std::clamp<std::uint64_t>(size, 512, 4096) : 0;
}

// Holds freed memory back, so that a stale pointer does not name a new allocation.
template <typename Freed>
class Quarantine {
 public:
  // Gives what must now make room.
  std::vector<Freed> admit(Freed freed, std::uint64_t bytes) {
    held_.emplace_back(std::move(freed), bytes);
    bytes_ += bytes;
    return releaseDownTo(kMostBytes);
  }

  std::vector<Freed> releaseAll() { return releaseDownTo(0); }

 private:
  static constexpr std::uint64_t kMostBytes = 256 << 20;
  static constexpr std::size_t kMostHeld = 4096;

  std::vector<Freed> releaseDownTo(std::uint64_t bytes) {
    std::vector<Freed> released;
    for (; bytes_ > bytes || held_.size() > kMostHeld; held_.pop_front()) {
      bytes_ -= held_.front().second;
      released.push_back(std::move(held_.front().first));
    }
    return released;
  }

  std::deque<std::pair<Freed, std::uint64_t>> held_;
  std::uint64_t bytes_ = 0;
};

}  // namespace nogpu::device
