#pragma once

#include <cstdint>

#include "device/memory/heap.hpp"

namespace nogpu::device {

// Bytes that count against a device's capacity, or the host's, while this lives.
class Charge {
 public:
  // Throws Error 2.
  Charge(Heap& heap, MemoryKind kind, int device, std::uint64_t bytes);
  ~Charge();
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  std::uint64_t bytes() const { return bytes_; }

 private:
  Heap& heap_;
  const ArenaId account_;
  const std::uint64_t bytes_;
};

// Whole large pages with an access list of their own, from which pools and graphs allocate.
// It does not count against any capacity. Thread-safe.
class Region {
 public:
  // Its own device may write it at first, or the host for other kinds than Device.
  Region(Heap& heap, MemoryKind kind, int device, std::uint64_t size);
  ~Region();
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  AddressRange range() const { return block_.range; }
  // Where nogpu itself reaches one of its addresses.
  std::byte* bytes(std::uint64_t address) const;
  void setAccess(const AccessList& access) const;
  void discardPages() const;

 private:
  int owner() const { return arena_.kind == MemoryKind::Device ? arena_.device : kHost; }

  Heap& heap_;
  const ArenaId arena_;
  const Block block_;
};

// Pages of another process's memory, mapped here.
class ForeignPages {
 public:
  // `bytes` lies in the file. Throws Error 1 if it does not.
  ForeignPages(Heap& heap, MemoryFile file, AddressRange bytes, Reach reach, int device,
               const AccessList& access);
  ~ForeignPages();
  ForeignPages(const ForeignPages&) = delete;
  ForeignPages& operator=(const ForeignPages&) = delete;

  std::uint64_t address() const { return address_; }
  AddressRange mapping() const { return mapped_; }

 private:
  Heap& heap_;
  const MemoryFile file_;
  AddressRange reserved_;
  AddressRange mapped_;
  std::uint64_t address_ = 0;
};

}  // namespace nogpu::device
