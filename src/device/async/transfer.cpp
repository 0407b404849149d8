#include "device/async/transfer.hpp"

#include <cstring>

#include "device/async/reductions.hpp"

namespace nogpu::device {
namespace {

constexpr std::size_t kPieceBytes = 16;

// Calls move(place, offset in the run, size) for each part that is adjacent in memory.
template <typename Move>
void forEachPiece(const Transfer& transfer, CopyRegion::Run run, Swizzle swizzle, const Move& move) {
  std::size_t done = 0;
  if (swizzle.flipsHalves) {
    for (; done + 8 <= run.bytes; done += 8) move(swizzle.apply(run.place + done), done, 8);
  } else if (swizzle.mask != 0 || transfer.isStrong) {
    for (; done + kPieceBytes <= run.bytes; done += kPieceBytes)
      move(swizzle.apply(run.place + done), done, kPieceBytes);
  }
  if (done < run.bytes) move(swizzle.apply(run.place + done), done, run.bytes - done);
}

void roundToTf32(std::span<std::byte> data, bool flushes) {
  constexpr std::uint32_t kExponent = 0x7F800000;
  for (std::size_t offset = 0; offset < data.size(); offset += 4) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &data[offset], 4);
    if (flushes && (bits & kExponent) == 0) bits &= 0x80000000;
    if ((bits & kExponent) != kExponent) bits = (bits + 0xFFF + ((bits >> 13) & 1)) & ~0x1FFFU;
    std::memcpy(&data[offset], &bits, 4);
  }
}

void packSixBits(std::vector<std::byte>& data) {
  const std::size_t quads = data.size() / 4;
  for (std::size_t quad = 0; quad < quads; ++quad) {
    std::uint32_t bits = 0;
    for (unsigned index = 0; index < 4; ++index)
      bits |= (std::to_integer<std::uint32_t>(data[(4 * quad) + index]) & 0x3F) << (6 * index);
    std::memcpy(&data[3 * quad], &bits, 3);
  }
  data.resize(3 * quads);
}

void write(const Transfer& transfer, CopyRegion::Run run, const std::byte* source) {
  if (transfer.reduction != abi::CopyReduction::None) {
    reduceInto(run.place, {source, run.bytes}, transfer.reduction, transfer.element);
  } else if (transfer.byteMask != 0xFFFF) {
    for (std::size_t index = 0; index < run.bytes; ++index) {
      if (((transfer.byteMask >> (index % kPieceBytes)) & 1) != 0) run.place[index] = source[index];
    }
  } else {
    forEachPiece(transfer, run, transfer.to.swizzle,
                 [&](std::byte* place, std::size_t offset, std::size_t size) {
                   std::memmove(place, source + offset, size);
                 });
  }
}

}  // namespace

std::size_t CopyRegion::bytes() const {
  std::size_t total = 0;
  for (const Run& run : runs) total += run.bytes;
  return total;
}

void Transfer::read() {
  if (from.runs.empty()) return;
  data.resize(from.bytes());
  std::byte* next = data.data();
  for (const CopyRegion::Run& run : from.runs) {
    if (run.place != nullptr) {
      forEachPiece(*this, run, from.swizzle,
                   [&](const std::byte* place, std::size_t offset, std::size_t size) {
                     std::memcpy(next + offset, place, size);
                   });
    } else if (fill != 0) {
      for (std::size_t index = 0; index < run.bytes; ++index)
        next[index] = static_cast<std::byte>(fill >> (8 * (index % 2)));
    }
    next += run.bytes;
  }
  from.runs.clear();
  if (conversion == Conversion::PackSixBits) {
    packSixBits(data);
  } else if (conversion != Conversion::None) {
    roundToTf32(data, conversion == Conversion::ToTf32Ftz);
  }
}

void Transfer::land() {
  const bool isReady = from.runs.size() == 1 && from.runs[0].place != nullptr && from.swizzle.mask == 0 &&
                       conversion == Conversion::None;
  if (!isReady) read();
  const std::byte* source = isReady ? from.runs[0].place : data.data();
  for (const CopyRegion::Run& run : to.runs) {
    if (run.place != nullptr) write(*this, run, source);
    source += run.bytes;
  }
}

}  // namespace nogpu::device
