#include "runtime/contexts.hpp"

#include <mutex>
#include <set>

namespace nogpu::runtime {

CUcontext primaryContext(int device) {
  static std::mutex mutex;
  static auto* const held = new std::set<int>;  // never destroyed: static destructors call CUDA
  CUcontext context = nullptr;
  check(cuInit(0));
  const std::scoped_lock lock(mutex);
  check(cuDevicePrimaryCtxRetain(&context, device));
  if (!held->insert(device).second) {
    // Retained once more, in case the program has released the runtime's reference.
    unsigned flags = 0;
    int active = 0;
    check(cuDevicePrimaryCtxRelease(device));
    check(cuDevicePrimaryCtxGetState(device, &flags, &active));
    if (active == 0) check(cuDevicePrimaryCtxRetain(&context, device));
  }
  return context;
}

int& defaultDevice() {
  thread_local int device = 0;
  return device;
}

int currentDevice() {
  check(cuInit(0));
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  CUdevice device = defaultDevice();
  if (context != nullptr) check(cuCtxGetDevice(&device));
  return device;
}

CUcontext ensureContext() {
  CUcontext context = nullptr;
  unsigned long long id = 0;
  if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context != nullptr &&
      cuCtxGetId(context, &id) == CUDA_SUCCESS) {
    return context;
  }
  context = primaryContext(currentDevice());
  check(cuCtxSetCurrent(context));
  return context;
}

CUcontext contextOf(cudaExecutionContext_t context) {
  return context != nullptr ? as<CUcontext>(context) : ensureContext();
}

}  // namespace nogpu::runtime
