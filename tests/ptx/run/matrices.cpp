#include "matrices.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <regex>

#include "formats.hpp"
#include "model.hpp"

namespace nogpu::ptx::testing {
namespace {

bool isWhole(Type type) { return isInteger(type) || type == Type::B1; }

std::uint64_t randomCode(Type type, std::mt19937_64& random, bool special) {
  const std::uint64_t any = truncated(random(), bitsOf(type));
  // Near the ends of the range, so that sums wrap or saturate.
  if (type == Type::S32) return random() % 2 == 0 ? any : 0x80000000 - 200 + (any % 400);
  if (isWhole(type)) return any;
  const Format& format = formatOf(type);
  if (bitsOf(type) <= 8) {
    const std::uint64_t code = truncated(any, 1 + format.exponentBits + format.mantissaBits);
    return special || std::abs(decode(type, code)) <= 32 ? code : 0;
  }
  if (special && random() % 32 == 0)
    return std::array{encode(type, INFINITY), encode(type, NAN), any % 64 << format.shift}[random() % 3];
  // The bits that tf32 ignores are not zero either.
  return encode(type, std::uniform_real_distribution(-4.0, 4.0)(random)) | truncated(any, format.shift);
}

std::uint64_t fusedMultiplyAdd(const Spelling& s, double a, double b, std::uint64_t sum) {
  Real total(decode(Type::F64, sum));
  total.makeOdd(mpfr_fma(total.get(), Real(a).get(), Real(b).get(), total.get(), MPFR_RNDZ));
  return encode(Type::F64, total, roundingOf(s));
}

}  // namespace

Shape shapeIn(const Spelling& spelling) {
  std::smatch found;
  std::regex_search(spelling.text, found, std::regex(R"(\.m(\d+)n(\d+)(k(\d+))?)"));
  const auto number = [&](int group) {
    return found[group].matched ? static_cast<unsigned>(std::stoul(found[group])) : 0;
  };
  return {number(1), number(2), number(4)};
}

double Matrix::valueAt(unsigned row, unsigned column) const {
  const std::uint64_t code = at(row, column);
  return isWhole(type) ? static_cast<double>(integerPartOf(type, code)) : decode(type, code);
}

Matrix randomMatrix(Type type, unsigned rows, unsigned columns, std::mt19937_64& random, bool special) {
  Matrix matrix(type, rows, columns);
  for (std::uint64_t& code : matrix.codes) code = randomCode(type, random, special);
  return matrix;
}

void placeBits(std::vector<std::uint8_t>& memory, std::size_t position, unsigned bits, std::uint64_t value) {
  for (unsigned bit = 0; bit < bits; ++bit)
    memory.at((position + bit) / 8) |= ((value >> bit) & 1) << ((position + bit) % 8);
}

std::uint64_t bitsAt(const std::vector<std::uint8_t>& memory, std::size_t position, unsigned bits) {
  std::uint64_t value = 0;
  for (unsigned bit = 0; bit < bits; ++bit)
    value |= std::uint64_t{(memory.at((position + bit) / 8) >> ((position + bit) % 8)) & 1U} << bit;
  return value;
}

void ProductCase::expectResult(const Spelling& spelling, const Matrix& d) const {
  const bool exclusive = spelling.has("xor");
  for (unsigned index = 0; index < d.codes.size(); ++index) {
    const unsigned row = index / d.columns;
    const unsigned column = index % d.columns;
    double sum = c.valueAt(row, column);
    double size = std::abs(sum);
    std::uint64_t fused = c.at(row, column);
    for (unsigned stored = 0; stored < a.columns; ++stored) {
      const unsigned k = columnOf.empty() ? stored : columnOf[(row * a.columns) + stored];
      const double x = a.valueAt(row, stored);
      const double y = b.valueAt(k, column);
      double term = exclusive ? static_cast<double>(x != y) : (negated ? -x : x) * y;
      if (!aScales.empty()) {
        const unsigned block = k * aScales[row].size() / b.rows;
        term *= aScales[row][block] * bScales[column][block];
      }
      sum += term;
      size += std::abs(term);
      if (d.type == Type::F64) fused = fusedMultiplyAdd(spelling, x, y, fused);
    }
    const double actual = d.valueAt(row, column);
    bool right = false;
    if (d.type == Type::S32) {
      const auto whole = static_cast<Wide>(sum);
      right = d.codes[index] == truncated(spelling.has("satfinite") ? clamped(whole, 32, true) : whole, 32);
    } else if (std::isnan(sum)) {
      right = d.type == Type::F64 ? std::isnan(actual) : d.codes[index] == formatOf(d.type).nan;
    } else if (d.type == Type::F64) {
      right = d.codes[index] == fused;
    } else if (std::isinf(actual) || std::isinf(sum)) {
      right = actual == decode(d.type, encode(d.type, sum));
    } else {
      right = std::abs(actual - sum) <= (size * a.columns * 0x1p-24) + unitInLastPlace(d.type, sum);
    }
    ASSERT_TRUE(right) << fmt::format("{}: D[{}][{}] is {}, not {}", spelling.text, row, column, actual, sum);
  }
}

}  // namespace nogpu::ptx::testing
