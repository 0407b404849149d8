#include "device/exec/grid_task.hpp"

#include <algorithm>

#include "device/exec/strand_task.hpp"
#include "device/exec/whole_block_task.hpp"

namespace nogpu::device {
namespace {

std::unique_ptr<GridTask> makeBlockTask(const BlockPlace& place) {
  if (place.executable.object.traits.runsWholeBlock) return std::make_unique<WholeBlockTask>(place);
  return std::make_unique<StrandTask>(place);
}

class ClusterTask final : public GridTask {
 public:
  ClusterTask(Grid& grid, Worker& worker, const Executable& executable)
      : GridTask(grid, worker, executable),
        cluster_(grid.launch().context->blockMemory(), grid.clusterSize().count(),
                 grid.launch().block.count()) {
    for (unsigned rank = 0; rank < cluster_.blocks(); ++rank)
      blocks_.push_back(makeBlockTask({grid, worker, executable, &cluster_, rank}));
  }

  void assign(ClusterRange clusters) override { clusters_ = clusters; }

  Step runAssigned() override {
    for (;;) {
      if (running_.empty()) {
        if (clusters_.empty()) return Step::Finished;
        const std::uint64_t index = clusters_.next++;
        for (const auto& block : blocks_) running_.emplace_back(block.get())->assign({index, index + 1});
      }
      const std::uint64_t phase = cluster_.phase();
      Step step = Step::Stuck;
      std::erase_if(running_, [&](GridTask* block) {
        const Step own = block->runAssigned();
        step = combine(step, own);
        return own == Step::Finished;
      });
      if (!running_.empty()) return cluster_.phase() != phase ? Step::Working : step;
    }
  }

  std::string describeWait() const override {
    std::string text;
    for (const GridTask* block : running_) text += (text.empty() ? "" : "\n  ") + block->describeWait();
    return text;
  }

 private:
  Cluster cluster_;
  std::vector<std::unique_ptr<GridTask>> blocks_;
  std::vector<GridTask*> running_;
  ClusterRange clusters_;
};

}  // namespace

Task::Step combine(Task::Step a, Task::Step b) { return std::max(std::min(a, b), Task::Step::Working); }

Task::Step GridTask::run() {
  try {
    while (!grid_.mustStop()) {
      const Step step = runAssigned();
      const bool isOutdated = &grid_.bestExecutable() != &executable_;
      if (step != Step::Finished || isOutdated || !worker_.mayCarryOn()) return step;
      const ClusterRange clusters = grid_.claim();
      if (clusters.empty()) break;
      assign(clusters);
    }
  } catch (const Error& error) {
    grid_.abort(error);
  } catch (const std::bad_alloc&) {
    grid_.abort(Error(CUDA_ERROR_OUT_OF_MEMORY, "no host memory for its threads"));
  }
  return Step::Finished;
}

std::unique_ptr<GridTask> makeClusterTask(Grid& grid, Worker& worker, const Executable& executable) {
  if (grid.clusterSize().count() == 1) return makeBlockTask({grid, worker, executable});
  return std::make_unique<ClusterTask>(grid, worker, executable);
}

}  // namespace nogpu::device
