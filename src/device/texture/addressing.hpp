#pragma once

// From coordinates to texel indexes.

#include "device/texture/lanes.hpp"

namespace nogpu::device::sampler {

// Filter weights have 8 bits after the point.
inline constexpr int kWeightBits = 8;
inline constexpr float kWeightScale = 1 << kWeightBits;
// Floats of this size are even integers, and are far outside any texture that takes float coordinates.
inline constexpr float kFar = 0x1p24F;

template <unsigned N>
Floats<N> withinReach(Floats<N> coordinate) {
  const Ints<N> isNumber = __builtin_elementwise_abs(coordinate) >= 0.0F;
  return clamp(isNumber ? coordinate : 0.0F, -kFar, kFar);
}

// The sample lies `fraction` of the way from `index` to the next.
template <unsigned N>
struct Position {
  Ints<N> index{};
  Floats<N> fraction{};
};

template <unsigned N>
Position<N> splitForFiltering(Floats<N> value) {
  const Ints<N> whole = floorToInt(value);
  const Ints<N> steps = convert<std::int32_t>(((value - convert<float>(whole)) * kWeightScale) + 0.5F);
  return {whole + (steps >> kWeightBits), convert<float>(steps & ((1 << kWeightBits) - 1)) / kWeightScale};
}

template <unsigned N>
Position<N> positionOf(Floats<N> coordinate, std::int32_t size, CUaddress_mode mode, bool normalized,
                       bool filters) {
  coordinate = withinReach<N>(coordinate);
  if (mode == CU_TR_ADDRESS_MODE_WRAP) coordinate -= convert<float>(floorToInt(coordinate));
  if (mode == CU_TR_ADDRESS_MODE_MIRROR) coordinate -= convert<float>(floorToInt(coordinate) & ~1);
  if (normalized) coordinate = clamp(coordinate * static_cast<float>(size), -kFar, kFar);
  return filters ? splitForFiltering<N>(coordinate - 0.5F) : Position<N>{floorToInt(coordinate)};
}

// For indexes within a few periods.
template <unsigned N>
Ints<N> modulo(Ints<N> index, std::int32_t period) {
  return index - (floorToInt((convert<float>(index) + 0.5F) * (1.0F / period)) * period);
}

// Gives an index within [0, size). Lanes that take the border colour are added to `outside`.
template <unsigned N>
Ints<N> applyAddressing(Ints<N> index, std::int32_t size, CUaddress_mode mode, Ints<N>& outside) {
  if (mode == CU_TR_ADDRESS_MODE_WRAP) {
    index = modulo<N>(index, size);
  } else if (mode == CU_TR_ADDRESS_MODE_MIRROR) {
    index = modulo<N>(index, 2 * size);
    index = index < size ? index : (2 * size) - 1 - index;
  }
  const Ints<N> clamped = clamp(index, 0, size - 1);
  if (mode == CU_TR_ADDRESS_MODE_BORDER) outside |= clamped != index;
  return clamped;
}

// A vector along a face's s and t, and out through the face.
template <unsigned N>
struct FaceVector {
  Floats<N> s;
  Floats<N> t;
  Floats<N> major;
};

template <unsigned N>
Ints<N> faceOf(const Floats<N> (&direction)[3]) {
  const Floats<N> x = __builtin_elementwise_abs(direction[0]);
  const Floats<N> y = __builtin_elementwise_abs(direction[1]);
  const Floats<N> z = __builtin_elementwise_abs(direction[2]);
  return ((x > y) & (x > z)) ? 0 - (direction[0] < 0)
                             : (y > z ? 2 - (direction[1] < 0) : 4 - (direction[2] < 0));
}

template <unsigned N>
FaceVector<N> inFace(Ints<N> face, const Floats<N> (&vector)[3]) {
  const auto& [x, y, z] = vector;
  const Floats<N> sign = convert<float>(1 - (2 * (face & 1)));
  const Ints<N> axis = face >> 1;
  return {axis == 0 ? -sign * z : (axis == 1 ? x : sign * x), axis == 1 ? sign * z : -y,
          sign * (axis == 0 ? x : (axis == 1 ? y : z))};
}

// From -1 at one edge of a face and 1 at the other, to 0 and 1.
template <unsigned N>
Floats<N> acrossFace(Floats<N> along, Floats<N> major) {
  return ((along / major) + 1.0F) * 0.5F;
}

// Moves the texels that lie just beyond one edge of their face to the face that is there.
template <unsigned N>
void crossSeams(std::int32_t size, Ints<N>& x, Ints<N>& y, Ints<N>& face) {
  // In half texels from the cube's centre, so that all of this is exact.
  const Floats<N> s = convert<float>((2 * x) + 1 - size);
  const Floats<N> t = convert<float>((2 * y) + 1 - size);
  const Floats<N> sign = convert<float>(1 - (2 * (face & 1)));
  const Floats<N> major = sign * static_cast<float>(size);
  const Ints<N> axis = face >> 1;
  const Floats<N> direction[3]{axis == 0 ? major : (axis == 1 ? s : sign * s), axis == 1 ? major : -t,
                               axis == 0 ? -sign * s : (axis == 1 ? sign * t : major)};
  face = faceOf<N>(direction);
  const FaceVector<N> moved = inFace<N>(face, direction);
  x = (convert<std::int32_t>(moved.s) + size) >> 1;
  y = (convert<std::int32_t>(moved.t) + size) >> 1;
}

}  // namespace nogpu::device::sampler
