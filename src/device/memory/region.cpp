#include "device/memory/region.hpp"

#include <unistd.h>

#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

int arenaDevice(MemoryKind kind, int device) { return kind == MemoryKind::Device ? device : 0; }

}  // namespace

Charge::Charge(Heap& heap, MemoryKind kind, int device, std::uint64_t bytes)
    : heap_(heap), account_{kind, arenaDevice(kind, device)}, bytes_(bytes) {
  heap_.arenas().charge(account_, bytes_);
}

Charge::~Charge() { heap_.arenas().refund(account_, bytes_); }

Region::Region(Heap& heap, MemoryKind kind, int device, std::uint64_t size)
    : heap_(heap),
      arena_{kind, arenaDevice(kind, device), true},
      block_(heap.arenas().take(arena_, std::max(size, kLargePageBytes))) {
  AccessList access;
  access.allow(owner(), true, true);
  setAccess(access);
}

Region::~Region() { heap_.arenas().give(arena_, block_); }

std::byte* Region::bytes(std::uint64_t address) const { return heap_.space().place(owner(), address); }

void Region::setAccess(const AccessList& access) const {
  heap_.space().setAccess(block_.range.address, access);
}

void Region::discardPages() const { heap_.arenas().discardPages(block_.range); }

ForeignPages::ForeignPages(Heap& heap, MemoryFile file, AddressRange bytes, Reach reach, int device,
                           const AccessList& access)
    : heap_(heap), file_(std::move(file)) {
  if (bytes.size == 0 || !AddressRange{0, file_.size()}.holds(bytes.address, bytes.size)) {
    fail(CUDA_ERROR_INVALID_VALUE, "the handle is damaged: it names bytes that its process does not have");
  }
  const std::uint64_t inPage = bytes.address % getpagesize();
  reserved_ = heap_.space().reserve(alignUp(inPage + bytes.size, kLargePageBytes));
  mapped_ = {reserved_.address, alignUp(inPage + bytes.size, getpagesize())};
  address_ = mapped_.address + inPage;
  try {
    heap_.space().map({mapped_, file_.descriptor(), bytes.address - inPage, reach, device, true, access});
  } catch (const Error&) {
    heap_.space().release(reserved_);
    throw;
  }
  heap_.noteSharing();
}

ForeignPages::~ForeignPages() {
  heap_.space().unmap(mapped_.address);
  heap_.space().release(reserved_);
}

}  // namespace nogpu::device
