#pragma once

#include <memory>

#include "device/exec/launch.hpp"

namespace nogpu::device {

// A launch that runs again and again, one run at a time. Making a grid anew costs as much as a short kernel,
// so each run is built in the place of the one before it.
class RepeatedLaunch {
 public:
  // Both throw as prepareGrid() does.
  explicit RepeatedLaunch(Launch launch);
  std::shared_ptr<Grid> nextGrid(int priority);

 private:
  struct Place;
  Launch launch_;
  std::shared_ptr<Place> place_;
};

}  // namespace nogpu::device
