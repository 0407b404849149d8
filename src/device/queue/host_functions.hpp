#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <mutex>

#include "device/queue/command.hpp"

namespace nogpu::device {

// Runs the program's host functions one at a time, on a thread that starts with the first of them.
class HostFunctionThread {
 public:
  HostFunctionThread();
  ~HostFunctionThread();
  HostFunctionThread(const HostFunctionThread&) = delete;
  HostFunctionThread& operator=(const HostFunctionThread&) = delete;

  // `function` is given the fault that ended the context, or success.
  CommandPtr makeCommand(std::function<void(CUresult)> function);
  // Calls `function` soon, outside any stream.
  void post(std::function<void()> function);

  // Whether the caller is a host function.
  static bool isCurrent();

 private:
  class Call;
  class Inbox;
  const std::shared_ptr<Inbox>& startedInbox();

  std::shared_ptr<Inbox> inbox_;
  std::once_flag started_;
};

}  // namespace nogpu::device
