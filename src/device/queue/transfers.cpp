#include "device/queue/transfers.hpp"

#include <linux/mman.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "device/exec/launch.hpp"
#include "device/memory/address_space.hpp"

namespace nogpu::device {
namespace {

// Up to this size, handing a transfer to a worker takes longer than doing it.
constexpr std::uint64_t kInlineBytes = 256 << 10;
constexpr std::uint64_t kChunkBytes = kLargePageBytes;

// A place within an extent.
struct Position {
  std::uint64_t x, y, z;
  std::byte* in(const PitchedBytes& side) const {
    return side.first + (z * side.slicePitch) + (y * side.rowPitch) + x;
  }
};

// Calls visit(position, count) for each part of a row among the extent's bytes [begin, end).
template <typename Visit>
void forEachRun(Extent extent, std::uint64_t begin, std::uint64_t end, const Visit& visit) {
  const std::uint64_t row = begin / extent.width;
  Position position{begin % extent.width, row % extent.height, row / extent.height};
  while (begin < end) {
    const std::uint64_t count = std::min(extent.width - position.x, end - begin);
    visit(position, count);
    begin += count;
    position = position.y + 1 < extent.height ? Position{0, position.y + 1, position.z}
                                              : Position{0, 0, position.z + 1};
  }
}

// Shared mappings get large pages only on request. They save most of a first write's faults, and later speed
// up every kernel that reads them. Only a page that is about to be written whole is asked for, so memory
// stays lazy.
std::byte* forWriting(const PitchedBytes& to, Position position, std::uint64_t count) {
  std::byte* place = position.in(to);
  if (to.keepAlive && count == kLargePageBytes &&
      reinterpret_cast<std::uintptr_t>(place) % kLargePageBytes == 0) {
    madvise(place, 1, MADV_POPULATE_WRITE);
    madvise(place, count, MADV_COLLAPSE);  // if it fails, small pages serve
  }
  return place;
}

void copyPart(const PitchedBytes& to, const PitchedBytes& from, Extent extent, std::uint64_t begin,
              std::uint64_t end) {
  forEachRun(extent, begin, end, [&](Position position, std::uint64_t count) {
    std::memmove(forWriting(to, position, count), position.in(from), count);
  });
}

void fillRun(std::byte* to, std::uint32_t pattern, std::uint64_t count) {
  constexpr std::uint32_t kEveryByte = 0x01010101;
  if (const std::uint32_t low = pattern & 0xff; pattern == low * kEveryByte) {
    std::memset(to, static_cast<int>(low), count);
    return;
  }
  const std::uint64_t words = count / sizeof pattern;
  for (std::uint64_t i = 0; i < words; ++i) std::memcpy(to + (i * sizeof pattern), &pattern, sizeof pattern);
  std::memcpy(to + (words * sizeof pattern), &pattern, count % sizeof pattern);
}

// For the checkers, and otherwise empty.
using Boxes = std::vector<abi::BoxCopy>;

Boxes boxesOf(const PitchedBytes& to, const PitchedBytes& from, Extent extent) {
  if (abi::eventSink == nullptr) return {};
  const auto boxOf = [&](const PitchedBytes& side) {
    return abi::Box{side.first, extent.width, extent.height, extent.depth, side.rowPitch, side.slicePitch};
  };
  return {{boxOf(to), boxOf(from)}};
}

// Work on each byte of an extent, which the workers share if it is large.
template <typename DoPart>
class Transfer final : public Command {
 public:
  Transfer(std::uint64_t bytes, Boxes boxes, DoPart doPart)
      : bytes_(bytes), boxes_(std::move(boxes)), doPart_(std::move(doPart)) {}

  Progress start(Activity& activity) override {
    if (bytes_ == 0 || activity.context().aborted()) return Progress::Finished;
    if (activity.order()) activity.order()->copy(boxes_);
    if (bytes_ <= kInlineBytes) {
      doPart_(0, bytes_);
      return Progress::Finished;
    }
    startChunks(
        divideRoundingUp(bytes_, kChunkBytes), activity.priority(),
        [this](std::size_t chunk) {
          doPart_(chunk * kChunkBytes, std::min(bytes_, (chunk + 1) * kChunkBytes));
        },
        [&activity] { activity.finish(); });
    return Progress::Running;
  }

 private:
  std::uint64_t bytes_;
  Boxes boxes_;
  DoPart doPart_;
};

template <typename DoPart>
CommandPtr makeTransfer(Extent extent, Boxes boxes, DoPart doPart) {
  return std::make_shared<Transfer<DoPart>>(extent.bytes(), std::move(boxes), std::move(doPart));
}

}  // namespace

CommandPtr makeCopy(PitchedBytes to, PitchedBytes from, Extent extent) {
  Boxes boxes = boxesOf(to, from, extent);
  return makeTransfer(
      extent, std::move(boxes),
      [to = std::move(to), from = std::move(from), extent](std::uint64_t begin, std::uint64_t end) {
        copyPart(to, from, extent, begin, end);
      });
}

CommandPtr makeFill(PitchedBytes to, std::uint32_t pattern, Extent extent) {
  Boxes boxes = boxesOf(to, {}, extent);
  return makeTransfer(extent, std::move(boxes),
                      [to = std::move(to), pattern, extent](std::uint64_t begin, std::uint64_t end) {
                        forEachRun(extent, begin, end, [&](Position position, std::uint64_t count) {
                          fillRun(forWriting(to, position, count), pattern, count);
                        });
                      });
}

// The copies are laid end to end, so that the workers share them by bytes whatever their sizes.
CommandPtr makeCopyBatch(CopyBatch batch) {
  std::vector<std::uint64_t> starts(batch.copies.size() + 1);
  for (std::size_t i = 0; i < batch.copies.size(); ++i) starts[i + 1] = starts[i] + batch.copies[i].bytes;
  const Extent all{starts.back()};
  Boxes boxes;
  if (abi::eventSink != nullptr) {
    for (const auto [to, from, bytes] : batch.copies) boxes.push_back({{to, bytes}, {from, bytes}});
  }
  return makeTransfer(
      all, std::move(boxes),
      [batch = std::move(batch), starts = std::move(starts)](std::uint64_t begin, std::uint64_t end) {
        for (std::size_t i = std::ranges::upper_bound(starts, begin) - starts.begin() - 1; starts[i] < end;
             ++i) {
          const std::uint64_t skipped = std::max(begin, starts[i]) - starts[i];
          const CopyBatch::Copy& copy = batch.copies[i];
          std::memmove(copy.to + skipped, copy.from + skipped,
                       std::min(copy.bytes, end - starts[i]) - skipped);
        }
      });
}

PitchedBytes snapshot(const PitchedBytes& from, Extent extent) {
  const auto buffer = std::make_shared<std::vector<std::byte>>(extent.bytes());
  PitchedBytes copy{buffer->data(), extent.width, extent.width * extent.height, buffer};
  copyPart(copy, from, extent, 0, extent.bytes());
  return copy;
}

}  // namespace nogpu::device
