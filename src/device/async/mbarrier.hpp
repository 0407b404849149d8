#pragma once

#include <cstdint>

namespace nogpu::device {

struct MbarrierChange {
  std::int64_t arrivals = 0;
  std::int64_t drops = 0;
  std::int64_t bytes = 0;  // positive to expect, negative to complete
};

// The word after the change. Throws Error where PTX leaves the result undefined.
std::uint64_t changedMbarrier(std::uint64_t word, MbarrierChange change);

}  // namespace nogpu::device
