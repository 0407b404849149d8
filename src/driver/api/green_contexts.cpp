// Green contexts, and the resources that they are made of.
#include <algorithm>
#include <climits>

#include "driver/green_context.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

// A descriptor lasts as long as the process.
HandleTable<CUdevResourceDesc, Resources, CUDA_ERROR_INVALID_VALUE>& descriptors() {
  static auto* const all = new HandleTable<CUdevResourceDesc, Resources, CUDA_ERROR_INVALID_VALUE>;
  return *all;
}

Resources resourcesIn(CUcontext handle) {
  const auto context = resolveContext(handle);
  if (const auto green = findGreenContext(handle)) return green->resources;
  Resources resources = resourcesOf(context->device());
  if (const auto* limited = dynamic_cast<const SmShare*>(context->policy().get()))
    resources.sms = limited->sms;
  return resources;
}

void giveResults(const Split& split, CUdevResource* groups, CUdevResource* remainder) {
  if (groups != nullptr) std::ranges::copy(split.groups, groups);
  setIfAsked(remainder, split.remainder);
}

}  // namespace

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  return entry([&] { deref(resource) = describe(resourcesOf(device), type); });
}

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType type) {
  return entry([&] { deref(resource) = describe(resourcesIn(context), type); });
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx green, CUdevResource* resource, CUdevResourceType type) {
  return entry([&] { deref(resource) = describe(getGreenContext(green)->resources, type); });
}

CUresult cuStreamGetDevResource(CUstream stream, CUdevResource* resource, CUdevResourceType type) {
  return entry([&] {
    const Queue queue = resolveStream(stream);
    require(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
    deref(resource) = describe(resourcesIn(queue.contextHandle()), type);
  });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count, const CUdevResource* input,
                                     CUdevResource* remainder, unsigned flags, unsigned leastSms) {
  return entry([&] {
    require(count != nullptr && (groups == nullptr || *count > 0));
    const Split split = splitEvenly(deref(input), groups != nullptr ? *count : UINT_MAX, flags, leastSms);
    *count = split.groups.size();
    giveResults(split, groups, remainder);
  });
}

CUresult cuDevSmResourceSplit(CUdevResource* groups, unsigned count, const CUdevResource* input,
                              CUdevResource* remainder, unsigned flags,
                              CU_DEV_SM_RESOURCE_GROUP_PARAMS* asked) {
  return entry([&] {
    require(flags == 0 && count > 0 && asked != nullptr);
    const Split split = splitAsAsked(deref(input), {asked, count}, groups == nullptr);
    for (unsigned i = 0; i < count; ++i) asked[i].smCount = split.groups[i].sm.smCount;
    giveResults(split, groups, remainder);
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources, unsigned count) {
  return entry([&] {
    require(descriptor != nullptr && resources != nullptr);
    *descriptor = descriptors().add(std::make_shared<Resources>(combine({resources, count})));
  });
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc descriptor, CUdevice device, unsigned flags) {
  return entry([&] {
    state().device(device);
    requireFlags(flags, CU_GREEN_CTX_DEFAULT_STREAM);
    require(green != nullptr);
    const auto resources = descriptors().get(descriptor);
    if (resources->device != device) {
      fail(CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION, "the descriptor's resources are of device {}, not {}",
           resources->device, device);
    }
    CUcontext primary = nullptr;
    if (const CUresult result = cuDevicePrimaryCtxRetain(&primary, device); result != CUDA_SUCCESS)
      refuse(result);
    *green = GreenContext::create(*resolveContext(primary), *resources, flags != 0)->handle;
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx handle) {
  return entry([&] {
    const auto green = getGreenContext(handle);
    green->destroy();
    auto& stack = contextStack();
    if (!stack.empty() && stack.back() == green->contextHandle) stack.pop_back();
    return cuDevicePrimaryCtxRelease_v2(green->resources.device);
  });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return entry([&] { deref(context) = getGreenContext(green)->contextHandle; });
}

CUresult cuGreenCtxGetId(CUgreenCtx handle, unsigned long long* id) {
  return entry([&] {
    const auto green = handle != nullptr ? getGreenContext(handle) : findGreenContext();
    require(green != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    deref(id) = green->id;
  });
}

CUresult cuGreenCtxRecordEvent(CUgreenCtx green, CUevent event) {
  return entry([&] { return cuCtxRecordEvent(getGreenContext(green)->contextHandle, event); });
}

CUresult cuGreenCtxWaitEvent(CUgreenCtx green, CUevent event) {
  return entry([&] { return cuCtxWaitEvent(getGreenContext(green)->contextHandle, event); });
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx handle, unsigned flags, int priority) {
  return entry([&] {
    const auto green = getGreenContext(handle);
    if (flags != CU_STREAM_NON_BLOCKING)
      fail(CUDA_ERROR_INVALID_VALUE, "cuGreenCtxStreamCreate needs the flag CU_STREAM_NON_BLOCKING");
    require(stream != nullptr);
    *stream = state().streams.add(std::make_shared<Stream>(
        *healthyContext(green->contextHandle), Stream::Kind::NonBlocking, clampPriority(priority), green));
  });
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  return entry([&] { return cuStreamGetCtx_v2(stream, nullptr, &deref(green)); });
}
