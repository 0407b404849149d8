#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "device/memory/region.hpp"
#include "driver/locations.hpp"

// The objects of the virtual memory API.
namespace nogpu::driver {

// Throws Error 1, which names `what`.
void requireWholePages(std::uint64_t value, const char* what);

// Pages that have no address yet, or a multicast object. Handles and mappings keep them alive.
class PhysicalMemory {
 public:
  PhysicalMemory(std::uint64_t bytes, const CUmemAllocationProp& requested);
  explicit PhysicalMemory(std::shared_ptr<device::MulticastObject> object);
  // Takes a file that share() gave.
  explicit PhysicalMemory(device::MemoryFile file);
  // From a descriptor that share() gave, in any process.
  static std::shared_ptr<PhysicalMemory> import(int descriptor);
  ~PhysicalMemory();
  PhysicalMemory(const PhysicalMemory&) = delete;
  PhysicalMemory& operator=(const PhysicalMemory&) = delete;

  int share() const;

  int file() const;
  device::AddressRange bytesInFile() const { return bytes_; }
  const CUmemAllocationProp& properties() const { return properties_; }
  const Placement& placement() const { return placement_; }
  // Null for ordinary memory.
  const std::shared_ptr<device::MulticastObject>& multicast() const { return multicast_; }

  const CUmemGenericAllocationHandle handle = newId();

 private:
  CUmemAllocationProp properties_{};
  Placement placement_;
  std::optional<device::Charge> charge_;
  std::optional<device::MemoryFile> ownFile_;  // only if it can be shared: descriptors are scarce
  device::AddressRange bytes_;
  std::shared_ptr<device::MulticastObject> multicast_;
};

// The process's reserved addresses, what is mapped at them, and the handles of physical memory. Thread-safe.
class VirtualMemory {
 public:
  CUdeviceptr reserve(std::uint64_t size, std::uint64_t alignment);
  void freeReservation(device::AddressRange range);
  // The reservation that holds `address`.
  std::optional<device::AddressRange> reservationAt(CUdeviceptr address);

  CUmemGenericAllocationHandle retain(const std::shared_ptr<PhysicalMemory>& memory);
  void release(CUmemGenericAllocationHandle handle);
  std::shared_ptr<PhysicalMemory> find(CUmemGenericAllocationHandle handle);

  void map(device::AddressRange range, const std::shared_ptr<PhysicalMemory>& memory, std::uint64_t offset);
  void unmap(device::AddressRange range);
  void grant(device::AddressRange range, const CUmemAccessDesc* grants, std::size_t count);

  struct Mapped {
    std::shared_ptr<device::Allocation> allocation;
    std::shared_ptr<PhysicalMemory> memory;
    device::AccessList access;
  };
  Mapped mappedAt(CUdeviceptr address);

 private:
  struct Reservation {
    std::uint64_t size;
    device::AddressRange padded;
  };
  struct Retained {
    std::shared_ptr<PhysicalMemory> memory;
    std::uint64_t count = 0;
  };

  bool overlapsMapping(device::AddressRange range) const;
  // Throws unless they are whole mappings with no gap between them.
  std::vector<Mapped*> mappingsFilling(device::AddressRange range);

  std::mutex mutex_;
  std::map<CUdeviceptr, Reservation> reservations_;
  std::map<CUdeviceptr, Mapped> mappings_;
  std::map<CUmemGenericAllocationHandle, Retained> handles_;
};

VirtualMemory& virtualMemory();

}  // namespace nogpu::driver
