#pragma once

#include <span>

#include "driver/driver.hpp"

// Where the memory of pools, graphs and the virtual memory API lies, and who may touch it.
namespace nogpu::driver {

struct Placement {
  device::MemoryKind kind = device::MemoryKind::Device;
  CUdevice device = 0;
  CUmemLocation location{};  // in its plainest form

  int owner() const { return kind == device::MemoryKind::Device ? device : device::kHost; }
  // Its owner may write it, and every device if it is managed.
  device::AccessList defaultAccess() const;
};

Placement checkPlacement(CUmemAllocationType type, CUmemLocation location);
void checkHandleTypes(unsigned types, const Placement& placement);

// A device's ordinal, or device::kHost.
int accessorAt(const CUmemLocation& location);
void grantAccess(device::AccessList& access, const CUmemAccessDesc* grants, std::size_t count,
                 const Placement& placement);
CUmemAccess_flags accessFlags(const device::AccessList& access, const CUmemLocation& location);

// A placement in terms that hold in another process, which may number its devices differently.
struct PortablePlacement {
  CUmemLocationType type;
  int id;
};
PortablePlacement toPortable(const Placement& placement);
// Throws Error 101 if this process cannot see the device.
Placement fromPortable(PortablePlacement portable);

// Starts everything that one process hands to another.
struct ExportTag {
  enum class Kind : std::uint16_t { Memory, Event, Pool, PoolPointer, PhysicalMemory };

  explicit ExportTag(Kind what = {}) : kind(what) {}
  // Throws Error 1 unless this version of the format made it, for such a thing.
  void check(Kind expected) const;

  std::uint32_t magic = 0x7570676e;  // "ngpu"
  std::uint16_t version = 1;
  Kind kind;
};

}  // namespace nogpu::driver
