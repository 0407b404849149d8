#pragma once

#include <cstdint>

#include "device/queue/transfers.hpp"
#include "driver/stream.hpp"

namespace nogpu::driver {

// One side of a copy, as the program gave it.
struct Operand {
  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;  // a device side must be memory that CUDA knows
  std::uint64_t address = 0;
  std::uint64_t rowPitch = 0;
  std::uint64_t slicePitch = 0;
};

// An operand that has been checked.
struct Side {
  device::PitchedBytes bytes;
  std::shared_ptr<device::Allocation> allocation;  // null for pageable host memory

  bool pageable() const { return !allocation; }
  bool onHost() const { return pageable() || allocation->onHost(); }
  bool onDevice() const { return allocation && allocation->kind == device::MemoryKind::Device; }
};

enum class Role : std::uint8_t { Source, Destination };

// These three throw Error 1, with the reason, for bytes that `device` cannot copy.
Side resolveSide(const Operand& operand, device::Extent extent, CUdevice device, Role role);

struct Copy {
  Side to;
  Side from;
  device::Extent extent;
};
Copy resolveCopy(const CUDA_MEMCPY3D& description, CUdevice device);

struct Fill {
  Side to;
  std::uint32_t pattern = 0;
  device::Extent extent;
};
Fill resolveFill(const CUDA_MEMSET_NODE_PARAMS_v2& description, CUdevice device);

// Which form of the call was made. How long it really blocks also depends on the kinds of memory.
enum class CallForm : std::uint8_t { Synchronous, Asynchronous };

// Whose rights a copy has: the stream's device, or the devices that a cuMemcpyPeer call names.
enum class Reach : std::uint8_t { OwnDevice, Peers };

// Both queue the work, or add it to the stream's capture.
void copy(const Queue& queue, const CUDA_MEMCPY3D& description, CallForm form,
          Reach reach = Reach::OwnDevice);
void fill(const Queue& queue, const CUDA_MEMSET_NODE_PARAMS_v2& description, CallForm form);

std::size_t arrayElementBytes(CUarray array);

// a * b + c. Throws Error 1 if it does not fit.
std::uint64_t multiplyAdd(std::uint64_t a, std::uint64_t b, std::uint64_t c);

}  // namespace nogpu::driver
