#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "device/queue/command.hpp"

namespace nogpu::device {

// An executable graph that takes part in launches from kernels, on either side. Thread-safe.
class LaunchingGraph : public std::enable_shared_from_this<LaunchingGraph> {
 public:
  enum class Mode : std::uint8_t { Tail, FireAndForget, Sibling };

  // One version of the graph.
  struct Upload {
    CommandPtr plan;
    std::function<void()> check;  // throws Error if the plan can no longer run
  };

  // `deviceHandle` is 0 if kernels may not launch it.
  LaunchingGraph(std::uint64_t deviceHandle, std::uint64_t contextId)
      : handle(deviceHandle), context(contextId) {}

  // A command that makes `upload` the version that kernels launch.
  CommandPtr makeUpload(Upload upload);
  // A command that uploads and runs the graph, and ends with the last of the graphs that this leads to.
  CommandPtr makeRun(Upload upload);
  // From a running kernel of this graph. Throws Error 1 for what CUDA refuses.
  void launch(LaunchingGraph& target, Mode mode);

  const std::uint64_t handle;
  const std::uint64_t context;

 private:
  class Environment;
  class HostRun;

  std::shared_ptr<const Upload> uploaded_;
  Environment* running_ = nullptr;
  bool isQueued_ = false;  // for a tail launch
};

}  // namespace nogpu::device
