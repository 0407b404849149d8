#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "abi/address_layout.hpp"
#include "abi/block_watch.hpp"
#include "abi/kernel_context.hpp"
#include "device/routines/matrix/lanes.hpp"

namespace nogpu::device::matrix {

enum class Direction : std::uint8_t { Load, Store };

inline constexpr unsigned kRowBytes = 16;

struct Rows {
  std::uint64_t address;
  std::uint64_t stride;
  unsigned count;
  unsigned bytes;      // of each, and a multiple of the alignment
  unsigned alignment;  // a power of two
};

// Every access that a warp routine makes to the kernel's memory comes through here. A wrong address faults,
// at once or when the rows are touched, so touch them before the next call.
class WarpMemory {
 public:
  WarpMemory(abi::KernelContext& context, unsigned site) : context_(&context), site_(site) {}

  // Where the first row lies. The others follow at the same stride.
  std::byte* reach(abi::Space space, Direction direction, const Rows& rows) const {
    abi::KernelContext& context = *context_;
    const std::uint64_t span = ((rows.count - 1) * rows.stride) + rows.bytes;
    const std::uint64_t last = rows.address + span - rows.alignment;
    const bool aligned = ((rows.address | rows.stride) & (rows.alignment - 1)) == 0;
    const bool inShared = space == abi::Space::Shared;
    for (unsigned row = 0; context.watch != nullptr && aligned && row < rows.count; ++row)
      report(space, direction, rows.address + (row * rows.stride), rows.bytes);
    if (inShared && aligned && rows.address + span <= context.sharedBytes) [[likely]]
      return context.shared + rows.address;
    record(space, direction, rows.address, aligned ? last : rows.address + rows.stride, rows.alignment);
    if (inShared || !aligned) fault();
    const std::uint64_t offset = rows.address - context.unifiedBase;
    if (offset < abi::kUnifiedRangeBytes && offset + span <= abi::kUnifiedRangeBytes) [[likely]]
      return context.window + offset;
    std::byte* first = context.calls->translateHost(&context, rows.address, rows.alignment);
    if (first == context.unmapped ||
        context.calls->translateHost(&context, last, rows.alignment) != first + (last - rows.address))
      fault();
    return first;
  }

  // The start of shared memory, for rows at the addresses of the first `count` lanes.
  std::byte* reachEach(Direction direction, Words addresses, unsigned count) const {
    // Rotating moves the bits of a misaligned address to the top.
    const Words units = (addresses >> 4) | (addresses << 28);
    const Words used = laneNumbers() < count ? units : 0;
    if (__builtin_reduce_max(used) >= context_->sharedBytes / kRowBytes) [[unlikely]] {
      for (unsigned lane = 0; lane < count; ++lane)
        reach(abi::Space::Shared, direction, {addresses[lane], 0, 1, kRowBytes, kRowBytes});
    }
    for (unsigned lane = 0; context_->watch != nullptr && lane < count; ++lane)
      report(abi::Space::Shared, direction, addresses[lane], kRowBytes);
    return context_->shared;
  }

 private:
  void report(abi::Space space, Direction direction, std::uint64_t address, unsigned bytes) const {
    static_cast<abi::BlockWatch*>(context_->watch)
        ->touch(site_, space, direction == Direction::Store, address, bytes);
  }

  // The report blames the first of the two addresses that is wrong.
  void record(abi::Space space, Direction direction, std::uint64_t first, std::uint64_t second,
              unsigned size) const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    abi::AccessRecord& access = context_->access;
    access.tag = {.site = site_,
                  .sizeLog2 = static_cast<std::uint32_t>(std::countr_zero(size)),
                  .space = static_cast<std::uint32_t>(space),
                  .form = static_cast<std::uint32_t>(abi::AddressForm::PerLane),
                  .writes = direction == Direction::Store ? 1U : 0U};
    access.lanes = 0b11;
    access.addresses[0] = first;
    access.addresses[1] = second;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  [[noreturn]] void fault() const {
    *static_cast<volatile std::byte*>(context_->unmapped) = {};
    __builtin_trap();
  }

  abi::KernelContext* context_;
  unsigned site_;
};

}  // namespace nogpu::device::matrix
