#pragma once

// One value for each lane of a warp, as a vector that the compiler splits to fit the processor.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "abi/warp_routines.hpp"

namespace nogpu::device::matrix {

template <typename T, unsigned Count>
using Vector [[gnu::vector_size(Count * sizeof(T))]] = T;
template <typename T>
using Lanes = Vector<T, 32>;
using Words = Lanes<std::uint32_t>;
using Floats = Lanes<float>;

inline Words laneNumbers() {
  Words numbers{};
#pragma unroll
  for (unsigned lane = 0; lane < 32; ++lane) numbers[lane] = lane;
  return numbers;
}

template <typename To, typename From>
Lanes<To> convert(From values) {
  return __builtin_convertvector(values, Lanes<To>);
}

template <typename To, typename From>
To bitsAs(From value) {
  return __builtin_bit_cast(To, value);
}

template <typename T>
T loadBytes(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <auto SourceOf, typename Source, std::size_t... Index>
auto permuteBy(Source source, std::index_sequence<Index...> /*indexes*/) {
  return __builtin_shufflevector(source, source, SourceOf(Index)...);
}

template <typename Half, std::size_t... Index>
auto joined(Half low, Half high, std::index_sequence<Index...> /*indexes*/) {
  return __builtin_shufflevector(low, high, Index...);
}

// Element i of the result is element SourceOf(i) of the source.
template <unsigned Count, auto SourceOf, typename Source>
auto permute(Source source) {
  return permuteBy<SourceOf>(source, std::make_index_sequence<Count>());
}

template <unsigned Rows, unsigned Columns>
constexpr unsigned transposedIndex(unsigned index) {
  return (index % Rows * Columns) + (index / Rows);
}

// The source has that many rows and columns.
template <unsigned Rows, unsigned Columns, typename Source>
Source transpose(Source source) {
  return permute<Rows * Columns, transposedIndex<Rows, Columns>>(source);
}

template <unsigned Member>
constexpr unsigned memberOfQuad(unsigned lane) {
  return (lane / 4 * 4) + Member;
}

// Gives each lane the value of that member of its four.
template <unsigned Member, typename Source>
Source fromMember(Source source) {
  return permute<32, memberOfQuad<Member>>(source);
}

template <typename Body>
void forEachMember(const Body& body) {
  body.template operator()<0>();
  body.template operator()<1>();
  body.template operator()<2>();
  body.template operator()<3>();
}

// The most values that a lane holds along one line of a factor: 4 words of 8.
inline constexpr unsigned kMaxSteps = 32;

template <typename T>
struct Factors {
  // Not std::array, which would drop the attributes of the vector type.
  Lanes<T> rows[kMaxSteps];
  Lanes<T> columns[kMaxSteps];
};

struct Scratch {
  Factors<float> singles;
  Factors<double> doubles;
  Factors<std::uint32_t> bits;
  Words sharedA[4];
  Words sharedB[128];
};

}  // namespace nogpu::device::matrix
