// Workers race with one another, so an order can be replayed only if one worker runs the whole grid.

#include <algorithm>

#include "device/exec/grid_task.hpp"

namespace nogpu::device {
namespace {

constexpr std::size_t kUsualResidents = 8;
constexpr unsigned kRoundsBeforeBlocked = 64;

class SeededTask final : public GridTask {
 public:
  using GridTask::GridTask;

  void assign(ClusterRange clusters) override { admit(clusters); }

  Step runAssigned() override {
    while (residents_.size() < wanted_ && grid().fitsBeside(residents_.size()) && admit(grid().claim())) {
    }
    std::ranges::shuffle(residents_, grid().random());
    Step step = Step::Stuck;
    for (auto& resident : residents_) {
      const Step own = resident->runAssigned();
      step = combine(step, own);
      if (own == Step::Finished) idle_.push_back(std::move(resident));
    }
    std::erase(residents_, nullptr);
    if (residents_.empty() && !grid().hasUnclaimedWork()) return Step::Finished;
    waitingRounds_ = step == Step::Working ? 0 : waitingRounds_ + 1;
    if (waitingRounds_ < kRoundsBeforeBlocked || !grid().hasUnclaimedWork() ||
        !grid().fitsBeside(residents_.size())) {
      return grid().hasUnclaimedWork() && waitingRounds_ < kRoundsBeforeBlocked ? Step::Working : step;
    }
    wanted_ = 2 * residents_.size();
    waitingRounds_ = 0;
    return Step::Working;
  }

  std::string describeWait() const override { return residents_.front()->describeWait(); }

 private:
  bool admit(ClusterRange clusters) {
    if (clusters.empty()) return false;
    if (idle_.empty()) idle_.push_back(makeClusterTask(grid(), worker(), executable()));
    residents_.emplace_back(std::move(idle_.back()))->assign(clusters);
    idle_.pop_back();
    return true;
  }

  std::vector<std::unique_ptr<GridTask>> residents_;
  std::vector<std::unique_ptr<GridTask>> idle_;
  std::size_t wanted_ = kUsualResidents;
  unsigned waitingRounds_ = 0;
};

}  // namespace

std::unique_ptr<GridTask> makeSeededTask(Grid& grid, Worker& worker, const Executable& executable) {
  return std::make_unique<SeededTask>(grid, worker, executable);
}

}  // namespace nogpu::device
