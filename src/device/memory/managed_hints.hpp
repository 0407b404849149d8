#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "device/memory/range_allocator.hpp"

namespace nogpu::device {

struct MemoryLocation {
  CUmemLocationType type = CU_MEM_LOCATION_TYPE_INVALID;
  int id = 0;
  bool operator==(const MemoryLocation&) const = default;
};

struct PageHints {
  bool readMostly = false;
  MemoryLocation preferred;
  MemoryLocation lastPrefetch;
  std::set<int> accessedBy;  // devices, and CU_DEVICE_CPU
};

// What the program has said about the pages of a managed allocation. No page moves: it can only be read back.
class ManagedHints {
 public:
  // Both widen `range` to whole pages.
  void update(AddressRange range, const std::function<void(PageHints&)>& change);
  // The hints on which all the pages agree.
  PageHints common(AddressRange range) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::uint64_t, PageHints> runs_;  // each lasts until the next; empty if there are no hints
};

}  // namespace nogpu::device
