#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "driver/context.hpp"
#include "driver/memory_budget.hpp"
#include "driver/sharing.hpp"
#include "machine/visible_devices.hpp"

using namespace nogpu;
using namespace nogpu::driver;
using machine::LinkFeature;

namespace {

int busOf(CUdevice device) { return state().attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID); }

bool canAccessPeer(CUdevice device, CUdevice peer) {
  return &state().device(device) != &state().device(peer) && state().settings.has(LinkFeature::PeerAccess);
}

// A machine whose link was not named sets no limit, so that `--gpus N` alone always gives N peers.
void requireRoomForPeer(CUdevice device, CUdevice peer) {
  const machine::Settings& chosen = state().settings;
  if (!chosen.isLinkNamed || chosen.link == machine::Link::Nvswitch) return;
  std::vector<int> others = state().heap.space().peersOf(device);
  std::erase(others, peer);
  if (std::ssize(others) >= machine::kMostUnswitchedPeers) {
    fail(CUDA_ERROR_TOO_MANY_PEERS, "without an NVSwitch (--link nvswitch), a GPU has at most {} peers",
         machine::kMostUnswitchedPeers);
  }
}

void reportAtomics(unsigned* capabilities, const CUatomicOperation* operations, unsigned count, bool native) {
  constexpr unsigned kEverything = CU_ATOMIC_CAPABILITY_SIGNED | CU_ATOMIC_CAPABILITY_UNSIGNED |
                                   CU_ATOMIC_CAPABILITY_REDUCTION | CU_ATOMIC_CAPABILITY_SCALAR_32 |
                                   CU_ATOMIC_CAPABILITY_SCALAR_64 | CU_ATOMIC_CAPABILITY_SCALAR_128 |
                                   CU_ATOMIC_CAPABILITY_VECTOR_32x4;
  require(capabilities != nullptr && operations != nullptr && count > 0);
  for (unsigned i = 0; i < count; ++i) {
    require(operations[i] < CU_ATOMIC_OPERATION_MAX);
    capabilities[i] = native ? kEverything : 0;
  }
}

}  // namespace

CUresult cuDeviceGetCount(int* count) {
  return entry([&] { deref(count) = static_cast<int>(state().devices.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return entry([&] {
    state().device(ordinal);
    deref(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return entry([&] {
    const DeviceShare& share = shareOf(device);
    require(name != nullptr && length > 0);
    copyText(machine::nameOfPart(state().gpu.name, share.domain), name, length);
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return entry([&] {
    std::string digits = machine::uuidOfPart(shareOf(device).gpu, shareOf(device).domain).substr(4);
    std::erase(digits, '-');
    for (std::size_t i = 0; i < sizeof uuid->bytes; ++i) {
      deref(uuid).bytes[i] = static_cast<char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
    }
  });
}

CUresult cuDeviceTotalMem_v2(std::size_t* bytes, CUdevice device) {
  return entry([&] { deref(bytes) = totalMemory(device); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return entry([&] { deref(value) = state().attribute(device, attribute); });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  return entry([&] {
    deref(major) = state().attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    deref(minor) = state().attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  });
}

CUresult cuDeviceGetProperties(CUdevprop* properties, CUdevice device) {
  return entry([&] {
    const auto read = [&](CUdevice_attribute attribute) { return state().attribute(device, attribute); };
    deref(properties) = {
        read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        {read(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), read(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
         read(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
        {read(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), read(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
         read(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
        read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
        read(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY),
        read(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
        read(CU_DEVICE_ATTRIBUTE_MAX_PITCH),
        read(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
        read(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        read(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT),
    };
  });
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  return entry([&] {
    require(text != nullptr && length > 0);
    copyText(fmt::format("0000:{:02X}:00.0", busOf(device)), text, length);
  });
}

// The text is [domain:]bus:device[.function], in hexadecimal.
CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* text) {
  return entry([&] {
    std::string address = &deref(text);
    if (std::ranges::count(address, ':') == 1) address.insert(0, "0:");
    unsigned domain = 0;
    unsigned bus = 0;
    unsigned slot = 0;
    // NOLINTNEXTLINE(cert-err34-c): a number that overflows names no device
    require(std::sscanf(address.c_str(), "%8x:%2x:%2x", &domain, &bus, &slot) == 3);
    for (CUdevice ordinal = 0; std::cmp_less(ordinal, state().devices.size()); ++ordinal) {
      if (domain == 0 && slot == 0 && std::cmp_equal(bus, busOf(ordinal))) {
        deref(device) = ordinal;
        return CUDA_SUCCESS;
      }
    }
    return CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuDeviceCanAccessPeer(int* result, CUdevice device, CUdevice peer) {
  return entry([&] { deref(result) = canAccessPeer(device, peer) ? 1 : 0; });
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice source,
                                 CUdevice target) {
  return entry([&] {
    const bool access = canAccessPeer(source, target);
    require(source != target, CUDA_ERROR_INVALID_DEVICE);
    switch (attribute) {
      case CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED:
      case CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED:
        deref(value) = access ? 1 : 0;
        break;
      case CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED:
        deref(value) = state().settings.has(LinkFeature::PeerAtomics) ? 1 : 0;
        break;
      case CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK:
      case CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED:
        deref(value) = 0;
        break;
      default:
        refuse(CUDA_ERROR_INVALID_VALUE);
    }
  });
}

CUresult cuDeviceGetHostAtomicCapabilities(unsigned* capabilities, const CUatomicOperation* operations,
                                           unsigned count, CUdevice device) {
  return entry([&] {
    reportAtomics(capabilities, operations, count,
                  state().attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) != 0);
  });
}

CUresult cuDeviceGetP2PAtomicCapabilities(unsigned* capabilities, const CUatomicOperation* operations,
                                          unsigned count, CUdevice source, CUdevice target) {
  return entry([&] {
    int native = 0;
    const CUresult result =
        cuDeviceGetP2PAttribute(&native, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, source, target);
    require(result == CUDA_SUCCESS, result);
    reportAtomics(capabilities, operations, count, native != 0);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peerHandle, unsigned flags) {
  return entry([&] {
    require(flags == 0);
    const auto context = healthyContext();
    const auto peer = state().contexts.get(peerHandle);
    require(context->device() != peer->device(), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    state().settings.require(LinkFeature::PeerAccess, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    requireRoomForPeer(context->device(), peer->device());
    context->enablePeer(*peer);
  });
}

CUresult cuCtxDisablePeerAccess(CUcontext peerHandle) {
  return entry([&] {
    const auto context = resolveContext();
    const auto peer = state().contexts.get(peerHandle);
    context->synchronize();
    require(context->disablePeer(*peer), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  });
}
