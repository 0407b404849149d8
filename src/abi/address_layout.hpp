#pragma once

#include <cstdint>

namespace nogpu::abi {

// Every address that CUDA hands out lies in one reserved range of this size. A device reaches address A at
// its own window + (A - the range's base), so a page that it may not touch is simply not mapped there.
inline constexpr std::uint64_t kUnifiedRangeBytes = std::uint64_t{1} << 40;

// Unmapped space on both sides of a window. A translated base plus a scaled 32-bit index cannot jump it.
inline constexpr std::uint64_t kWindowGuardBytes = std::uint64_t{1} << 37;

// Nothing is allocated this close to the ends of the range, so a pointer a little outside its allocation, as
// compilers make them, still translates.
inline constexpr std::uint64_t kUnifiedRangeMargin = std::uint64_t{1} << 37;

}  // namespace nogpu::abi
