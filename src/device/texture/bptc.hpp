#pragma once

// BC6H and BC7, which the Khronos Data Format Specification defines under the name BPTC.

#include <array>
#include <cstddef>
#include <cstdint>

namespace nogpu::device {

// Each takes a block of 16 bytes, and gives texel `index`, counting along rows. A reserved mode gives zeros.
std::array<std::uint16_t, 3> halvesOfBc6(const std::byte* block, unsigned index, bool isSigned);
std::array<std::uint8_t, 4> bytesOfBc7(const std::byte* block, unsigned index);

}  // namespace nogpu::device
