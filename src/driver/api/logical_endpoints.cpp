#include "device/memory/logical_endpoints.hpp"

#include "driver/context.hpp"
#include "driver/offered_memory.hpp"

using namespace nogpu;
using namespace nogpu::driver;
using device::AddressRange;
using device::LogicalEndpoint;
using machine::LinkFeature;

namespace {

// NVIDIA publishes no figure. This is more than any GPU's memory.
constexpr std::uint64_t kLargestEndpointBytes = std::uint64_t{1} << 40;

device::LogicalEndpoints& endpoints() {
  state().settings.require(LinkFeature::Endpoints, CUDA_ERROR_NOT_SUPPORTED);
  return device::logicalEndpoints();
}

// Fabric handles are the only kind that endpoints have, so this always throws.
void refuseHandleType(unsigned type) {
  require(type == CU_LOGICAL_ENDPOINT_IPC_HANDLE_TYPE_FABRIC);
  checkHandleTypes(CU_MEM_HANDLE_TYPE_FABRIC, {});
}

// All but the size and the means of sharing, which a program may settle once it knows the limits.
void checkKind(const CUlogicalEndpointProp& properties) {
  requireFlags(properties.flags, CU_LOGICAL_ENDPOINT_FLAG_COUNTED_OPS);
  requireFlags(properties.ipcHandleTypes, CU_LOGICAL_ENDPOINT_IPC_HANDLE_TYPE_FABRIC);
  if (properties.type == CU_LOGICAL_ENDPOINT_TYPE_UNICAST) {
    state().device(properties.unicast.device);
    return;
  }
  require(properties.type == CU_LOGICAL_ENDPOINT_TYPE_MULTICAST);
  state().settings.require(LinkFeature::MulticastEndpoints, CUDA_ERROR_NOT_SUPPORTED);
  requireTeamSize(properties.multicast.numDevices);
}

std::shared_ptr<LogicalEndpoint> readyEndpoint(CUlogicalEndpointId id, CUdevice device, AddressRange range) {
  auto endpoint = endpoints().at(id);
  state().device(device);
  if (!endpoint->wasSeenReady)
    fail(CUDA_ERROR_INVALID_VALUE, "cuLogicalEndpointQuery has not found logical endpoint {} ready", id);
  if (!endpoint->team.hasMember(device)) {
    fail(CUDA_ERROR_INVALID_VALUE, "device {} is not {} logical endpoint {}", device,
         endpoint->isMulticast ? "in the team of" : "the owner of", id);
  }
  requireWithin(endpoint->team, range);
  return endpoint;
}

void bindOffer(LogicalEndpoint& endpoint, CUdevice device, AddressRange range, const OfferedMemory& offer,
               unsigned long long flags) {
  require(flags == 0);
  requireWholePages(offer.offset, "offset in the memory");
  offer.bindTo(endpoint.team, offer.member(device), range, range.size);
}

std::vector<CUcliqueInfo> cliquesOf(CUdevice device) {
  constexpr auto kCliques = std::to_array<std::pair<CUcliqueType, LinkFeature>>({
      {CU_CLIQUE_TYPE_UNICAST_POINTER, LinkFeature::Unicast},
      {CU_CLIQUE_TYPE_MULTICAST_POINTER, LinkFeature::Multicast},
      {CU_CLIQUE_TYPE_UNICAST_LOGICAL_ENDPOINT, LinkFeature::Endpoints},
      {CU_CLIQUE_TYPE_MULTICAST_LOGICAL_ENDPOINT, LinkFeature::MulticastEndpoints},
  });
  state().device(device);
  std::vector<CUcliqueInfo> cliques;
  // Every pair of GPUs is joined alike, so there is at most one of each type.
  for (const auto& [type, feature] : kCliques) {
    if (state().settings.has(feature)) cliques.push_back({type, 0});
  }
  return cliques;
}

}  // namespace

CUresult cuDeviceGetCliqueCount(std::size_t* count, CUdevice device) {
  return entry([&] { deref(count) = cliquesOf(device).size(); });
}

CUresult cuDeviceGetCliqueInfo(CUcliqueInfo* cliques, std::size_t* count, CUdevice device) {
  return entry([&] {
    const auto all = cliquesOf(device);
    require(deref(count) == 0 || cliques != nullptr);
    *count = std::min(*count, all.size());
    std::copy_n(all.begin(), *count, cliques);
  });
}

CUresult cuLogicalEndpointIdReserve(CUlogicalEndpointId* first, cuuint32_t count) {
  return entry([&] {
    require(first != nullptr && count > 0);
    *first = endpoints().reserve(count);
  });
}

CUresult cuLogicalEndpointIdRelease(CUlogicalEndpointId first, cuuint32_t count) {
  return entry([&] {
    require(count > 0);
    endpoints().release(first, count);
  });
}

