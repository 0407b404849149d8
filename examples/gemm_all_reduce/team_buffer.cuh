// Memory with a copy on each GPU, and one multicast address for all the copies.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define MUST(...) mustSucceed(static_cast<int>(__VA_ARGS__), #__VA_ARGS__)

inline void mustSucceed(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s gave error %d\n", call, status);
  std::exit(EXIT_FAILURE);
}

inline CUmemAllocationProp memoryOn(int device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, {device}};
  return properties;
}

// Maps memory or a multicast object, for `count` devices from `first` on.
inline CUdeviceptr mapFor(CUmemGenericAllocationHandle handle, std::size_t bytes, int first, int count = 1) {
  CUdeviceptr address = 0;
  std::vector<CUmemAccessDesc> grants;
  grants.reserve(count);
  for (int device = first; device < first + count; ++device)
    grants.push_back({memoryOn(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  MUST(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  MUST(cuMemMap(address, bytes, 0, handle, 0));
  MUST(cuMemSetAccess(address, bytes, grants.data(), grants.size()));
  return address;
}

template <typename T>
struct TeamBuffer {
  TeamBuffer(int ranks, std::size_t count) {
    CUmulticastObjectProp team{static_cast<unsigned>(ranks), count * sizeof(T)};
    std::size_t unit = 0;
    MUST(cuInit(0));
    MUST(cuMulticastGetGranularity(&unit, &team, CU_MULTICAST_GRANULARITY_MINIMUM));
    team.size = (team.size + unit - 1) / unit * unit;
    bytes = team.size;
    MUST(cuMulticastCreate(&object, &team));
    for (int rank = 0; rank < ranks; ++rank) MUST(cuMulticastAddDevice(object, rank));
    for (int rank = 0; rank < ranks; ++rank) {
      const CUmemAllocationProp properties = memoryOn(rank);
      CUmemGenericAllocationHandle memory = 0;
      MUST(cuMemCreate(&memory, team.size, &properties, 0));
      MUST(cuMulticastBindMem(object, 0, memory, 0, team.size, 0));
      copies.push_back(reinterpret_cast<T*>(mapFor(memory, team.size, rank)));
      MUST(cuMemRelease(memory));
    }
    multicast = reinterpret_cast<T*>(mapFor(object, team.size, 0, ranks));
  }

  // Releasing the object unbinds its memory.
  ~TeamBuffer() {
    unmap(multicast);
    cuMemRelease(object);
    for (T* copy : copies) unmap(copy);
  }
  TeamBuffer(const TeamBuffer&) = delete;
  TeamBuffer& operator=(const TeamBuffer&) = delete;

  void unmap(T* mapped) const {
    cuMemUnmap(reinterpret_cast<CUdeviceptr>(mapped), bytes);
    cuMemAddressFree(reinterpret_cast<CUdeviceptr>(mapped), bytes);
  }

  std::size_t bytes = 0;
  CUmemGenericAllocationHandle object = 0;
  T* multicast = nullptr;
  std::vector<T*> copies;  // by rank
};
