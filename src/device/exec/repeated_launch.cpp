#include "device/exec/repeated_launch.hpp"

#include "device/exec/grid.hpp"

namespace nogpu::device {

struct RepeatedLaunch::Place {
  std::optional<Grid> grid;
};

RepeatedLaunch::RepeatedLaunch(Launch launch) : launch_(std::move(launch)) { nextGrid(launch_.priority); }

std::shared_ptr<Grid> RepeatedLaunch::nextGrid(int priority) {
  // A worker may look at a grid for a while after it has ended.
  const bool isFree = place_.use_count() == 1 && place_->grid;
  std::atomic_thread_fence(std::memory_order_acquire);
  Launch launch = isFree ? std::move(*place_->grid).takeLaunch() : Launch(launch_);
  launch.priority = priority;
  if (!isFree) place_ = std::make_shared<Place>();
  return {place_, &place_->grid.emplace(std::move(launch))};
}

}  // namespace nogpu::device
