#pragma once

#include <string_view>

#include "abi/kernel_context.hpp"
#include "device/device_view.hpp"

namespace nogpu::device {

// A place in the shared memory of one of a cluster's blocks.
struct SharedPlace {
  unsigned rank = 0;
  std::uint32_t offset = 0;
};

// Memory as one block's asynchronous operations see it. A bad address throws Error, which calls it `role`.
class ClusterMemory {
 public:
  ClusterMemory(const abi::KernelContext& block, const DeviceView& device) : block_(block), device_(device) {}

  int ordinal() const { return device_.ordinal(); }
  unsigned ownRank() const { return block_.clusterRank; }
  unsigned blocks() const { return block_.clusterSize.count(); }

  // Both take an address of the shared::cluster window.
  SharedPlace locate(std::uint64_t address, std::string_view role) const;
  SharedPlace locateOwn(std::uint64_t address, std::string_view role) const;

  std::byte* shared(SharedPlace place, std::uint64_t size, unsigned alignment, std::string_view role) const;
  std::uint64_t* barrier(SharedPlace place) const;
  std::byte* global(std::uint64_t address, std::uint64_t size, unsigned alignment,
                    std::string_view role) const;
  // Null unless all the bytes can be reached.
  std::byte* findGlobal(std::uint64_t address, std::uint64_t size) const;

 private:
  bool isOnChip(std::uint64_t address) const;

  const abi::KernelContext& block_;
  const DeviceView& device_;
};

void requireAligned(std::uint64_t address, unsigned alignment, std::string_view role);

}  // namespace nogpu::device
