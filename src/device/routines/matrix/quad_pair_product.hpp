#pragma once

// mma.m8n8k4 on f16, from sm_70: lanes 4q to 4q + 3 and the four lanes 16 above them share product q.

#include "device/routines/matrix/elements.hpp"
#include "device/routines/matrix/warp_memory.hpp"

namespace nogpu::device::matrix {

struct QuadPairPlace {
  unsigned row;
  unsigned column;
};

// The row of A, or the column of B, that a lane holds if it holds a whole one.
constexpr unsigned ownLine(unsigned lane) { return (lane % 4) + (lane / 16 * 4); }

constexpr QuadPairPlace placeOfSum(bool half, unsigned lane, unsigned index) {
  if (half) return {ownLine(lane), index};
  return {(lane & 1) + (index & 2) + (lane / 16 * 4), (index & 5) + (lane & 2)};
}

inline void multiplyInQuadPairs(std::uint32_t detail, Words* words, WarpMemory /*memory*/, Scratch& scratch) {
  const auto product = bitsAs<abi::QuadPairProduct>(detail);
  Floats* values = scratch.singles.rows;  // four of A, four of B, and eight sums
  for (unsigned index = 0; index < 16; ++index) {
    const bool half = index < 8 || product.halfC;
    values[index] =
        half ? numbersIn(words[index / 2], MatrixElement::F16, index % 2) : bitsAs<Floats>(words[index - 4]);
  }
  const auto factor = [&](const Floats* held, bool wholeLines, unsigned quad, unsigned line, unsigned k) {
    const unsigned first = (4 * quad) + (line / 4 * 16);
    return wholeLines ? held[k][first + (line % 4)] : held[line % 4][first + k];
  };
  auto* sums = reinterpret_cast<std::array<std::array<float, 8>, 8>*>(scratch.singles.columns);
  for (unsigned lane = 0; lane < 32; ++lane) {
    const unsigned quad = lane / 4 % 4;
    for (unsigned index = 0; index < 8; ++index) {
      const auto [row, column] = placeOfSum(product.halfC, lane, index);
      float sum = values[8 + index][lane];
      // The products are exact.
      for (unsigned k = 0; k < 4; ++k) {
        sum += factor(values, product.aIsRowMajor, quad, row, k) *
               factor(values + 4, !product.bIsRowMajor, quad, column, k);
      }
      sums[quad][row][column] = sum;
    }
  }
  for (unsigned index = 0; index < 8; ++index) {
    Floats results{};
    for (unsigned lane = 0; lane < 32; ++lane) {
      const auto [row, column] = placeOfSum(product.halfD, lane, index);
      results[lane] = sums[lane / 4 % 4][row][column];
    }
    if (!product.halfD) {
      words[index] = withGpuNans(results);
    } else {
      words[index / 2] =
          index % 2 == 0 ? narrowToHalves(results) : words[index / 2] | (narrowToHalves(results) << 16);
    }
  }
}

}  // namespace nogpu::device::matrix
