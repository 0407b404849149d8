#pragma once

// The colour encodings that are decoded one texel at a time.

#include <array>
#include <cstddef>

#include "machine/texel_formats.hpp"

namespace nogpu::device {

// The linear value of each 8-bit sRGB code.
const std::array<float, 256>& srgbTable();

// Texel `index` of a compressed block, counting along rows.
std::array<float, 4> decompressTexel(const machine::TexelFormat& format, const std::byte* block,
                                     unsigned index);

}  // namespace nogpu::device
