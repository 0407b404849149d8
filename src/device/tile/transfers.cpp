#include "device/tile/transfers.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "abi/address_layout.hpp"
#include "device/tile/boxes.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint64_t kPageBytes = 4096;
constexpr std::uint64_t kCacheLineBytes = 64;
// The processor's own prefetching needs longer runs than a tile's rows to get going.
constexpr std::uint64_t kPrefetchedBytes = 2048;
// Rows a power of two apart would only push each other out of the first level.
constexpr int kSecondLevelCache = 2;
constexpr std::uint32_t kAdjacentElements = 16;

template <std::uint64_t Size, bool Writes>
class Transfer {
 public:
  explicit Transfer(abi::KernelContext& context)
      : context_(context), window_(context.window), unifiedBase_(context.unifiedBase) {}

  void box(std::byte* tile, std::uint64_t address, std::span<const abi::TileAxis> axes, std::uint64_t step) {
    const Runs runs = runsOf(axes, Size);
    if (runs.axes.empty()) return run(tile, address, runs.bytes);
    const abi::TileAxis rows = runs.axes.back();
    const std::uint64_t ahead = kPrefetchedBytes / std::max(runs.bytes, kCacheLineBytes);
    forEachIndex(runs.axes.first(runs.axes.size() - 1), tile, address, [&](std::byte* own, std::uint64_t at) {
      for (std::uint64_t row = 0; row < rows.count; ++row, own += rows.tileStride, at += rows.memoryStride) {
        if (runs.bytes == Size) {
          element(own, at);
          continue;
        }
        // A loop's next box most likely lies one more step on.
        if (ahead != 0 && step != 0) prefetch(at + step, runs.bytes);
        if (ahead != 0 && step == 0 && row + ahead < rows.count)
          prefetch(at + (ahead * rows.memoryStride), runs.bytes);
        run(own, at, runs.bytes);
      }
    });
  }

  void elements(std::byte* tile, const std::uint64_t* addresses, const std::uint8_t* mask,
                std::uint32_t count) {
    const std::uint32_t step = std::min(count, kAdjacentElements);
    for (std::uint32_t first = 0; first < count; first += step) {
      if (step == kAdjacentElements &&
          isOneRun(addresses + first, mask != nullptr ? mask + first : nullptr)) {
        copy(tile + (first * Size), locate(addresses[first]), kAdjacentElements * Size);
        continue;
      }
      for (std::uint32_t i = first; i < first + step; ++i) {
        if (mask == nullptr || mask[i] != 0) element(tile + (i * Size), addresses[i]);
      }
    }
  }

 private:
  bool isInWindow(std::uint64_t address) const {
    return address - unifiedBase_ < abi::kUnifiedRangeBytes && address % Size == 0;
  }

  bool liesInOnePage(std::uint64_t address, std::uint64_t bytes) const {
    return isInWindow(address) && (address % kPageBytes) + bytes <= kPageBytes;
  }

  bool isOneRun(const std::uint64_t* addresses, const std::uint8_t* mask) const {
    std::uint64_t differences = 0;
    for (std::uint32_t i = 0; i < kAdjacentElements; ++i)
      differences |= (addresses[i] - (i * Size)) ^ addresses[0];
    static constexpr std::array<std::uint8_t, kAdjacentElements> kAll{1, 1, 1, 1, 1, 1, 1, 1,
                                                                      1, 1, 1, 1, 1, 1, 1, 1};
    return differences == 0 && (mask == nullptr || std::memcmp(mask, kAll.data(), kAll.size()) == 0) &&
           liesInOnePage(addresses[0], kAdjacentElements * Size);
  }

  // Notes the address, for the fault that may follow.
  std::byte* locate(std::uint64_t address) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    context_.access.base = address;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return isInWindow(address) ? window_ + (address - unifiedBase_)
                               : context_.calls->translateHost(&context_, address, Size);
  }

  static void copy(std::byte* own, std::byte* memory, std::uint64_t bytes) {
    std::memcpy(Writes ? memory : own, Writes ? own : memory, bytes);
  }

  void element(std::byte* own, std::uint64_t address) { copy(own, locate(address), Size); }

  // A page at a time, so that the noted element is the first to fault.
  void run(std::byte* own, std::uint64_t address, std::uint64_t bytes) {
    while (bytes != 0) {
      const std::uint64_t part =
          isInWindow(address) ? std::min(bytes, kPageBytes - (address % kPageBytes)) : Size;
      copy(own, locate(address), part);
      own += part;
      address += part;
      bytes -= part;
    }
  }

  void prefetch(std::uint64_t address, std::uint64_t bytes) const {
    for (std::uint64_t offset = 0; offset < bytes; offset += kCacheLineBytes)
      __builtin_prefetch(window_ + (address - unifiedBase_) + offset, Writes ? 1 : 0, kSecondLevelCache);
  }

  abi::KernelContext& context_;
  std::byte* const window_;
  const std::uint64_t unifiedBase_;
};

template <typename Use>
void withTransfer(abi::KernelContext& context, std::uint32_t tag, const Use& use) {
  context.access.tag = std::bit_cast<abi::AccessTag>(tag);
  const auto ofSize = [&]<std::uint64_t Size> {
    return context.access.tag.writes != 0 ? use(Transfer<Size, true>(context))
                                          : use(Transfer<Size, false>(context));
  };
  switch (context.access.tag.sizeLog2) {
    case 0:
      return ofSize.template operator()<1>();
    case 1:
      return ofSize.template operator()<2>();
    case 2:
      return ofSize.template operator()<4>();
    default:
      return ofSize.template operator()<8>();
  }
}

}  // namespace

void copyTileBox(abi::KernelContext* context, std::uint32_t tag, std::byte* tile, std::uint64_t address,
                 const abi::TileAxis* axes, std::uint32_t axisCount, std::uint64_t step) {
  withTransfer(*context, tag, [&](auto transfer) { transfer.box(tile, address, {axes, axisCount}, step); });
}

void copyTileElements(abi::KernelContext* context, std::uint32_t tag, std::byte* tile,
                      const std::uint64_t* addresses, const std::uint8_t* mask, std::uint32_t count) {
  withTransfer(*context, tag, [&](auto transfer) { transfer.elements(tile, addresses, mask, count); });
}

}  // namespace nogpu::device
