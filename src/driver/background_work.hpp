#pragma once

// The part of the driver's extension (see extension.hpp) for work that waits, as for the network. A library
// runs it on a thread of its own.

#include <cuda.h>

// One run of such work.
struct NogpuRun;

struct NogpuBackgroundWork {
  const char* name;
  // Called when the stream reaches the work. Must not block or call CUDA.
  void (*start)(void* data, NogpuRun* run);
  // Called once, when no run is left, even if queueing fails.
  void (*release)(void* data);
  void* data;
};

extern "C" {

// Queues the work as if it were a kernel. A capturing stream records it, and then each replay starts it
// again.
CUresult nogpuLaunchBackgroundWork(CUstream stream, const NogpuBackgroundWork* work);

// Tells --check that the memory this thread reaches, until it finishes the run, is the run's.
void nogpuEnterRun(NogpuRun* run);

// Whether the run's context has failed or is being destroyed. The run must then finish soon.
bool nogpuIsRunAborted(NogpuRun* run);

// Lets the stream go on, and may release the work. An error becomes the context's sticky error.
void nogpuFinishRun(NogpuRun* run, CUresult result);
}
