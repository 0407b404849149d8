#include "device/memory/multicast.hpp"

#include "driver/context.hpp"
#include "driver/offered_memory.hpp"

using namespace nogpu;
using namespace nogpu::driver;
using device::AddressRange;
using device::kLargePageBytes;
using device::MulticastObject;

namespace {

// From this GPU on, bound memory may start within a page.
constexpr int kFirstFinelyBoundSm = 107;
constexpr std::uint64_t kFineAlignment = 256;

void requireMulticast() {
  state().settings.require(machine::LinkFeature::Multicast, CUDA_ERROR_NOT_SUPPORTED);
}

std::shared_ptr<MulticastObject> multicastOf(CUmemGenericAllocationHandle handle) {
  requireMulticast();
  auto object = virtualMemory().find(handle)->multicast();
  if (!object) fail(CUDA_ERROR_INVALID_VALUE, "the handle is of ordinary memory, not of a multicast object");
  return object;
}

void bindOffer(MulticastObject& object, std::optional<CUdevice> named, AddressRange range,
               const OfferedMemory& offer, unsigned long long flags) {
  require(flags == 0);
  const bool startsFinely = state().gpu.sm >= kFirstFinelyBoundSm && offer.offset % kFineAlignment == 0 &&
                            offer.offset % kLargePageBytes != 0;
  if (!startsFinely) requireWholePages(offer.offset, "offset in the memory");
  requireWithin(object, range);
  const std::uint64_t occupied = range.size + (startsFinely ? kLargePageBytes : 0);
  requireWithin(object, {range.address, occupied});
  offer.bindTo(object, state().device(offer.member(named)).machineIndex, range, occupied);
}

}  // namespace

CUresult cuMulticastGetGranularity(std::size_t* granularity, const CUmulticastObjectProp* properties,
                                   CUmulticastGranularity_flags option) {
  return entry([&] {
    requireMulticast();
    require(properties != nullptr && option <= CU_MULTICAST_GRANULARITY_RECOMMENDED);
    deref(granularity) = kLargePageBytes;
  });
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* handle, const CUmulticastObjectProp* properties) {
  return entry([&] {
    requireMulticast();
    const auto [members, size, handleTypes, flags] = deref(properties);
    require(handle != nullptr && flags == 0 && size > 0 && handleTypes <= UINT32_MAX);
    requireTeamSize(members);
    requireWholePages(size, "size");
    checkHandleTypes(handleTypes, {});
    *handle = virtualMemory().retain(
        std::make_shared<PhysicalMemory>(std::make_shared<MulticastObject>(members, size, handleTypes != 0)));
  });
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device) {
  return entry([&] { multicastOf(handle)->add(state().device(device).machineIndex); });
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, std::size_t offset,
                            CUmemGenericAllocationHandle memory, std::size_t memoryOffset, std::size_t size,
                            unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, {}, {offset, size}, offerOf(virtualMemory().find(memory), memoryOffset), flags);
  });
}

CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset,
                               CUmemGenericAllocationHandle memory, std::size_t memoryOffset,
                               std::size_t size, unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, device, {offset, size}, offerOf(virtualMemory().find(memory), memoryOffset), flags);
  });
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle handle, std::size_t offset, CUdeviceptr address,
                             std::size_t size, unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, {}, {offset, size}, offerAt(address), flags);
  });
}

CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset,
                                CUdeviceptr address, std::size_t size, unsigned long long flags) {
  return entry([&] {
    const auto object = multicastOf(handle);
    bindOffer(*object, device, {offset, size}, offerAt(address), flags);
  });
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset,
                           std::size_t size) {
  return entry([&] {
    const auto object = multicastOf(handle);
    requireWithin(*object, {offset, size});
    object->unbind(state().device(device).machineIndex, {offset, size});
  });
}
