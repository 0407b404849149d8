#pragma once

// What the instructions that only touch registers compute, written from the ISA's descriptions.

#include <array>
#include <cstdint>
#include <functional>
#include <random>
#include <string>

#include "ptx/forms.hpp"

namespace nogpu::ptx::testing {

using Wide = __int128;
// An instruction's sources in order, each with no bits beyond its type. The last is the incoming carry.
using Sources = std::array<std::uint64_t, 6>;

struct Outcome {
  std::uint64_t bits = 0;
  bool flag = false;  // a second predicate, or the outgoing carry
};

struct Model {
  std::function<Outcome(const Sources&)> compute;
  // Where the ISA allows several results: whether that is one of them.
  std::function<bool(const Sources&, std::uint64_t)> allows;
  // By operand: a constant, or else what is written before and after its register.
  std::array<std::string, 6> constants;
  std::array<std::string, 6> prefixes;
  std::array<std::string, 6> suffixes;
  bool usesOptionalOperand = true;
};

// The generator picks what the spelling leaves open, such as selectors.
Model integerModel(const Spelling& spelling, std::mt19937_64& random);
Model bitsModel(const Spelling& spelling, std::mt19937_64& random);
Model videoModel(const Spelling& spelling, std::mt19937_64& random);
Model floatingModel(const Spelling& spelling, std::mt19937_64& random);
Model compareModel(const Spelling& spelling, std::mt19937_64& random);
Model convertModel(const Spelling& spelling, std::mt19937_64& random);

inline std::uint64_t truncated(Wide value, unsigned bits) {
  return static_cast<std::uint64_t>(value & ((Wide{1} << bits) - 1));
}

inline Wide extended(std::uint64_t value, unsigned bits, bool isSigned) {
  const Wide low = truncated(value, bits);
  return isSigned && (low >> (bits - 1)) != 0 ? low - (Wide{1} << bits) : low;
}

inline Wide clamped(Wide value, unsigned bits, bool isSigned) {
  const Wide end = Wide{1} << (bits - (isSigned ? 1 : 0));
  return std::max(std::min(value, end - 1), isSigned ? -end : 0);
}

inline unsigned partsOf(Type type) { return bitsOf(type) / bitsOf(elementOf(type)); }

inline std::uint64_t partOf(Type type, std::uint64_t value, unsigned index) {
  const unsigned bits = bitsOf(elementOf(type));
  return truncated(value >> (index * bits), bits);
}

inline Wide integerPartOf(Type type, std::uint64_t value, unsigned index = 0) {
  return extended(partOf(type, value, index), bitsOf(elementOf(type)), isSigned(elementOf(type)));
}

// For each of less, equal, greater and unordered: whether the spelling's comparison then holds.
std::array<bool, 4> truthsOf(const Spelling& spelling);

template <typename Number>
unsigned relationOf(Number a, Number b) {
  if (a < b) return 0;
  if (a == b) return 1;
  return a > b ? 2 : 3;
}

}  // namespace nogpu::ptx::testing
