#pragma once

// wgmma. Each warp of the group computes its own 16 rows, from fragments that it fetches from shared memory.

#include "device/routines/matrix/product.hpp"
#include "device/routines/matrix/transfers.hpp"

namespace nogpu::device::matrix {

// A matrix in shared memory, as its descriptor gives it.
class SharedMatrix {
 public:
  // Takes the descriptor's two words. A transposed matrix is contiguous across its lines.
  SharedMatrix(const Words* descriptor, bool transposed)
      : start_(offsetIn(descriptor[0][0])),
        leadingOffset_(offsetIn(descriptor[0][0] >> 16)),
        strideOffset_(offsetIn(descriptor[1][0])),
        baseOffset_((descriptor[1][0] >> 17) & 7),
        widthLog2_((4 - (descriptor[1][0] >> 30)) % 4),
        transposed_(transposed) {}

  void fetch(unsigned firstLineTile, unsigned lineTiles, unsigned depth, Words* words,
             WarpMemory memory) const {
    for (unsigned line = firstLineTile; line < firstLineTile + lineTiles; ++line) {
      for (unsigned part = 0; part < depth; ++part) {
        const std::uint32_t corner = cornerOf(line, part);
        const unsigned pitch = kRowBytes << widthLog2_;
        // Swizzling keeps a row within its 128 bytes, and shared memory ends at a multiple of that.
        const std::byte* shared =
            memory.reach(abi::Space::Shared, Direction::Load, {corner, pitch, 8, kRowBytes, kRowBytes}) -
            corner;
        Words tile;
        moveRows<Direction::Load, 8>(tile,
                                     [&](unsigned row) { return shared + swizzled(corner + (row * pitch)); });
        *words++ = transposed_ ? transposeHalves(tile) : tile;
      }
    }
  }

 private:
  static std::uint32_t offsetIn(std::uint32_t field) { return (field & 0x3FFF) << 4; }
  std::uint32_t widthMask() const { return (1U << widthLog2_) - 1; }

  // Tiles lie side by side up to the width of the swizzle, and then the leading offset apart. The stride
  // offset separates them in the other direction. Without a swizzle, transposing does not exchange the two.
  std::uint32_t cornerOf(unsigned line, unsigned part) const {
    const bool linesAreAdjacent = transposed_ && widthLog2_ != 0;
    const unsigned along = linesAreAdjacent ? line : part;
    const unsigned across = linesAreAdjacent ? part : line;
    return start_ + ((along & widthMask()) * kRowBytes) + ((along >> widthLog2_) * leadingOffset_) +
           (across * strideOffset_);
  }

  std::uint32_t swizzled(std::uint32_t address) const {
    return address ^ ((((address >> 7) - baseOffset_) & widthMask()) * kRowBytes);
  }

  std::uint32_t start_;
  std::uint32_t leadingOffset_;
  std::uint32_t strideOffset_;
  std::uint32_t baseOffset_;
  unsigned widthLog2_;  // of the 16-byte rows that lie side by side
  bool transposed_;
};

template <unsigned RowTiles>
void multiplyInGroup(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& scratch) {
  const auto product = bitsAs<abi::Product>(detail);
  const Words* a = words + sumWords(product);
  const Words* descriptor = a + (product.aInShared != 0 ? 2 : 4);
  const unsigned rank = descriptor[2][0];
  if (descriptor[3][0] == 0) std::memset(words, 0, sumWords(product) * sizeof(Words));
  if (product.aInShared != 0) {
    SharedMatrix(a, product.aTransposed != 0).fetch(2 * rank, 2, 2, scratch.sharedA, memory);
    a = scratch.sharedA;
  }
  SharedMatrix(descriptor, product.bTransposed != 0)
      .fetch(0, product.lastColumnTile + 1, 1U << product.depthLog2, scratch.sharedB, memory);
  multiplySinglesOrBits<RowTiles>(product, {words, a, scratch.sharedB, descriptor + 4}, scratch);
}

}  // namespace nogpu::device::matrix
