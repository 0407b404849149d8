#include <limits>
#include <numeric>
#include <span>

#include "libs/cusparse/triangular_plan.hpp"
#include "libs/cusparse/wavefront.hpp"

namespace nogpu::libs::sparse {
namespace {

constexpr Index kPiece = 1 << 13;

}  // namespace

// Calls visit(entry, position of its column). If the columns are sorted, the positions rise.
template <typename I, typename Visit>
void TriangularPlan::forRow(const Sparse& matrix, const I* indices, Index position,
                            const Visit& visit) const {
  const auto [begin, end] = matrix.entriesOf(positionOf(position));
  const Index base = matrix.base;
  const Index size = size_;
  if (upper_) {
    for (Index entry = end - 1; entry >= begin; --entry)
      visit(entry, size - 1 - checkedIndex(entry, indices[entry], base, size));
  } else {
    for (Index entry = begin; entry < end; ++entry)
      visit(entry, checkedIndex(entry, indices[entry], base, size));
  }
}

template <typename I>
void TriangularPlan::findLevels(const Sparse& matrix, const I* indices) {
  const ScratchArray<int> levels(size_);
  std::vector<Index> next{0};
  for (Index position = 0; position < size_; ++position) {
    int level = 0;
    forRow(matrix, indices, position, [&](Index, Index column) {
      if (column < position) level = std::max(level, levels[column] + 1);
    });
    levels[position] = level;
    if (level + 1 == std::ssize(next)) next.push_back(0);
    ++next[level + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  cuts_ = next;
  positionOfSlot_ = ScratchArray<int>(size_);
  for (Index position = 0; position < size_; ++position) positionOfSlot_[next[levels[position]]++] = position;
}

// Whether neighbouring rows mostly need unknowns that lie far apart, as a sample shows.
template <typename I>
bool TriangularPlan::isScattered(const Sparse& matrix, const I* indices) const {
  constexpr Index kSmallest = 1 << 12;
  constexpr Index kSamples = 127;
  constexpr Index kFar = 64;
  if (size_ < kSmallest) return false;
  const auto firstNeeded = [&](Index position) {
    Index first = position;
    forRow(matrix, indices, position, [&](Index, Index column) { first = std::min(first, column); });
    return first;
  };
  Index votes = 0;
  for (Index position = 1; position < size_; position += (size_ / kSamples) | 1) {
    const Index first = firstNeeded(position);
    if (first < position) votes += std::abs(first - firstNeeded(position - 1)) > kFar ? 1 : -1;
  }
  return votes > 0;
}

// Sorts the rows by level and then by length. Gives up if the levels are narrow.
template <typename I>
bool TriangularPlan::renumber(const Sparse& matrix, const I* indices) {
  constexpr int kLengths = 32;
  constexpr Index kLeastMeanWidth = 64;
  ScratchArray<int> slots(size_);  // at first, levels
  const ScratchArray<int> lengths(size_);
  std::vector<int> next(1);
  const auto groupOf = [&](Index position) {
    return (slots[position] * kLengths) + std::min(lengths[position], kLengths - 1);
  };
  for (Index position = 0; position < size_; ++position) {
    int level = 0;
    int length = 0;
    forRow(matrix, indices, position, [&](Index, Index column) {
      if (column >= position) return;
      level = std::max(level, slots[column] + 1);
      ++length;
    });
    if (level * kLeastMeanWidth > size_) return false;
    if (level * kLengths + 1 == std::ssize(next)) next.resize(next.size() + kLengths);
    slots[position] = level;
    lengths[position] = length;
    ++next[groupOf(position) + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  cuts_.clear();
  for (Index group = 0; group < std::ssize(next); group += kLengths) cuts_.push_back(next[group]);
  positionOfSlot_ = ScratchArray<int>(size_);
  starts_ = ScratchArray<std::uint32_t>(size_ + 1);
  starts_[0] = 0;
  for (Index position = 0; position < size_; ++position) {
    const int slot = next[groupOf(position)]++;
    slots[position] = slot;
    positionOfSlot_[slot] = position;
    starts_[slot + 1] = lengths[position];
  }
  std::partial_sum(starts_.data(), starts_.data() + size_ + 1, starts_.data());
  slotOfPosition_ = std::move(slots);
  return true;
}

template <typename I>
void TriangularPlan::findBlocks(const Sparse& matrix, const I* indices) {
  cuts_ = cutIntoBlocks(size_, [&](Index position) {
    Index nearest = -1;
    forRow(matrix, indices, position,
           [&](Index, Index column) { nearest = std::max(nearest, column < position ? column : -1); });
    return nearest;
  });
  firstWait_.assign(1, 0);
  for (Index block = 1; block < std::ssize(cuts_); ++block) {
    firstWait_.push_back(firstWait_.back() + piecesOf(cuts_[block] - cuts_[block - 1], kSlice));
  }
  waits_.assign(firstWait_.back(), {});
}

// Leaves in starts_ where each slot's entries begin.
template <typename I>
void TriangularPlan::countEntries(Team& team, const Sparse& matrix, const I* indices) {
  const Split pieces{size_, kPiece};
  std::vector<std::uint32_t> before(pieces.count() + 1);
  starts_ = ScratchArray<std::uint32_t>(size_ + 1);
  starts_[0] = 0;
  team.forEach(pieces.count(), [&](Index piece) {
    std::uint32_t count = 0;
    for (Index slot = pieces[piece].begin, end = pieces[piece].end; slot < end; ++slot) {
      const Index position = schedule_ == Schedule::Levels ? positionOfSlot_[slot] : slot;
      forRow(matrix, indices, position, [&](Index, Index column) { count += column < position ? 1 : 0; });
      starts_[slot + 1] = count;
    }
    before[piece + 1] = count;
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  team.forEach(pieces.count(), [&](Index piece) {
    const std::uint32_t added = before[piece];
    for (std::uint32_t& start : std::span(&starts_[pieces[piece].begin + 1], pieces[piece].size()))
      start += added;
  });
}

// `rows` are slots for levels, and otherwise positions. A diagonal entry that is missing counts as zero.
template <typename T, typename I>
void TriangularPlan::pack(const Sparse& matrix, const I* indices, Range rows) {
  const T* given = static_cast<const T*>(matrix.values);
  T* values = values_.get<T>();
  int* columns = columns_.data();
  const int* slots = schedule_ == Schedule::Renumbered ? slotOfPosition_.data() : nullptr;
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Index position = schedule_ == Schedule::Levels ? positionOfSlot_[row] : row;
    const Index slot = slots == nullptr ? row : slots[row];
    Index next = starts_[slot];
    T diagonal{};
    forRow(matrix, indices, position, [&](Index entry, Index column) {
      if (column < position) {
        columns[next] = slots == nullptr ? column : slots[column];
        values[next++] = given[entry];
      } else if (column == position) {
        diagonal += given[entry];
      }
    });
    if (!unit_) diagonal_.get<T>()[slot] = diagonal;
  }
}

void TriangularPlan::findWaits(Index block) {
  const int own = cuts_[block];
  const int previous = block == 0 ? 0 : cuts_[block - 1];
  const Split slices{cuts_[block + 1] - own, kSlice};
  for (Index slice = 0; slice < slices.count(); ++slice) {
    int near = -1;
    int far = -1;
    for (const int column : std::span(columns_.data() + starts_[own + slices[slice].begin],
                                      columns_.data() + starts_[own + slices[slice].end])) {
      near = std::max(near, column < own ? column : -1);
      far = std::max(far, column < previous ? column : -1);
    }
    waits_[firstWait_[block] + slice] = {near >= previous ? near : -1, far};
  }
}

// A wavefront's rows wait for one another, and a division would more than double that wait. It is kept where
// time does not matter, since it is exact more often, and where a reciprocal would overflow or underflow.
void TriangularPlan::chooseDivision(Team& team) {
  constexpr Index kSmall = 1 << 10;
  divides_ = true;
  if (unit_ || schedule_ != Schedule::Wavefront || size_ < kSmall) return;
  visitWorkType(type_, [&]<typename T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      const auto part = [&](Range slots) {
        return std::span(diagonal_.get<T>() + slots.begin, slots.size());
      };
      const T limit = std::sqrt(std::numeric_limits<T>::max());
      std::atomic<bool> extreme = false;
      team.forRanges({size_, 4 * kPiece}, [&](Range slots) {
        Index found = 0;
        for (const T value : part(slots))
          found += std::abs(value) < limit && std::abs(value) > 1 / limit ? 0 : 1;
        if (found != 0) extreme = true;
      });
      divides_ = extreme;
      team.forRanges({divides_ ? 0 : size_, 4 * kPiece}, [&](Range slots) {
        for (T& value : part(slots)) value = 1 / value;
      });
    }
  });
}

void TriangularPlan::analyse(Team& team, const Sparse& matrix, bool upper, bool unitDiagonal,
                             Schedule schedule) {
  type_ = matrix.type;
  size_ = matrix.rows;
  upper_ = upper;
  unit_ = unitDiagonal;
  schedule_ = schedule;
  matrix.inner.visit([&](const auto* indices) {
    if (schedule == Schedule::Wavefront && this->isScattered(matrix, indices) &&
        this->renumber(matrix, indices)) {
      schedule_ = Schedule::Renumbered;
    } else {
      schedule == Schedule::Levels ? this->findLevels(matrix, indices) : this->findBlocks(matrix, indices);
      this->countEntries(team, matrix, indices);
    }
    columns_ = ScratchArray<int>(starts_[size_]);
    values_ = Scratch(type_, starts_[size_]);
    diagonal_ = Scratch(type_, unit_ ? 0 : size_);
    const auto packSlots = [&](Range slots) {
      visitWorkType(type_, [&]<typename T>(T) { this->pack<T>(matrix, indices, slots); });
    };
    // Long runs, so that two workers seldom wait for the same new page.
    const Split runs{size_, std::max(kPiece, size_ / (8 * team.size()))};
    if (schedule_ != Schedule::Wavefront) return team.forRanges(runs, packSlots);
    team.forRanges(runs, [&](Range run) {
      for (Index block = std::ranges::lower_bound(cuts_, run.begin) - cuts_.begin(); cuts_[block] < run.end;
           ++block) {
        packSlots({cuts_[block], cuts_[block + 1]});
        findWaits(block);
      }
    });
  });
  chooseDivision(team);
}

void TriangularPlan::setDiagonal(const void* values, bool conjugate) {
  if (unit_) return;
  visitWorkType(type_, [&]<typename T>(T) {
    for (Index slot = 0; slot < size_; ++slot) {
      const Index row = positionOf(schedule_ == Schedule::Wavefront ? slot : positionOfSlot_[slot]);
      diagonal_.get<T>()[slot] = conjugateIf(conjugate, static_cast<const T*>(values)[row]);
    }
  });
  Team alone(1);
  chooseDivision(alone);
}

}  // namespace nogpu::libs::sparse
