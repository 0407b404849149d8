#include "libs/cusparse/triangular_plan.hpp"

namespace nogpu::libs::sparse {

template <typename T>
struct TriangularPlan::Solver {
  const TriangularPlan& plan;
  T alpha;
  // Indexed by position.
  const T* x;
  Index xStep;
  T* y;
  Index yStep;

  T remainder(Index position, Index begin, Index end) const {
    const int* columns = plan.columns_.data();
    const T* values = plan.values_.get<T>();
    T sum = alpha * x[position * xStep];
#pragma clang loop unroll(disable) vectorize(disable)
    for (Index entry = begin; entry < end; ++entry) sum -= values[entry] * y[columns[entry] * yStep];
    return sum;
  }

  void solveSorted(Range slots) const {
    const Solver local = *this;  // which the stores cannot alias
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Index position = plan.positionOfSlot_[slot];
      const T sum = local.remainder(position, plan.starts_[slot], plan.starts_[slot + 1]);
      local.y[position * local.yStep] = plan.unit_ ? sum : sum / plan.diagonal_.get<T>()[slot];
    }
  }

  // A row usually needs the one just before it, which is the critical path: that value stays in a register,
  // and enters last.
  void solveInOrder(Range positions) const {
    const Solver local = *this;
    const std::uint32_t* starts = plan.starts_.data();
    const int* columns = plan.columns_.data();
    const T* values = plan.values_.get<T>();
    const T* diagonal = plan.diagonal_.get<T>();
    const bool divides = plan.divides_;
    const auto needsPrevious = [&](Index position) {
      return starts[position] < starts[position + 1] && columns[starts[position + 1] - 1] == position - 1;
    };
    T result = needsPrevious(positions.begin) ? y[(positions.begin - 1) * yStep] : T{};
    for (Index position = positions.begin; position < positions.end; ++position) {
      const Index end = starts[position + 1];
      if (needsPrevious(position)) {
        const T sum = local.remainder(position, starts[position], end - 1);
        result = divides ? sum - (values[end - 1] * result)
                         : (sum * diagonal[position]) - (values[end - 1] * diagonal[position] * result);
      } else {
        const T sum = local.remainder(position, starts[position], end);
        result = divides ? sum : sum * diagonal[position];
      }
      if (divides && diagonal != nullptr) result /= diagonal[position];
      local.y[position * local.yStep] = result;
    }
  }

  // `y` holds the unknowns by slot.
  void solveRenumbered(Range slots) const {
    const Solver local{plan, alpha, x, xStep, y, 1};
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const T sum = local.remainder(plan.positionOfSlot_[slot], plan.starts_[slot], plan.starts_[slot + 1]);
      local.y[slot] = plan.unit_ ? sum : sum / plan.diagonal_.get<T>()[slot];
    }
  }

  void solveThroughCopy(Team& team) const {
    Scratch room;
    if (const std::scoped_lock lock(plan.spareMutex_); !plan.spareUnknowns_.empty()) {
      room = std::move(plan.spareUnknowns_.back());
      plan.spareUnknowns_.pop_back();
    }
    if (room.get() == nullptr) room = Scratch(plan.type_, plan.size_);
    const Solver bySlot{plan, alpha, x, xStep, room.get<T>(), 1};
    forLevels(team, [&](Range slots) { bySlot.solveRenumbered(slots); });
    team.forRanges({plan.size_, piecesOf(plan.size_, team.size())}, [&](Range positions) {
      for (Index position = positions.begin; position < positions.end; ++position) {
        y[position * yStep] = bySlot.y[plan.slotOfPosition_[position]];
      }
    });
    const std::scoped_lock lock(plan.spareMutex_);
    plan.spareUnknowns_.push_back(std::move(room));
  }

  template <typename Solve>
  void forLevels(Team& team, const Solve& solve) const {
    if (team.size() == 1) return solve({0, plan.size_});
    // A narrower level takes less time than the workers need to meet.
    constexpr Index kLeastEntries = 1 << 10;
    for (Index level = 0; level + 1 < std::ssize(plan.cuts_); ++level) {
      const Range slots{plan.cuts_[level], plan.cuts_[level + 1]};
      const auto workOfFirst = [&](Index count) {
        return count + plan.starts_[slots.begin + count] - plan.starts_[slots.begin];
      };
      const Index work = workOfFirst(slots.size());
      const Index pieces = std::clamp<Index>(work / kLeastEntries, 1,
                                             work > 64 * kLeastEntries ? 4 * team.size() : team.size());
      const auto startOf = [&](Index piece) {
        return slots.begin + firstWhere(slots.size(), [&](Index count) {
                 return workOfFirst(count) * pieces >= work * piece;
               });
      };
      team.forEach(pieces, [&](Index piece) {
        solve(pieces == 1 ? slots : Range{startOf(piece), startOf(piece + 1)});
      });
    }
  }

  void solveWavefront(Team& team) const {
    struct alignas(64) Progress {
      std::atomic<Index> end = 0;
    };
    const std::vector<Index>& cuts = plan.cuts_;
    std::vector<Progress> progress(cuts.size());
    Progress finishedBlocks;  // at least this many, from the first
    team.forEach(std::ssize(cuts) - 1, [&](Index block) {
      Index finished = finishedBlocks.end.load(std::memory_order_acquire);
      Index seen = 0;
      const auto awaitPosition = [&](Index owner, Index position) {
        Index end = 0;
        team.await([&] { return (end = progress[owner].end.load(std::memory_order_acquire)) > position; });
        return end;
      };
      const Wait* wait = &plan.waits_[plan.firstWait_[block]];
      for (Index begin = cuts[block]; begin < cuts[block + 1]; begin += kSlice, ++wait) {
        for (; cuts[finished + 1] <= wait->far; ++finished) awaitPosition(finished, cuts[finished + 1] - 1);
        if (wait->far >= cuts[finished]) awaitPosition(finished, wait->far);
        if (wait->near >= seen) seen = awaitPosition(block - 1, wait->near);
        const Index end = std::min(begin + kSlice, cuts[block + 1]);
        solveInOrder({begin, end});
        progress[block].end.store(end, std::memory_order_release);
      }
      if (finished > finishedBlocks.end.load(std::memory_order_relaxed))
        finishedBlocks.end.store(finished, std::memory_order_release);
    });
  }
};

void TriangularPlan::solve(Team* team, Number alpha, const Dense& x, const Dense& y, Index column) const {
  if (size_ == 0) return;
  visitWorkType(type_, [&]<typename T>(T) {
    const Index sign = upper_ ? -1 : 1;
    const Solver<T> solver{*this,
                           as<T>(alpha),
                           static_cast<T*>(x.at(positionOf(0), column)),
                           sign * x.rowStep,
                           static_cast<T*>(y.at(positionOf(0), column)),
                           sign * y.rowStep};
    Team alone(1);
    Team& workers = team == nullptr ? alone : *team;
    if (schedule_ == Schedule::Renumbered) return solver.solveThroughCopy(workers);
    if (schedule_ == Schedule::Levels) {
      return solver.forLevels(workers, [&](Range slots) { solver.solveSorted(slots); });
    }
    return workers.size() == 1 ? solver.solveInOrder({0, size_}) : solver.solveWavefront(workers);
  });
}

}  // namespace nogpu::libs::sparse
