// Advice, prefetching and attachment. Managed memory is in one place, so these are checked and remembered.
#include <algorithm>

#include "driver/batches.hpp"
#include "driver/stream.hpp"

using namespace nogpu;
using namespace nogpu::driver;
using device::MemoryLocation;
using device::PageHints;

namespace {

std::shared_ptr<device::Allocation> findManaged(CUdeviceptr address, std::size_t size) {
  auto allocation = state().heap.find(address);
  require(allocation && allocation->kind == device::MemoryKind::Managed && size > 0 &&
          allocation->range().holds(address, size));
  return allocation;
}

MemoryLocation checkLocation(CUmemLocation location) {
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
      state().device(location.id);
      return {location.type, location.id};
    case CU_MEM_LOCATION_TYPE_HOST:
      return {location.type, 0};
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      require(location.id == 0);
      [[fallthrough]];
    case CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT:
      return {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
    case CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN:
      fail(CUDA_ERROR_NOT_SUPPORTED, "managed memory cannot be placed in a locality domain");
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

CUmemLocation locationOf(CUdevice device) {
  return {device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, {device}};
}

CUdevice deviceOf(MemoryLocation location) {
  if (location.type == CU_MEM_LOCATION_TYPE_INVALID) return CU_DEVICE_INVALID;
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

std::function<void(PageHints&)> changeFor(CUmem_advise advice, CUmemLocation location) {
  switch (advice) {
    case CU_MEM_ADVISE_SET_READ_MOSTLY:
    case CU_MEM_ADVISE_UNSET_READ_MOSTLY:
      return [advice](PageHints& hints) { hints.readMostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY; };
    case CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
      return [place = checkLocation(location)](PageHints& hints) { hints.preferred = place; };
    case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION:
      return [](PageHints& hints) { hints.preferred = {}; };
    case CU_MEM_ADVISE_SET_ACCESSED_BY:
      return
          [device = deviceOf(checkLocation(location))](PageHints& hints) { hints.accessedBy.insert(device); };
    case CU_MEM_ADVISE_UNSET_ACCESSED_BY:
      return
          [device = deviceOf(checkLocation(location))](PageHints& hints) { hints.accessedBy.erase(device); };
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

int scalarAttribute(const PageHints& hints, CUmem_range_attribute attribute) {
  switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY:
      return hints.readMostly ? 1 : 0;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION:
      return deviceOf(hints.preferred);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE:
      return hints.preferred.type;
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID:
      return hints.preferred.id;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION:
      return deviceOf(hints.lastPrefetch);
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE:
      return hints.lastPrefetch.type;
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID:
      return hints.lastPrefetch.id;
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

void writeAttribute(const PageHints& hints, CUmem_range_attribute attribute, void* data, std::size_t bytes) {
  require(data != nullptr && bytes > 0 && bytes % sizeof(int) == 0);
  const std::span values(static_cast<int*>(data), bytes / sizeof(int));
  if (attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY) {
    std::ranges::fill(values, CU_DEVICE_INVALID);
    std::copy_n(hints.accessedBy.begin(), std::min(values.size(), hints.accessedBy.size()), values.begin());
  } else {
    require(values.size() == 1);
    values.front() = scalarAttribute(hints, attribute);
  }
}

void notePrefetch(CUdeviceptr address, std::size_t size, CUmemLocation location) {
  const MemoryLocation place = checkLocation(location);
  findManaged(address, size)->hints.update({address, size}, [&](PageHints& hints) {
    hints.lastPrefetch = place;
  });
}

// No data moves, but the legacy stream and the blocking ones still wait for each other.
void markStream(const Queue& queue) {
  if (!queue.capturing()) queue.submit({});
}

Queue checkBatch(const CUdeviceptr* addresses, const std::size_t* sizes, std::size_t count,
                 unsigned long long flags, CUstream stream) {
  Queue queue = healthyStream(stream);
  require(addresses != nullptr && sizes != nullptr && count > 0 && flags == 0 &&
          queue.stream->kind != Stream::Kind::Legacy);
  for (std::size_t i = 0; i < count; ++i) findManaged(addresses[i], sizes[i]);
  return queue;
}

}  // namespace

CUresult cuMemAdvise_v2(CUdeviceptr address, std::size_t size, CUmem_advise advice, CUmemLocation location) {
  return entry(
      [&] { findManaged(address, size)->hints.update({address, size}, changeFor(advice, location)); });
}

CUresult cuMemAdvise(CUdeviceptr address, std::size_t size, CUmem_advise advice, CUdevice device) {
  return cuMemAdvise_v2(address, size, advice, locationOf(device));
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, std::size_t size, CUmemLocation location, unsigned flags,
                               CUstream stream) {
  return entry([&] {
    require(flags == 0);
    const Queue queue = healthyStream(stream);
    notePrefetch(address, size, location);
    markStream(queue);
  });
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, std::size_t size, CUdevice device, CUstream stream) {
  return cuMemPrefetchAsync_v2(address, size, locationOf(device), 0, stream);
}

CUresult cuMemPrefetchBatchAsync(CUdeviceptr* addresses, std::size_t* sizes, std::size_t count,
                                 CUmemLocation* locations, std::size_t* firstRanges,
                                 std::size_t locationCount, unsigned long long flags, CUstream stream) {
  return entry([&] {
    const Queue queue = checkBatch(addresses, sizes, count, flags, stream);
    checkRuns(firstRanges, locationCount, count);
    for (const CUmemLocation& location : std::span(&deref(locations), locationCount)) checkLocation(location);
    for (std::size_t i = 0, run = 0; i < count; ++i) {
      if (run + 1 < locationCount && firstRanges[run + 1] == i) ++run;
      notePrefetch(addresses[i], sizes[i], locations[run]);
    }
    markStream(queue);
  });
}

// Discarded bytes are indeterminate, and keeping their values is one of the outcomes that CUDA allows.
CUresult cuMemDiscardBatchAsync(CUdeviceptr* addresses, std::size_t* sizes, std::size_t count,
                                unsigned long long flags, CUstream stream) {
  return entry([&] { markStream(checkBatch(addresses, sizes, count, flags, stream)); });
}

CUresult cuMemDiscardAndPrefetchBatchAsync(CUdeviceptr* addresses, std::size_t* sizes, std::size_t count,
                                           CUmemLocation* locations, std::size_t* firstRanges,
                                           std::size_t locationCount, unsigned long long flags,
                                           CUstream stream) {
  return cuMemPrefetchBatchAsync(addresses, sizes, count, locations, firstRanges, locationCount, flags,
                                 stream);
}

CUresult cuMemRangeGetAttributes(void** data, std::size_t* sizes, CUmem_range_attribute* attributes,
                                 std::size_t count, CUdeviceptr address, std::size_t size) {
  return entry([&] {
    require(data != nullptr && sizes != nullptr && attributes != nullptr && count > 0);
    const PageHints hints = findManaged(address, size)->hints.common({address, size});
    for (std::size_t i = 0; i < count; ++i) writeAttribute(hints, attributes[i], data[i], sizes[i]);
  });
}

CUresult cuMemRangeGetAttribute(void* data, std::size_t bytes, CUmem_range_attribute attribute,
                                CUdeviceptr address, std::size_t size) {
  return cuMemRangeGetAttributes(&data, &bytes, &attribute, 1, address, size);
}

// With concurrent managed access, attaching restricts nothing.
CUresult cuStreamAttachMemAsync(CUstream stream, CUdeviceptr address, std::size_t size, unsigned flags) {
  return entry([&] {
    require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST || flags == CU_MEM_ATTACH_SINGLE);
    const Queue queue = healthyStream(stream);
    require(flags != CU_MEM_ATTACH_SINGLE || queue.stream->kind != Stream::Kind::Legacy);
    const auto allocation = findManaged(address, 1);
    const bool whole = address == allocation->address && (size == 0 || size == allocation->size);
    require(whole || allocation->holdsVariables);
    queue.submit({});
  });
}
