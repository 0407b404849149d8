#include "device/async/cluster_memory.hpp"

#include "support/error.hpp"

namespace nogpu::device {

void requireAligned(std::uint64_t address, unsigned alignment, std::string_view role) {
  if (address % alignment == 0) return;
  fail(CUDA_ERROR_MISALIGNED_ADDRESS, "{}, at {:#x}, is not aligned to {} bytes", role, address, alignment);
}

SharedPlace ClusterMemory::locate(std::uint64_t address, std::string_view role) const {
  const std::uint64_t window = address / abi::kSharedWindowBytes;
  if (window > blocks())
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} is not in the shared memory of any block of the cluster", role);
  return {window == 0 ? ownRank() : static_cast<unsigned>(window - 1),
          static_cast<std::uint32_t>(address % abi::kSharedWindowBytes)};
}

SharedPlace ClusterMemory::locateOwn(std::uint64_t address, std::string_view role) const {
  const SharedPlace place = locate(address, role);
  if (place.rank != ownRank()) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} must be in the block's own shared memory, not in that of rank {}",
         role, place.rank);
  }
  return place;
}

std::byte* ClusterMemory::shared(SharedPlace place, std::uint64_t size, unsigned alignment,
                                 std::string_view role) const {
  requireAligned(place.offset, alignment, role);
  if (size > block_.sharedBytes || place.offset > block_.sharedBytes - size) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "{}, {} bytes at shared address {:#x}, is outside the block's shared memory", role, size,
         place.offset);
  }
  const std::ptrdiff_t blocksAway = static_cast<int>(place.rank - ownRank());
  return block_.shared + (blocksAway * abi::kSharedWindowBytes) + place.offset;
}

std::uint64_t* ClusterMemory::barrier(SharedPlace place) const {
  return reinterpret_cast<std::uint64_t*>(shared(place, 8, 8, "the mbarrier"));
}

bool ClusterMemory::isOnChip(std::uint64_t address) const {
  return address - block_.clusterWindow < std::uint64_t{blocks()} * abi::kSharedWindowBytes ||
         address - block_.localWindow < block_.localBytes;
}

std::byte* ClusterMemory::findGlobal(std::uint64_t address, std::uint64_t size) const {
  return isOnChip(address) ? nullptr : device_.translate(address, size);
}

std::byte* ClusterMemory::global(std::uint64_t address, std::uint64_t size, unsigned alignment,
                                 std::string_view role) const {
  requireAligned(address, alignment, role);
  if (size == 0) return nullptr;
  if (std::byte* host = findGlobal(address, size)) return host;
  if (isOnChip(address)) fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} cannot be in shared or local memory", role);
  const std::uint64_t culprit = device_.translate(address, 1) == nullptr ? address : address + size - 1;
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{}, {} bytes at {:#x}: {}", role, size, address,
       device_.describe(culprit));
}

}  // namespace nogpu::device
