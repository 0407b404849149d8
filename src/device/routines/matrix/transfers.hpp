#pragma once

// Tiles to and from memory: wmma.load, wmma.store, ldmatrix, stmatrix and movmatrix.

#include "device/routines/matrix/lanes.hpp"
#include "device/routines/matrix/warp_memory.hpp"

namespace nogpu::device::matrix {

// `Count` rows from the one numbered `first`, as one vector. They are joined in registers, because a wide
// load of what narrow stores have just written is slow.
template <unsigned Count, unsigned Bytes, typename Where>
Vector<std::uint64_t, Count * Bytes / 8> readRows(const Where& where, unsigned first = 0) {
  if constexpr (Count == 1) {
    return loadBytes<Vector<std::uint64_t, Bytes / 8>>(where(first));
  } else {
    return joined(readRows<Count / 2, Bytes>(where, first),
                  readRows<Count / 2, Bytes>(where, first + (Count / 2)),
                  std::make_index_sequence<Count * Bytes / 8>());
  }
}

// `where` gives the place of a row, by its number.
template <Direction Way, unsigned Count, typename Tile, typename Where>
void moveRows(Tile& tile, const Where& where) {
  constexpr unsigned kBytes = sizeof(Tile) / Count;
  if constexpr (Way == Direction::Load) {
    tile = bitsAs<Tile>(readRows<Count, kBytes>(where));
  } else {
#pragma unroll
    for (unsigned row = 0; row < Count; ++row)
      std::memcpy(where(row), reinterpret_cast<std::byte*>(&tile) + (row * kBytes), kBytes);
  }
}

inline Words transposeHalves(Words tile) {
  return bitsAs<Words>(transpose<8, 8>(bitsAs<Vector<std::uint16_t, 64>>(tile)));
}

// A tile of which each lane holds `Count` words. `Element` matters only where memory runs across its lines.
template <Direction Way, unsigned Count, typename Element, bool Transposed, typename Where>
void moveTile(Words* words, const Where& where) {
  constexpr unsigned kLineLength = kRowBytes * Count / sizeof(Element);
  using InWords = Vector<std::uint32_t, 32 * Count>;
  using Tile = Vector<Element, 8 * kLineLength>;
  Tile tile;
  if constexpr (Way == Direction::Store) {
    tile = bitsAs<Tile>(transpose<Count, 32>(loadBytes<InWords>(words)));
    if constexpr (Transposed) tile = transpose<8, kLineLength>(tile);
  }
  moveRows<Way, Transposed ? kLineLength : 8>(tile, where);
  if constexpr (Way == Direction::Load) {
    if constexpr (Transposed) tile = transpose<kLineLength, 8>(tile);
    const InWords byWord = transpose<32, Count>(bitsAs<InWords>(tile));
    std::memcpy(words, &byWord, sizeof byWord);
  }
}

template <Direction Way, unsigned Count, typename Element, bool Transposed>
void moveFragment(abi::FragmentTransfer transfer, Words* words, WarpMemory memory) {
  const std::uint64_t start = words[0][0] | (std::uint64_t{words[1][0]} << 32);
  const std::uint64_t stride = std::uint64_t{words[2][0]} * transfer.elementBits / 8;
  const abi::Space space = transfer.inShared != 0 ? abi::Space::Shared : abi::Space::Global;
  // What one lane moves at once.
  constexpr unsigned kAlignment = Transposed ? sizeof(Element) : 4 * Count;
  constexpr unsigned kLineBytes = kRowBytes * Count;
  const unsigned lines = 8 * transfer.lineTiles;
  const unsigned depthBytes = kLineBytes * transfer.depthTiles;
  constexpr unsigned kElementBytes = sizeof(Element);
  std::byte* matrix = memory.reach(
      space, Way,
      Transposed ? Rows{start, stride, depthBytes / kElementBytes, lines * kElementBytes, kAlignment}
                 : Rows{start, stride, lines, depthBytes, kAlignment});
  const std::uint64_t lineStep = 8 * (Transposed ? kElementBytes : stride);
  const std::uint64_t depthStep = Transposed ? stride * (kLineBytes / kElementBytes) : kLineBytes;
  if (Way == Direction::Store) words += 3;
  for (unsigned line = 0; line < transfer.lineTiles; ++line) {
    for (unsigned depth = 0; depth < transfer.depthTiles; ++depth, words += Count) {
      std::byte* corner = matrix + (line * lineStep) + (depth * depthStep);
      moveTile<Way, Count, Element, Transposed>(words, [&](unsigned row) { return corner + (row * stride); });
    }
  }
}

template <Direction Way, unsigned Count, typename... Element>
void moveFragmentOf(abi::FragmentTransfer transfer, Words* words, WarpMemory memory) {
  if (transfer.tileWords != Count) return;
  if (transfer.transposed == 0) {
    moveFragment<Way, Count, std::uint32_t, false>(transfer, words, memory);
  } else {
    ((transfer.elementBits == 8 * sizeof(Element)
          ? moveFragment<Way, Count, Element, true>(transfer, words, memory)
          : void()),
     ...);
  }
}

template <Direction Way>
void transferFragment(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& /*scratch*/) {
  const auto transfer = bitsAs<abi::FragmentTransfer>(detail);
  if constexpr (Way == Direction::Load) {
    moveFragmentOf<Way, 1, std::uint8_t, std::uint16_t, std::uint32_t>(transfer, words, memory);
    moveFragmentOf<Way, 2, std::uint32_t, std::uint64_t>(transfer, words, memory);
  } else {
    moveFragmentOf<Way, 1, std::uint16_t>(transfer, words, memory);
    moveFragmentOf<Way, 2, std::uint32_t>(transfer, words, memory);
  }
  moveFragmentOf<Way, 4, std::uint64_t>(transfer, words, memory);
}

// Each row starts with sixteen fields of that many bits, which become bytes.
inline Words unpackFields(Words tile, unsigned bits) {
  Words bytes{};
  for (unsigned lane = 0; lane < 32; ++lane) {
    const auto* row = reinterpret_cast<const std::byte*>(&tile) + (lane / 4 * kRowBytes);
    const auto fields = loadBytes<std::uint32_t>(row + (lane % 4 * bits / 2));
    for (unsigned index = 0; index < 4; ++index)
      bytes[lane] |= ((fields >> (index * bits)) & ((1U << bits) - 1)) << (8 * index);
  }
  return bytes;
}

inline Words loadSignedNibbles(const std::uint32_t* addresses, WarpMemory memory) {
  constexpr unsigned kBytes = 8;
  Vector<std::uint16_t, 32> quarters;
  moveRows<Direction::Load, 8>(quarters, [&](unsigned row) {
    return memory.reach(abi::Space::Shared, Direction::Load, {addresses[row], 0, 1, kBytes, kBytes});
  });
  Words bytes = __builtin_convertvector(quarters, Words);
  bytes = (bytes | (bytes << 8)) & 0x00FF00FF;
  bytes = (bytes | (bytes << 4)) & 0x0F0F0F0F;
  return bytes | ((bytes & 0x08080808) * (0xF0 / 8));
}

inline void loadRows(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& /*scratch*/) {
  const auto transfer = bitsAs<abi::RowTransfer>(detail);
  const auto addresses = bitsAs<std::array<std::uint32_t, 32>>(words[0]);
  if (transfer.signedNibbles) {
    for (unsigned index = 0; index < transfer.registers; ++index)
      words[index] = loadSignedNibbles(&addresses[8 * index], memory);
    return;
  }
  const std::byte* shared = memory.reachEach(Direction::Load, words[0], 8 * transfer.registers);
  for (unsigned index = 0; index < transfer.registers; ++index) {
    Words tile;
    moveRows<Direction::Load, 8>(tile, [&](unsigned row) { return shared + addresses[(8 * index) + row]; });
    if (transfer.elementBits < 8) tile = unpackFields(tile, transfer.elementBits);
    words[index] = transfer.transposed && transfer.elementBits == 16 ? transposeHalves(tile) : tile;
  }
  if (!transfer.transposed || transfer.elementBits == 16) return;
  for (unsigned index = 0; index < transfer.registers; index += 2) {
    const auto square = transpose<16, 16>(loadBytes<Vector<std::uint8_t, 256>>(words + index));
    std::memcpy(words + index, &square, sizeof square);
  }
}

// stmatrix.m16n8: a lane has two adjacent rows in memory, at the bytes g and g + 8.
constexpr unsigned storedByte(unsigned index) {
  const unsigned row = index / kRowBytes;
  const unsigned byte = index % kRowBytes;
  return (4 * ((4 * (byte % 8)) + (row / 2))) + (2 * (byte / 8)) + (row % 2);
}

inline void storeRows(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& /*scratch*/) {
  const auto transfer = bitsAs<abi::RowTransfer>(detail);
  std::byte* shared = memory.reachEach(Direction::Store, words[0], 8 * transfer.registers);
  for (unsigned index = 0; index < transfer.registers; ++index) {
    Words tile = words[1 + index];
    if (transfer.elementBits == 8) {
      tile = bitsAs<Words>(permute<128, storedByte>(bitsAs<Vector<std::uint8_t, 128>>(tile)));
    } else if (transfer.transposed) {
      tile = transposeHalves(tile);
    }
    moveRows<Direction::Store, 8>(tile, [&](unsigned row) { return shared + words[0][(8 * index) + row]; });
  }
}

inline void transposeInPlace(std::uint32_t /*detail*/, Words* words, WarpMemory /*memory*/,
                             Scratch& /*scratch*/) {
  words[0] = transposeHalves(words[0]);
}

}  // namespace nogpu::device::matrix
