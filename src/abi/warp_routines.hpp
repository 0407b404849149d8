#pragma once

// Work that the 32 lanes of a warp do together, in one call of the device layer: the matrix instructions.
//
// Matrices are cut into tiles of 8 lines, where a line is a row of A or of an accumulator, or a column of B.
// Lanes 4g to 4g + 3 hold line g of a tile, a quarter each: one word of a factor's elements (one double), or
// two elements of an accumulator. Tiles are listed along their lines first. A double is two words, low first.

#include <array>
#include <cstdint>

namespace nogpu::abi {

inline constexpr unsigned kWarpRoutineWords = 144;

// Inputs, by index and lane. The outputs replace the first of them.
struct alignas(128) WarpWords : std::array<std::array<std::uint32_t, 32>, kWarpRoutineWords> {};

// Each takes the structure named as its detail.
enum class WarpRoutine : std::uint8_t {
  // Product: (C, A, B, metadata if sparse, then if scaled A's scales and selector and B's) -> D.
  // A selector has the byte in its low half and the thread in its high half.
  Multiply,
  // Product: (D, A or its descriptor, B's descriptor, the warp's rank in its group, whether to add D,
  // metadata if sparse) -> D
  MultiplyInGroup,
  MultiplyInQuadPairs,  // QuadPairProduct: (A, B, C) -> D, all in the instruction's own layout
  LoadFragment,         // FragmentTransfer: (address low, address high, stride in elements) -> tiles
  StoreFragment,        // FragmentTransfer: (address low, address high, stride in elements, tiles)
  LoadRows,             // RowTransfer: (the shared address of a row) -> registers
  StoreRows,            // RowTransfer: (the shared address of a row, registers)
  Transpose,            // (a tile of 16-bit elements) -> its transpose
};

enum class MatrixElement : std::uint8_t {
  F16,
  Bf16,
  Tf32,
  F64,
  E4m3,
  E5m2,
  E3m2,
  E2m3,
  E2m1InByte,
  E2m1,
  S8,
  U8,
  S4,
  U4,
  BitAnd,
  BitXor,
};

struct Product {
  MatrixElement a : 4;
  MatrixElement b : 4;
  std::uint32_t rowTiles : 3;
  std::uint32_t lastColumnTile : 5;
  std::uint32_t depthLog2 : 2;  // of the tiles along a line of B
  std::uint32_t halfSums : 1;
  std::uint32_t saturates : 1;
  std::uint32_t sparse : 1;
  std::uint32_t selectorOrRounding : 2;  // the sparsity selector, or a Rounding for doubles
  std::uint32_t scales : 3;              // along a line, or 0
  std::uint32_t scalesAreE4m3 : 1;
  std::uint32_t aInShared : 1;
  std::uint32_t aTransposed : 1;
  std::uint32_t bTransposed : 1;
  std::uint32_t negates : 2;
};

struct QuadPairProduct {
  bool aIsRowMajor;
  bool bIsRowMajor;
  bool halfC;
  bool halfD;
};

struct FragmentTransfer {
  std::uint32_t elementBits : 8;
  std::uint32_t tileWords : 4;  // in each lane
  std::uint32_t lineTiles : 4;
  std::uint32_t depthTiles : 4;
  std::uint32_t transposed : 1;  // memory runs across the lines
  std::uint32_t inShared : 11;   // else the address is generic
};

struct RowTransfer {
  std::uint8_t registers;
  std::uint8_t elementBits;  // in memory: 16, 8, 6 or 4
  bool transposed;
  bool signedNibbles;  // a row is then 8 bytes of them
};

}  // namespace nogpu::abi
