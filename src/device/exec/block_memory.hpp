#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "device/device_view.hpp"

namespace nogpu::device {

// Device memory for running blocks. Their shared and local memory lies in the unified range, so that a
// generic access needs no test of which space it is in.
class BlockMemoryPool {
 public:
  explicit BlockMemoryPool(DeviceView& memory) : memory_(memory) {}

  class Lease {
   public:
    Lease(BlockMemoryPool& pool, std::uint64_t leastBytes);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::uint64_t address() const { return address_; }
    std::byte* host() const { return pool_.memory_.window() + (address_ - pool_.memory_.unifiedBase()); }

   private:
    BlockMemoryPool& pool_;
    std::uint64_t bytes_;
    std::uint64_t address_ = 0;
  };

  ~BlockMemoryPool();
  BlockMemoryPool(const BlockMemoryPool&) = delete;
  BlockMemoryPool& operator=(const BlockMemoryPool&) = delete;

 private:
  DeviceView& memory_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::vector<std::uint64_t>> freeBySize_;
};

}  // namespace nogpu::device
