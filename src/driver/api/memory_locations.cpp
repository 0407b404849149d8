// Where the pages of managed and pageable memory are.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "driver/context.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

using device::MemoryLocation;

// A page is where it was last prefetched to, or else on the host once it has been touched.
MemoryLocation locationAt(const device::Allocation* managed, std::uint64_t address) {
  if (managed != nullptr) {
    const MemoryLocation prefetched = managed->hints.common({address, 1}).lastPrefetch;
    if (prefetched.type != CU_MEM_LOCATION_TYPE_INVALID) return prefetched;
  }
  unsigned char resident = 0;
  require(mincore(device::toPointer(address / getpagesize() * getpagesize()), 1, &resident) == 0);
  return {(resident & 1) != 0 ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_NONE};
}

MemoryLocation commonestLocation(const device::Allocation* managed, device::AddressRange range,
                                 std::uint64_t step) {
  using Votes = std::pair<MemoryLocation, std::uint64_t>;
  std::vector<Votes> votes;
  for (std::uint64_t offset = 0; offset < range.size; offset += step) {
    const MemoryLocation location = locationAt(managed, range.address + offset);
    const auto found = std::ranges::find(votes, location, &Votes::first);
    ++(found != votes.end() ? *found : votes.emplace_back(location, 0)).second;
  }
  return std::ranges::max(votes, {}, &Votes::second).first;
}

}  // namespace

CUresult cuMemGetLocationInfo(CUdeviceptr address, std::size_t size, std::size_t summaryBytes,
                              std::size_t samplingBytes, CUmemLocation* locations) {
  return entry([&] {
    require(locations != nullptr && summaryBytes > 0 && summaryBytes <= size &&
            samplingBytes <= summaryBytes);
    const auto managed = state().heap.find(address);
    if (managed ? managed->kind != device::MemoryKind::Managed || !managed->range().holds(address, size)
                : state().heap.space().range().holds(address, 1)) {
      fail(CUDA_ERROR_INVALID_VALUE, "only managed and pageable memory has a location to ask for");
    }
    const std::uint64_t step = std::max<std::uint64_t>(samplingBytes, getpagesize());
    for (std::uint64_t offset = 0; offset < size; offset += summaryBytes) {
      const MemoryLocation found =
          commonestLocation(managed.get(), {address + offset, std::min(summaryBytes, size - offset)}, step);
      *locations++ = {found.type, {found.id}};
    }
  });
}
