#pragma once

#include <cstdint>
#include <functional>

#include "abi/kernel_context.hpp"

namespace nogpu::device {

// Serves the runtime calls of one running grid (see abi/device_calls.hpp), and tracks the work that they
// start. The driver implements it.
class DeviceRuntime {
 public:
  virtual ~DeviceRuntime() = default;

  // Takes `block.routineArguments`. Any worker may call it. An Error thrown here is the kernel's fault.
  virtual std::uint64_t call(const abi::KernelContext& block, Dim3 thread) = 0;
  // Called once, when the grid's own blocks have ended. `done` runs when all its other work has too.
  virtual void finish(std::function<void()> done) = 0;
};

}  // namespace nogpu::device
