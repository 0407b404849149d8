#pragma once

#include "device/memory/multicast.hpp"
#include "driver/virtual_memory.hpp"

// What multicast objects and logical endpoints share. Bad arguments throw Error 1.
namespace nogpu::driver {

// Memory that a program asks to bind.
struct OfferedMemory {
  Placement placement;
  bool isShareable;
  int file;
  device::AddressRange bytesInFile;
  std::uint64_t offset;  // of the first byte to bind
  std::shared_ptr<const void> pages;
  std::shared_ptr<abi::MemoryWatch> watch;  // if the checkers know which of its bytes are written

  // The device that it is bound for.
  CUdevice member(std::optional<CUdevice> named) const;
  void bindTo(device::MulticastObject& object, int gpu, device::AddressRange range,
              std::uint64_t occupied) const;
};

OfferedMemory offerOf(const std::shared_ptr<PhysicalMemory>& memory, std::uint64_t offset);
OfferedMemory offerAt(CUdeviceptr address);

void requireTeamSize(unsigned members);
// Whole pages of it.
void requireWithin(const device::MulticastObject& object, device::AddressRange range);

}  // namespace nogpu::driver
