#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "abi/address_layout.hpp"
#include "abi/kernel_context.hpp"

namespace nogpu::device::matrix {

enum class Direction : std::uint8_t { Load, Store };

// Every access that a warp routine makes to the kernel's memory comes through here.
class WarpMemory {
 public:
  WarpMemory(abi::KernelContext& context, unsigned site) : context_(&context), site_(site) {}

  // Where a row of a matrix lies. Using the pointer faults if the address is wrong, so do that before the
  // next call. `bytes` is a multiple of `alignment`, which is a power of two.
  std::byte* reach(abi::Space space, Direction direction, std::uint64_t address, unsigned bytes,
                   unsigned alignment) const {
    abi::KernelContext& context = *context_;
    const bool aligned = (address & (alignment - 1)) == 0;
    const bool inShared = space == abi::Space::Shared;
    if (inShared && aligned && address + bytes <= context.sharedBytes) [[likely]]
      return context.shared + address;
    // An allocation can only end within a row, so its last part is the one to blame.
    record(space, direction, aligned ? address + bytes - alignment : address, alignment);
    if (inShared || !aligned) return context.unmapped;
    const std::uint64_t offset = address - context.unifiedBase;
    if (offset < abi::kUnifiedRangeBytes) [[likely]]
      return context.window + offset;
    std::byte* last = context.calls->translateHost(&context, address + bytes - alignment, alignment);
    return last == context.unmapped ? last : context.calls->translateHost(&context, address, alignment);
  }

 private:
  void record(abi::Space space, Direction direction, std::uint64_t address, unsigned size) const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    abi::AccessRecord& access = context_->access;
    access.tag = {.site = site_,
                  .sizeLog2 = static_cast<std::uint32_t>(std::countr_zero(size)),
                  .space = static_cast<std::uint32_t>(space),
                  .form = static_cast<std::uint32_t>(abi::AddressForm::Uniform),
                  .writes = direction == Direction::Store ? 1U : 0U};
    access.lanes = 1;
    access.base = address;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  abi::KernelContext* context_;
  unsigned site_;
};

}  // namespace nogpu::device::matrix
