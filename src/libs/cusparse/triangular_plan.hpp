#pragma once

#include <mutex>

#include "libs/cusparse/views.hpp"

namespace nogpu::libs::sparse {

// The analysis of a triangular matrix: a packed copy of the triangle, and an order in which to solve it.
// Rows and columns are kept as positions in the substitution, so an upper triangle counts from its end.
class TriangularPlan {
 public:
  enum class Schedule : std::uint8_t {
    Levels,     // rows sorted into sets that need only earlier sets
    Wavefront,  // rows left in their order (wavefront.hpp)
    // What a wavefront becomes if its rows are scattered and its levels wide. A level's rows are sorted by
    // length, so that the processor predicts their loops, and the unknowns are kept in that order too.
    Renumbered,
  };

  void analyse(Team& team, const Sparse& matrix, bool upper, bool unitDiagonal, Schedule schedule);
  void setDiagonal(const void* values, bool conjugate);
  // Solves for one column. With no team it runs on this thread.
  void solve(Team* team, Number alpha, const Dense& x, const Dense& y, Index column) const;

 private:
  // What a slice of a block's rows waits for; -1 is nothing.
  struct Wait {
    int near = -1;  // this position of the block before
    int far = -1;   // every position up to this one, which lies before that block
  };
  static constexpr Index kSlice = 64;

  template <typename T>
  struct Solver;

  Index positionOf(Index row) const { return upper_ ? size_ - 1 - row : row; }
  template <typename I, typename Visit>
  void forRow(const Sparse& matrix, const I* indices, Index position, const Visit& visit) const;
  template <typename I>
  void countEntries(Team& team, const Sparse& matrix, const I* indices);
  template <typename I>
  void findLevels(const Sparse& matrix, const I* indices);
  template <typename I>
  bool isScattered(const Sparse& matrix, const I* indices) const;
  template <typename I>
  bool renumber(const Sparse& matrix, const I* indices);
  template <typename I>
  void findBlocks(const Sparse& matrix, const I* indices);
  template <typename T, typename I>
  void pack(const Sparse& matrix, const I* indices, Range rows);
  void findWaits(Index block);
  void chooseDivision(Team& team);

  Type type_ = CUDA_R_32F;
  Index size_ = 0;
  bool upper_ = false;
  bool unit_ = false;
  Schedule schedule_ = Schedule::Levels;
  // Otherwise `diagonal_` holds reciprocals.
  bool divides_ = true;

  // A slot is a row's place in the packed copy: its position, unless the rows are sorted into levels.
  ScratchArray<std::uint32_t> starts_;
  ScratchArray<int> columns_;
  Scratch values_, diagonal_;
  ScratchArray<int> positionOfSlot_;
  ScratchArray<int> slotOfPosition_;  // if it is renumbered; `columns_` then holds slots
  std::vector<Index> cuts_;           // the first slot of each level or block
  std::vector<Index> firstWait_;
  std::vector<Wait> waits_;

  // Room for the renumbered unknowns, kept between solves.
  mutable std::mutex spareMutex_;
  mutable std::vector<Scratch> spareUnknowns_;
};

}  // namespace nogpu::libs::sparse
