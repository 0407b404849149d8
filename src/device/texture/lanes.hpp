#pragma once

// The sampler works on N lanes at a time. Only sampling.cpp includes its headers.

namespace nogpu::device::sampler {

template <typename T, unsigned N>
using Vector [[gnu::vector_size(N * sizeof(T))]] = T;
template <unsigned N>
using Floats = Vector<float, N>;
// Also a mask, of 0 or -1.
template <unsigned N>
using Ints = Vector<std::int32_t, N>;
template <unsigned N>
using Words = Vector<std::uint32_t, N>;

template <typename Source>
inline constexpr unsigned kLanesOf = sizeof(Source) / sizeof(float);

template <typename To, typename From>
auto convert(From values) {
  return __builtin_convertvector(values, Vector<To, kLanesOf<From>>);
}

template <typename To, typename From>
auto bitsAs(From values) {
  return __builtin_bit_cast(Vector<To, kLanesOf<From>>, values);
}

template <typename Mask>
bool any(Mask mask) {
  return __builtin_reduce_or(mask) != 0;
}

// NaN gives `least`.
template <typename Values, typename Bound>
Values clamp(Values values, Bound least, Bound most) {
  values = values > least ? values : least;
  return values < most ? values : most;
}

// For magnitudes below 2^31.
template <typename Values>
auto floorToInt(Values values) {
  const auto truncated = convert<std::int32_t>(values);
  return truncated + (convert<float>(truncated) > values);
}

}  // namespace nogpu::device::sampler
