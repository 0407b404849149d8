#pragma once

// wgmma. Each warp of the group computes its own 16 rows, from fragments that it fetches from shared memory.

#include "abi/matrix_descriptor.hpp"
#include "device/routines/matrix/product.hpp"
#include "device/routines/matrix/transfers.hpp"

namespace nogpu::device::matrix {

// Takes the descriptor's two words.
inline abi::MatrixDescriptor matrixAt(const Words* descriptor, bool transposed) {
  return {descriptor[0][0] | (std::uint64_t{descriptor[1][0]} << 32), transposed};
}

inline void fetch(const abi::MatrixDescriptor& matrix, unsigned firstLineTile, unsigned lineTiles,
                  unsigned depth, Words* words, WarpMemory memory) {
  for (unsigned line = firstLineTile; line < firstLineTile + lineTiles; ++line) {
    for (unsigned part = 0; part < depth; ++part) {
      const std::uint32_t corner = matrix.cornerOf(line, part);
      const unsigned pitch = matrix.pitch();
      // Swizzling keeps a row within its 128 bytes, and shared memory ends at a multiple of that.
      const std::byte* shared =
          memory.reach(abi::Space::Shared, Direction::Load, {corner, pitch, 8, kRowBytes, kRowBytes}) -
          corner;
      Words tile;
      moveRows<Direction::Load, 8>(
          tile, [&](unsigned row) { return shared + matrix.swizzled(corner + (row * pitch)); });
      *words++ = matrix.isTransposed() ? transposeHalves(tile) : tile;
    }
  }
}

template <unsigned RowTiles>
void multiplyInGroup(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& scratch) {
  const auto product = bitsAs<abi::Product>(detail);
  const Words* a = words + sumWords(product);
  const Words* descriptor = a + (product.aInShared != 0 ? 2 : 4);
  const unsigned rank = descriptor[2][0];
  if (descriptor[3][0] == 0) std::memset(words, 0, sumWords(product) * sizeof(Words));
  if (product.aInShared != 0) {
    fetch(matrixAt(a, product.aTransposed != 0), 2 * rank, 2, 2, scratch.sharedA, memory);
    a = scratch.sharedA;
  }
  fetch(matrixAt(descriptor, product.bTransposed != 0), 0, product.lastColumnTile + 1,
        1U << product.depthLog2, scratch.sharedB, memory);
  multiplySinglesOrBits<RowTiles>(product, {words, a, scratch.sharedB, descriptor + 4}, scratch);
}

}  // namespace nogpu::device::matrix
