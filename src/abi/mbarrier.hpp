#pragma once

// The 64 bits of an mbarrier object. The state that an arrival gives is the word as it was before.

#include <cstdint>

namespace nogpu::abi::mbarrier {

// The pending arrivals are the lowest field.
inline constexpr std::uint64_t kMostCount = (1U << 20) - 1;
inline constexpr std::uint64_t kMostCountInLayoutV1 = (1U << 9) - 1;
inline constexpr unsigned kExpectedShift = 20;
inline constexpr unsigned kPhaseShift = 40;
inline constexpr std::uint64_t kPhase = std::uint64_t{1} << kPhaseShift;
inline constexpr std::uint64_t kLayoutV1 = std::uint64_t{1} << 41;
inline constexpr std::uint64_t kValid = std::uint64_t{1} << 42;
// The transaction count is signed. At the top it borrows from nothing, so one addition changes every field.
inline constexpr unsigned kBytesShift = 43;

// The phase completes when these are all zero.
inline constexpr std::uint64_t kOutstanding = kMostCount | (~std::uint64_t{0} << kBytesShift);

}  // namespace nogpu::abi::mbarrier
