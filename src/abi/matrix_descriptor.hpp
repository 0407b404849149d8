#pragma once

#include <cstdint>

namespace nogpu::abi {

inline constexpr unsigned kMatrixRowBytes = 16;

// Where wgmma finds a matrix in shared memory. Each tile (see warp_routines.hpp) is eight rows.
class MatrixDescriptor {
 public:
  // A transposed matrix is contiguous across its lines.
  MatrixDescriptor(std::uint64_t bits, bool transposed)
      : start_(offsetIn(bits)),
        leadingOffset_(offsetIn(bits >> 16)),
        strideOffset_(offsetIn(bits >> 32)),
        baseOffset_((bits >> 49) & 7),
        widthLog2_((4 - (bits >> 62)) % 4),
        transposed_(transposed) {}

  bool isTransposed() const { return transposed_; }
  // From one row of a tile to the next.
  std::uint32_t pitch() const { return kMatrixRowBytes << widthLog2_; }

  // Tiles lie side by side up to the width of the swizzle, and then the leading offset apart. The stride
  // offset separates them in the other direction. Without a swizzle, transposing does not exchange the two.
  std::uint32_t cornerOf(unsigned line, unsigned part) const {
    const bool linesAreAdjacent = transposed_ && widthLog2_ != 0;
    const unsigned along = linesAreAdjacent ? line : part;
    const unsigned across = linesAreAdjacent ? part : line;
    return start_ + ((along & widthMask()) * kMatrixRowBytes) + ((along >> widthLog2_) * leadingOffset_) +
           (across * strideOffset_);
  }

  std::uint32_t swizzled(std::uint32_t address) const {
    return address ^ ((((address >> 7) - baseOffset_) & widthMask()) * kMatrixRowBytes);
  }

 private:
  static std::uint32_t offsetIn(std::uint64_t field) { return (field & 0x3FFF) << 4; }
  std::uint32_t widthMask() const { return (1U << widthLog2_) - 1; }

  std::uint32_t start_;
  std::uint32_t leadingOffset_;
  std::uint32_t strideOffset_;
  std::uint32_t baseOffset_;
  unsigned widthLog2_;  // of the rows that lie side by side
  bool transposed_;
};

}  // namespace nogpu::abi
