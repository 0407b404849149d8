#pragma once

#include "runtime/entry.hpp"

namespace nogpu::runtime {

// The device's primary context, which this makes active. The runtime holds one reference to it.
CUcontext primaryContext(int device);

// The device of the current context, or else the one that the thread would get.
int currentDevice();

// The device that the calling thread gets if it has no context.
int& defaultDevice();

// An execution context is the driver's context under another name. Null stands for the current one.
CUcontext contextOf(cudaExecutionContext_t context);

}  // namespace nogpu::runtime
