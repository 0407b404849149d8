#pragma once

#include <cstdint>

#include "device/queue/commands.hpp"
#include "driver/stream.hpp"

namespace nogpu::driver {

// One side of a copy, as the program gave it.
struct Operand {
  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;  // a device side must be memory that CUDA knows
  std::uint64_t address = 0;
  std::uint64_t rowPitch = 0;
  std::uint64_t slicePitch = 0;
};

// Which form of the call was made. How long it really blocks also depends on the kinds of memory.
enum class CallForm : std::uint8_t { Synchronous, Asynchronous };

void copy(const Queue& queue, const Operand& to, const Operand& from, device::Extent extent, CallForm form);

// `extent.width` counts elements of `elementBytes`.
void fill(const Queue& queue, const Operand& to, std::uint32_t value, unsigned elementBytes,
          device::Extent extent, CallForm form);

// a * b + c. Throws Error 1 if it does not fit.
std::uint64_t multiplyAdd(std::uint64_t a, std::uint64_t b, std::uint64_t c);

}  // namespace nogpu::driver
