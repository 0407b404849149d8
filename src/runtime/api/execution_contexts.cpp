// Execution contexts and their resources. An execution context is the driver's context under another name.
#include "runtime/contexts.hpp"

using namespace nogpu::runtime;

namespace {

// Here null does not stand for the current context.
CUcontext named(cudaExecutionContext_t context) {
  require(context != nullptr);
  return as<CUcontext>(context);
}

// Makes a context current for as long as it lives.
class Inside {
 public:
  explicit Inside(cudaExecutionContext_t context) { check(cuCtxPushCurrent(named(context))); }
  ~Inside() { cuCtxPopCurrent(nullptr); }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
};

// Null for another kind of context.
CUgreenCtx greenContextOf(cudaExecutionContext_t context) {
  const Inside inside(context);
  CUgreenCtx green = nullptr;
  check(cuStreamGetGreenCtx(CU_STREAM_LEGACY, &green));
  return green;
}

}  // namespace

cudaError_t cudaDeviceGetDevResource(int device, cudaDevResource* resource, cudaDevResourceType type) {
  return forwardWithoutContext(cuDeviceGetDevResource, device, resource, type);
}

cudaError_t cudaStreamGetDevResource(cudaStream_t stream, cudaDevResource* resource,
                                     cudaDevResourceType type) {
  return forward(cuStreamGetDevResource, stream, resource, type);
}

cudaError_t cudaDevSmResourceSplitByCount(cudaDevResource* result, unsigned* nbGroups,
                                          const cudaDevResource* input, cudaDevResource* remaining,
                                          unsigned flags, unsigned minCount) {
  return forwardWithoutContext(cuDevSmResourceSplitByCount, result, nbGroups, input, remaining, flags,
                               minCount);
}

cudaError_t cudaDevSmResourceSplit(cudaDevResource* result, unsigned nbGroups, const cudaDevResource* input,
                                   cudaDevResource* remainder, unsigned flags,
                                   cudaDevSmResourceGroupParams* groupParams) {
  return forwardWithoutContext(cuDevSmResourceSplit, result, nbGroups, input, remainder, flags, groupParams);
}

cudaError_t cudaDevResourceGenerateDesc(cudaDevResourceDesc_t* phDesc, cudaDevResource* resources,
                                        unsigned nbResources) {
  return forwardWithoutContext(cuDevResourceGenerateDesc, phDesc, resources, nbResources);
}

cudaError_t cudaGreenCtxCreate(cudaExecutionContext_t* phCtx, cudaDevResourceDesc_t desc, int device,
                               unsigned flags) {
  return entryWithoutContext([&] {
    require(phCtx != nullptr && flags == 0);
    CUgreenCtx green = nullptr;
    check(call(cuGreenCtxCreate, &green, desc, device, CU_GREEN_CTX_NONE));
    return call(cuCtxFromGreenCtx, phCtx, green);
  });
}

cudaError_t cudaDeviceGetExecutionCtx(cudaExecutionContext_t* ctx, int device) {
  return entryBeforeInit([&] { deref(ctx) = as<cudaExecutionContext_t>(primaryContext(device)); });
}

cudaError_t cudaExecutionCtxDestroy(cudaExecutionContext_t ctx) {
  return entryWithoutContext([&] { return cuGreenCtxDestroy(greenContextOf(ctx)); });
}

cudaError_t cudaExecutionCtxGetDevResource(cudaExecutionContext_t ctx, cudaDevResource* resource,
                                           cudaDevResourceType type) {
  return entryWithoutContext([&] { return call(cuCtxGetDevResource, named(ctx), resource, type); });
}

cudaError_t cudaExecutionCtxGetDevice(int* device, cudaExecutionContext_t ctx) {
  return entryWithoutContext([&] { return cuCtxGetDevice_v2(device, named(ctx)); });
}

cudaError_t cudaExecutionCtxGetId(cudaExecutionContext_t ctx, unsigned long long* ctxId) {
  return entryWithoutContext([&] { return cuCtxGetId(named(ctx), ctxId); });
}

cudaError_t cudaExecutionCtxStreamCreate(cudaStream_t* phStream, cudaExecutionContext_t ctx, unsigned flags,
                                         int priority) {
  return entryWithoutContext([&] {
    if (greenContextOf(ctx) != nullptr) flags |= cudaStreamNonBlocking;
    const Inside inside(ctx);
    return cuStreamCreateWithPriority(phStream, flags, priority);
  });
}

cudaError_t cudaExecutionCtxSynchronize(cudaExecutionContext_t ctx) {
  return entryWithoutContext([&] { return cuCtxSynchronize_v2(named(ctx)); });
}

cudaError_t cudaExecutionCtxRecordEvent(cudaExecutionContext_t ctx, cudaEvent_t event) {
  return entryWithoutContext([&] { return cuCtxRecordEvent(named(ctx), event); });
}

cudaError_t cudaExecutionCtxWaitEvent(cudaExecutionContext_t ctx, cudaEvent_t event) {
  return entryWithoutContext([&] { return cuCtxWaitEvent(named(ctx), event); });
}
