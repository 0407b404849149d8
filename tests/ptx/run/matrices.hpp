#pragma once

// Matrices of element codes, and their products in plain loops.

#include <random>
#include <vector>

#include "ptx/forms.hpp"

namespace nogpu::ptx::testing {

struct Shape {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;
};
Shape shapeIn(const Spelling& spelling);

struct Matrix {
  Matrix(Type elementType, unsigned rowCount, unsigned columnCount)
      : type(elementType), rows(rowCount), columns(columnCount), codes(std::size_t{rowCount} * columnCount) {}

  std::uint64_t& at(unsigned row, unsigned column) { return codes.at((row * columns) + column); }
  std::uint64_t at(unsigned row, unsigned column) const { return codes.at((row * columns) + column); }
  double valueAt(unsigned row, unsigned column) const;

  Type type;
  unsigned rows;
  unsigned columns;
  std::vector<std::uint64_t> codes;
};

// With `special`, a few elements may be any code at all, so also infinite, NaN or subnormal.
Matrix randomMatrix(Type type, unsigned rows, unsigned columns, std::mt19937_64& random,
                    bool special = false);

// Sets that many bits, from that bit on, in memory where they are still clear.
void placeBits(std::vector<std::uint8_t>& memory, std::size_t position, unsigned bits, std::uint64_t value);
std::uint64_t bitsAt(const std::vector<std::uint8_t>& memory, std::size_t position, unsigned bits);

struct ProductCase {
  ProductCase(Matrix left, Matrix right, Matrix addend)
      : a(std::move(left)), b(std::move(right)), c(std::move(addend)) {}

  Matrix a;
  Matrix b;
  Matrix c;
  // Of a sparse A: the column of the whole matrix that each stored element has.
  std::vector<unsigned> columnOf;
  // One for each block of each row of A and column of B, or none.
  std::vector<std::vector<double>> aScales;
  std::vector<std::vector<double>> bScales;
  bool negated = false;

  // Integers and doubles must be exact. Other types may be off by what summing in single precision allows.
  void expectResult(const Spelling& spelling, const Matrix& d) const;
};

}  // namespace nogpu::ptx::testing
