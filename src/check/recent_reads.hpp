#pragma once

// Kernels read the same words over and over. Once two lanes of a warp, or two warps of a block, have read one
// since their last barrier, any write that races with a third reader also races with one of them. So the rest
// of that warp or block need not be recorded. This remembers such words for one worker.

#include <memory>

#include "check/block_order.hpp"

namespace nogpu::check {

class RecentReads {
 public:
  static RecentReads& ofWorker() {
    static thread_local const auto own = std::make_unique<RecentReads>();
    return *own;
  }

  bool covers(const BlockOrder& order, unsigned thread, std::uint64_t address, unsigned size) const {
    const Entry& entry = entries_[indexOf(address)];
    if (entry.key != address + (size / 2) || entry.epoch != order.epoch()) return false;
    return entry.reach == Reach::Block || (entry.reach == Reach::Warp && isSameWarp(entry, order, thread));
  }

  // For a read that has been recorded, and found no fault.
  void note(const BlockOrder& order, unsigned thread, std::uint64_t address, unsigned size) {
    if (order.epoch() == BlockOrder::kUneven) return;
    Entry& entry = entries_[indexOf(address)];
    const bool isKnown = entry.key == address + (size / 2) && entry.epoch == order.epoch();
    if (isKnown && (entry.thread ^ thread) >= abi::kWarpSize) {
      entry.reach = Reach::Block;
    } else if (isKnown && isSameWarp(entry, order, thread)) {
      if (entry.thread != thread) entry.reach = Reach::Warp;
    } else {
      entry = {address + (size / 2), order.epoch(), static_cast<std::uint16_t>(thread),
               static_cast<std::uint8_t>(order.warpFloor(thread)), Reach::Thread};
    }
  }

 private:
  enum class Reach : std::uint8_t { Thread, Warp, Block };
  struct Entry {
    std::uint64_t key = 0;  // the middle of the bytes, which also tells their size
    std::uint32_t epoch = 0;
    std::uint16_t thread = 0;
    std::uint8_t warpFloor = 0;
    Reach reach = Reach::Thread;
  };
  static constexpr unsigned kEntriesLog2 = 14;

  // Folded, so that a column of a matrix spreads out.
  static std::size_t indexOf(std::uint64_t address) {
    const std::uint64_t word = address / kWordBytes;
    return (word + (word >> kEntriesLog2) * 272) % (1U << kEntriesLog2);
  }
  static bool isSameWarp(const Entry& entry, const BlockOrder& order, unsigned thread) {
    return (entry.thread ^ thread) < abi::kWarpSize &&
           entry.warpFloor == static_cast<std::uint8_t>(order.warpFloor(thread));
  }

  std::array<Entry, 1U << kEntriesLog2> entries_;
};

}  // namespace nogpu::check
