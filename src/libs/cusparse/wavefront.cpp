#include "libs/cusparse/wavefront.hpp"

namespace nogpu::libs::sparse {

std::vector<Index> cutIntoBlocks(Index rows, const std::function<Index(Index)>& nearest) {
  constexpr Index kShortest = 256;
  // A block this long has missed the matrix's rhythm, and ends at the next chance so that it can be found
  // again.
  constexpr Index kLong = 1 << 16;
  // Within a wide level, short blocks would only keep the workers meeting.
  constexpr Index kWide = 1 << 13;
  std::vector<Index> cuts{0};
  Index length = kShortest;
  while (cuts.back() < rows) {
    const Index start = cuts.back();
    const auto isIndependent = [&](Index offset) {
      return nearest(start + offset) < std::max<Index>(0, start - kWide);
    };
    if (start + kWide <= rows && isIndependent(1) && isIndependent(kWide / 2) && isIndependent(kWide - 1)) {
      cuts.push_back(start + kWide);
      continue;
    }
    const auto endsAt = [&](Index row) {
      if (row >= rows) return true;
      const Index gap = row - nearest(row);
      return 4 * gap >= 3 * (row - start) || (row - start >= kLong && gap > 1);
    };
    // Blocks mostly repeat, so few rows are looked at.
    if (length >= kLong || !endsAt(start + length)) {
      for (length = kShortest; !endsAt(start + length);) ++length;
    }
    cuts.push_back(std::min(rows, start + length));
  }
  return cuts;
}

}  // namespace nogpu::libs::sparse
