#pragma once

#include "device/device_view.hpp"
#include "device/memory/heap.hpp"

namespace nogpu::device {

// The heap as the kernels of one device see it.
class HeapView final : public DeviceView {
 public:
  HeapView(Heap& heap, int device) : heap_(heap), device_(device), window_(heap.space().window(device)) {}

  int ordinal() const override { return device_; }
  std::uint64_t unifiedBase() const override { return heap_.space().range().address; }
  std::byte* window() const override { return window_; }

  std::byte* translate(std::uint64_t address, std::uint64_t size) const override {
    if (heap_.space().range().holds(address, 1)) return heap_.space().translate(device_, address, size);
    return heap_.isRegistered(address, size) ? toPointer(address) : nullptr;
  }
  bool findMulticast(std::uint64_t address, bool writes, Mapping& mapping) const override {
    auto found = heap_.space().mappingAt(address);
    if (!found || !found->multicast) return false;
    mapping = *std::move(found);
    return writes ? mapping.listed.writes(device_) : mapping.listed.reads(device_);
  }
  bool reachesPeersWithoutAtomics() const override;
  void notePeerAtomic(std::uint64_t address) const override;
  bool hasRegisteredHostMemory() const override { return heap_.hasRegisteredMemory(); }
  bool sharesMemory() const override;
  std::string describe(std::uint64_t address) const override { return heap_.describe(device_, address); }

  std::uint64_t allocateInternal(std::uint64_t size) override {
    return heap_.allocate({MemoryKind::Internal, size == 0 ? 1 : size, device_})->address;
  }
  void freeInternal(std::uint64_t address) override {
    if (const auto allocation = heap_.find(address)) heap_.free(*allocation);
  }

 private:
  Heap& heap_;
  const int device_;
  std::byte* const window_;
};

}  // namespace nogpu::device
