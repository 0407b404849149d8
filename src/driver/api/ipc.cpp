// Device memory and events that processes share.
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "device/memory/region.hpp"
#include "driver/event.hpp"
#include "driver/locations.hpp"
#include "machine/attributes.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

struct ExportedEvent {
  ExportTag tag{ExportTag::Kind::Event};
  device::FileLocator file;
};

struct ExportedMemory {
  ExportTag tag{ExportTag::Kind::Memory};
  device::FileLocator file;
  device::AddressRange bytes;  // in the file
  std::uint64_t id = 0;
  PortablePlacement placement{};
};

template <typename Handle, typename Exported>
Handle pack(const Exported& exported) {
  static_assert(sizeof exported <= sizeof(Handle));
  Handle handle{};
  std::memcpy(&handle, &exported, sizeof exported);
  return handle;
}

template <typename Exported, typename Handle>
Exported unpack(const Handle& handle) {
  Exported exported;
  const ExportTag::Kind kind = exported.tag.kind;
  std::memcpy(static_cast<void*>(&exported), &handle, sizeof exported);
  exported.tag.check(kind);
  if (exported.file.process == getpid()) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "an IPC handle cannot be opened by the process that made it");
  }
  return exported;
}

struct Opening {
  std::weak_ptr<device::Allocation> allocation;  // it ends with its context
  int count = 0;
};

std::mutex openingsMutex;

// By context, file and allocation.
auto& openings() {
  static auto* const all = new std::map<std::array<std::uint64_t, 3>, Opening>;
  return *all;
}

std::shared_ptr<device::Allocation> openMemory(const ExportedMemory& exported, const Context& context,
                                               unsigned flags) {
  const CUdevice owner = fromPortable(exported.placement).device;
  device::Heap& heap = state().heap;
  const bool enablesPeer = flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
  if (owner != context.device() && (!enablesPeer || !machine::supportsPeerAccess(state().gpu))) {
    fail(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
         "the memory is on device {}, to which device {} has no peer access", owner, context.device());
  }
  const auto pages = std::make_shared<device::ForeignPages>(heap, device::MemoryFile(exported.file),
                                                            exported.bytes, device::Reach::OwnDeviceAndPeers,
                                                            context.device(), device::AccessList{});
  const device::AllocationRequest request{.size = exported.bytes.size,
                                          .device = owner,
                                          .owner = context.id(),
                                          .origin = device::Origin::Opened,
                                          .source = pages};
  return heap.adopt(request, pages->address(), heap.space().place(context.device(), pages->address()),
                    pages->mapping());
}

}  // namespace

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return entry([&] {
    device::Heap& heap = state().heap;
    const auto allocation = heap.find(address);
    if (!allocation || !allocation->isLegacyShareable()) {
      fail(CUDA_ERROR_INVALID_VALUE, "only memory from cudaMalloc or cuMemAlloc has an IPC handle");
    }
    heap.noteSharing();
    if (allocation->watch) allocation->watch->assumeWritten();
    deref(handle) = pack<CUipcMemHandle>(
        ExportedMemory{.file = heap.arenas().file().locator(),
                       .bytes = {allocation->address - heap.space().range().address, allocation->size},
                       .id = allocation->id,
                       .placement = toPortable({.device = allocation->device})});
  });
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return entry([&] {
    requireFlags(flags, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    require(address != nullptr);
    const auto context = healthyContext();
    const auto exported = unpack<ExportedMemory>(handle);
    const std::scoped_lock lock(openingsMutex);
    std::erase_if(openings(), [](const auto& entry) { return entry.second.allocation.expired(); });
    Opening& opening = openings()[{context->id(), exported.file.inode, exported.id}];
    auto allocation = opening.allocation.lock();
    if (!allocation) opening.allocation = allocation = openMemory(exported, *context, flags);
    ++opening.count;
    *address = allocation->address;
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return entry([&] {
    const auto allocation = state().heap.find(address);
    require(allocation && allocation->origin == device::Origin::Opened && allocation->address == address);
    {
      const std::scoped_lock lock(openingsMutex);
      const auto found = std::ranges::find(openings(), allocation,
                                           [](const auto& entry) { return entry.second.allocation.lock(); });
      require(found != openings().end());
      if (--found->second.count > 0) return;
      openings().erase(found);
    }
    if (const auto context = state().findContext(allocation->owner)) context->synchronize();
    state().heap.free(*allocation);
  });
}

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent eventHandle) {
  return entry([&] {
    const auto event = state().events.get(eventHandle);
    if ((event->flags & CU_EVENT_INTERPROCESS) == 0) {
      fail(CUDA_ERROR_INVALID_HANDLE, "only an event that was created as interprocess has an IPC handle");
    }
    deref(handle) = pack<CUipcEventHandle>(ExportedEvent{.file = event->share()});
  });
}

CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle handle) {
  return entry([&] {
    require(event != nullptr);
    *event =
        state().events.add(std::make_shared<Event>(*healthyContext(), unpack<ExportedEvent>(handle).file));
  });
}
