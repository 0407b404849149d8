#include "driver/locations.hpp"

#include <algorithm>

namespace nogpu::driver {

using device::MemoryKind;

device::AccessList Placement::defaultAccess() const {
  device::AccessList access;
  access.allow(owner(), true, true);
  if (kind == MemoryKind::Managed) {
    for (int other = 0; std::cmp_less(other, state().devices.size()); ++other)
      access.allow(other, true, true);
  }
  return access;
}

Placement checkPlacement(CUmemAllocationType type, CUmemLocation location) {
  const bool managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED;
  require(managed || type == CU_MEM_ALLOCATION_TYPE_PINNED);
  const MemoryKind onHost = managed ? MemoryKind::Managed : MemoryKind::Pinned;
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
      state().device(location.id);
      return {managed ? MemoryKind::Managed : MemoryKind::Device, location.id, location};
    case CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN: {
      const CUdevice device = location.localized.deviceId;
      const int domains = state().attribute(device, CU_DEVICE_ATTRIBUTE_LOCALITY_DOMAIN_COUNT);
      if (managed) fail(CUDA_ERROR_NOT_SUPPORTED, "managed memory cannot be placed in a locality domain");
      require(location.localized.localityDomainId < domains);
      location.id &= 0xffff;  // the bytes that `localized` leaves unset
      return {MemoryKind::Device, device,
              domains > 1 ? location : CUmemLocation{CU_MEM_LOCATION_TYPE_DEVICE, {device}}};
    }
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      require(location.id == 0);
      [[fallthrough]];
    case CU_MEM_LOCATION_TYPE_HOST:
      return {onHost, 0, {location.type}};
    default:
      require(managed && location.type == CU_MEM_LOCATION_TYPE_NONE);
      return {MemoryKind::Managed};
  }
}

void checkHandleTypes(unsigned types, const Placement& placement) {
  requireFlags(types, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR | CU_MEM_HANDLE_TYPE_FABRIC);
  require(types == 0 ||
          (placement.kind != MemoryKind::Managed && placement.location.type != CU_MEM_LOCATION_TYPE_HOST));
  if ((types & CU_MEM_HANDLE_TYPE_FABRIC) == 0) return;
  state().settings.require(machine::LinkFeature::FabricHandles, CUDA_ERROR_NOT_SUPPORTED);
  fail(CUDA_ERROR_NOT_PERMITTED, "fabric handles need an IMEX channel, which this machine does not have");
}

int accessorAt(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_HOST || location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA)
    return device::kHost;
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  state().device(location.id);
  return location.id;
}

void grantAccess(device::AccessList& access, const CUmemAccessDesc* grants, std::size_t count,
                 const Placement& placement) {
  require(count == 0 || grants != nullptr);
  for (const CUmemAccessDesc& grant : std::span(grants, count)) {
    const int who = accessorAt(grant.location);
    const bool reads = grant.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
    const bool writes = grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    require(!reads || writes || grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READ);
    if (reads && placement.kind == MemoryKind::Device && who != placement.device) {
      if (who == device::kHost)
        fail(CUDA_ERROR_NOT_SUPPORTED, "the host cannot be given access to device memory");
      state().settings.require(machine::LinkFeature::PeerAccess, CUDA_ERROR_INVALID_DEVICE);
      state().heap.noteSharing();
    }
    access.allow(who, reads, writes);
  }
}

CUmemAccess_flags accessFlags(const device::AccessList& access, const CUmemLocation& location) {
  const int who = accessorAt(location);
  if (access.writes(who)) return CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return access.reads(who) ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

PortablePlacement toPortable(const Placement& placement) {
  if (placement.kind != MemoryKind::Device) return {placement.location.type, 0};
  return {CU_MEM_LOCATION_TYPE_DEVICE, state().device(placement.device).machineIndex};
}

Placement fromPortable(PortablePlacement portable) {
  if (portable.type == CU_MEM_LOCATION_TYPE_DEVICE) {
    const auto& devices = state().devices;
    const auto found = std::ranges::find(devices, portable.id, &Device::machineIndex);
    if (found == devices.end()) {
      fail(CUDA_ERROR_INVALID_DEVICE, "the shared memory is on GPU {}, which this process cannot see",
           portable.id);
    }
    portable.id = static_cast<int>(found - devices.begin());
  }
  return checkPlacement(CU_MEM_ALLOCATION_TYPE_PINNED, {portable.type, {portable.id}});
}

void ExportTag::check(Kind expected) const {
  const ExportTag own(expected);
  if (magic != own.magic || version != own.version || kind != expected) {
    fail(CUDA_ERROR_INVALID_VALUE, "the handle was not exported for this call by this version of nogpu");
  }
}

}  // namespace nogpu::driver
