#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace nogpu::device {

struct Mapping;

// Memory as the kernels of one context see it (see abi/address_layout.hpp). Any thread may call it.
class DeviceView {
 public:
  virtual ~DeviceView() = default;

  virtual int ordinal() const { return 0; }
  virtual std::uint64_t unifiedBase() const = 0;
  virtual std::byte* window() const = 0;

  // Where the bytes can be reached, or null unless kernels may touch them all. Covers registered host memory.
  virtual std::byte* translate(std::uint64_t address, std::uint64_t size) const = 0;
  // Whether multimem operations may use the address. Sets `mapping` if it is a multicast address at all.
  virtual bool findMulticast(std::uint64_t /*address*/, bool /*writes*/, Mapping& /*mapping*/) const {
    return false;
  }
  // Whether kernels can reach another device's memory, over a link that has no atomics.
  virtual bool reachesPeersWithoutAtomics() const { return false; }
  // Warns, once for each pair of devices, if the address is in such memory.
  virtual void notePeerAtomic(std::uint64_t /*address*/) const {}
  // Registered host memory lies outside the unified range, so kernels then need slower code.
  virtual bool hasRegisteredHostMemory() const = 0;
  // Whether the host or another device could write memory that a running kernel reads.
  virtual bool sharesMemory() const = 0;
  // For fault messages: "plain host memory", "12 bytes past the end of a 400-byte allocation".
  virtual std::string describe(std::uint64_t address) const = 0;

  // Device memory for nogpu's own use: page-aligned, committed lazily, not counted against the capacity.
  virtual std::uint64_t allocateInternal(std::uint64_t size) = 0;
  virtual void freeInternal(std::uint64_t address) = 0;
};

}  // namespace nogpu::device
