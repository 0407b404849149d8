#pragma once

#include "device/exec/grid.hpp"

namespace nogpu::device {

// Runs the clusters that it is assigned, and then claims more.
class GridTask : public Task {
 public:
  GridTask(Grid& grid, Worker& worker, const Executable& executable)
      : grid_(grid), worker_(worker), executable_(executable) {}

  Step run() final;
  virtual void assign(ClusterRange clusters) = 0;
  // Until those are done or must give way. Throws Error for a fault.
  virtual Step runAssigned() = 0;

 protected:
  Grid& grid() const { return grid_; }
  Worker& worker() const { return worker_; }
  const Executable& executable() const { return executable_; }

 private:
  Grid& grid_;
  Worker& worker_;
  const Executable& executable_;
};

// The task for one cluster at a time.
std::unique_ptr<GridTask> makeClusterTask(Grid& grid, Worker& worker, const Executable& executable);
// The task for a whole grid, whose resident clusters take turns in an order that follows from the seed.
std::unique_ptr<GridTask> makeSeededTask(Grid& grid, Worker& worker, const Executable& executable);

// The step of several tasks together.
Task::Step combine(Task::Step a, Task::Step b);

}  // namespace nogpu::device
