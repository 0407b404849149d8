#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "device/memory/pool_allocator.hpp"
#include "driver/locations.hpp"
#include "driver/stream.hpp"

namespace nogpu::driver {

// A stream-ordered memory pool. Its allocations keep it alive. Thread-safe.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  static std::shared_ptr<Pool> create(const CUmemPoolProps& properties);
  // From a descriptor that share() gave, in any process.
  static std::shared_ptr<Pool> import(int descriptor);
  void destroy();

  CUdeviceptr allocate(const Queue& queue, std::uint64_t size);
  // With no queue it is freed at once.
  void free(const std::shared_ptr<device::Allocation>& allocation, const Queue* queue);

  void readAttribute(CUmemPool_attribute attribute, void* value);
  void setAttribute(CUmemPool_attribute attribute, const void* value);
  void trimTo(std::uint64_t kept) { allocator_.trimTo(kept); }
  void releaseSpareMemory() { allocator_.trimBelow(threshold_); }

  device::AccessList access() const;
  void grant(const CUmemAccessDesc* grants, std::size_t count);

  int share() const;
  CUmemPoolPtrExportData exportPointer(const device::Allocation& allocation) const;
  CUdeviceptr importPointer(const CUmemPoolPtrExportData& data);
  bool isImported() const { return exporter_.has_value(); }

  CUmemPoolHandle_st* const handle = newHandle<CUmemoryPool>();
  const CUmemPoolProps properties;
  const Placement placement;

 private:
  struct Identity;

  explicit Pool(const CUmemPoolProps& requested);

  std::optional<device::FileLocator> exporter_;
  std::uint64_t id_ = device::toAddress(handle);  // that of the original, for an imported pool
  device::PoolAllocator allocator_;
  std::atomic<std::uint64_t> threshold_ = 0;
  std::array<std::atomic<int>, 3> reuse_{1, 1, 1};  // by attribute
  mutable std::mutex mutex_;
  device::AccessList access_;
  std::vector<std::weak_ptr<device::ForeignPages>> importedPages_;
};

// Null unless the allocation is from a pool.
std::shared_ptr<Pool> poolOf(const device::Allocation& allocation);

std::shared_ptr<Pool> defaultPool(CUmemAllocationType type, CUmemLocation location);
std::shared_ptr<Pool> currentPool(CUmemAllocationType type, CUmemLocation location);
void setCurrentPool(CUmemAllocationType type, CUmemLocation location, const std::shared_ptr<Pool>& pool);

// What pools do whenever the host has waited for the device.
void releaseSparePoolMemory();

}  // namespace nogpu::driver
