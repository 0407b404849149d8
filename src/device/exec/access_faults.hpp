#pragma once

#include <cuda.h>

#include <string>

#include "abi/kernel_context.hpp"
#include "device/device_view.hpp"

namespace nogpu::device {

// Generated code that touches memory it may not gets SIGSEGV. While it runs, this says where to go then.
struct FaultCatcher {
  const std::byte* window = nullptr;
  void (*escape)(void* owner) = nullptr;  // does not return
  void* owner = nullptr;
};

// Any other SIGSEGV goes to the handler that was there before. Call it again whenever the program may have
// set a handler of its own, as test frameworks do for each test.
void installAccessFaultHandler();
// Gives the calling thread a signal stack and the default floating-point state.
void prepareThreadForKernels();
// The calling thread's catcher, or null.
const FaultCatcher*& currentFaultCatcher();

struct AccessFault {
  CUresult code;
  unsigned lane;
  std::string what;
};

// Finds the lane at fault in `context.access`.
AccessFault explainAccessFault(const abi::KernelContext& context, const DeviceView& memory);

}  // namespace nogpu::device
