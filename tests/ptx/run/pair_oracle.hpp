#pragma once

// What the instructions with two 16-bit sources give, fast enough to try every pair. It shares nothing with
// nogpu's own code, and every_pair_test.cpp checks it against the slower models.

#include <array>
#include <cstdint>

#include "ptx/forms.hpp"

namespace nogpu::ptx::testing {

inline constexpr unsigned kRowLength = 1 << 16;
using Row = std::array<std::uint16_t, kRowLength>;

// The results for the first source `a` and each second source, of one element if the type is packed. A
// comparison gives a bit for the relation that holds, numbered as by relationOf. mul.wide gives one half.
void computeRow(const Spelling& spelling, std::uint16_t a, bool highHalf, Row& results);

}  // namespace nogpu::ptx::testing