CUresult cuLogicalEndpointGetLimits(cuuint64_t* alignment, cuuint64_t* largest,
                                    const CUlogicalEndpointProp* properties) {
  return entry([&] {
    endpoints();
    require(alignment != nullptr && largest != nullptr);
    checkKind(deref(properties));
    *alignment = device::kLargePageBytes;
    *largest = kLargestEndpointBytes;
  });
}

CUresult cuLogicalEndpointCreate(CUlogicalEndpointId id, const CUlogicalEndpointProp* properties) {
  return entry([&] {
    device::LogicalEndpoints& all = endpoints();
    const CUlogicalEndpointProp& wanted = deref(properties);
    checkKind(wanted);
    requireWholePages(wanted.size, "size");
    if (wanted.size == 0 || wanted.size > kLargestEndpointBytes) {
      fail(CUDA_ERROR_INVALID_VALUE, "a logical endpoint holds from {} to {} bytes, not {}",
           device::kLargePageBytes, kLargestEndpointBytes, wanted.size);
    }
    if (wanted.ipcHandleTypes != CU_LOGICAL_ENDPOINT_IPC_HANDLE_TYPE_NONE)
      refuseHandleType(wanted.ipcHandleTypes);
    const bool isMulticast = wanted.type == CU_LOGICAL_ENDPOINT_TYPE_MULTICAST;
    const auto endpoint = std::make_shared<LogicalEndpoint>(
        isMulticast ? wanted.multicast.numDevices : 1, wanted.size, isMulticast,
        (wanted.flags & CU_LOGICAL_ENDPOINT_FLAG_COUNTED_OPS) != 0);
    if (!isMulticast) endpoint->team.add(wanted.unicast.device);
    all.associate(id, endpoint);
  });
}

CUresult cuLogicalEndpointDestroy(CUlogicalEndpointId id) {
  return entry([&] { endpoints().destroy(id); });
}

CUresult cuLogicalEndpointAddDevice(CUlogicalEndpointId id, CUdevice device) {
  return entry([&] {
    const auto endpoint = endpoints().at(id);
    state().device(device);
    if (!endpoint->isMulticast)
      fail(CUDA_ERROR_INVALID_VALUE, "logical endpoint {} is unicast, so it has no team to add to", id);
    endpoint->team.add(device);
  });
}

CUresult cuLogicalEndpointQuery(CUlogicalEndpointId first, cuuint32_t count, int* ready) {
  return entry([&] {
    require(count > 0 && ready != nullptr);
    std::vector<std::shared_ptr<LogicalEndpoint>> asked;
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): the count is not yet known to be sound
    for (cuuint32_t index = 0; index < count; ++index) asked.push_back(endpoints().at(first + index));
    *ready = std::ranges::all_of(asked, [](const auto& each) { return each->team.isComplete(); }) ? 1 : 0;
    if (*ready == 0) return;
    for (const auto& each : asked) each->wasSeenReady = true;
  });
}

CUresult cuLogicalEndpointBindMem(CUlogicalEndpointId id, CUdevice device, cuuint64_t offset,
                                  CUmemGenericAllocationHandle memory, cuuint64_t memoryOffset,
                                  cuuint64_t size, unsigned long long flags) {
  return entry([&] {
    const auto endpoint = readyEndpoint(id, device, {offset, size});
    bindOffer(*endpoint, device, {offset, size}, offerOf(virtualMemory().find(memory), memoryOffset), flags);
  });
}

CUresult cuLogicalEndpointBindAddr(CUlogicalEndpointId id, CUdevice device, cuuint64_t offset, void* address,
                                   cuuint64_t size, unsigned long long flags) {
  return entry([&] {
    const auto endpoint = readyEndpoint(id, device, {offset, size});
    bindOffer(*endpoint, device, {offset, size}, offerAt(reinterpret_cast<CUdeviceptr>(address)), flags);
  });
}

CUresult cuLogicalEndpointUnbind(CUlogicalEndpointId id, CUdevice device, cuuint64_t offset,
                                 cuuint64_t size) {
  return entry([&] {
    const auto endpoint = readyEndpoint(id, device, {offset, size});
    if (!endpoint->team.startsBinding(device, offset)) {
      fail(CUDA_ERROR_INVALID_VALUE, "no binding of device {} starts at offset {:#x} of the logical endpoint",
           device, offset);
    }
    endpoint->team.unbind(device, {offset, size});
  });
}

CUresult cuLogicalEndpointExport(void* handle, CUlogicalEndpointId id, CUlogicalEndpointIpcHandleType type) {
  return entry([&] {
    endpoints().at(id);
    require(handle != nullptr);
    refuseHandleType(type);
  });
}

CUresult cuLogicalEndpointImport(CUlogicalEndpointId /*id*/, const void* handle,
                                 CUlogicalEndpointIpcHandleType type) {
  return entry([&] {
    endpoints();
    require(handle != nullptr);
    refuseHandleType(type);
  });
}
