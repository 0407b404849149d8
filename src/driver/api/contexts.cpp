#include <bit>

#include "driver/function_attributes.hpp"
#include "driver/graph/capture.hpp"
#include "driver/graph/memory.hpp"
#include "driver/green_context.hpp"
#include "driver/pool.hpp"
#include "machine/attributes.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

void checkContextFlags(unsigned flags) {
  requireFlags(flags, CU_CTX_FLAGS_MASK);
  require(std::popcount(flags & CU_CTX_SCHED_MASK) <= 1);
}

// Runs `use(device, its primary context or null)` while no other thread changes that context.
template <typename Use>
CUresult withPrimaryContext(CUdevice ordinal, const Use& use) {
  return entry([&] {
    Device& device = state().device(ordinal);
    const std::scoped_lock lock(device.primaryMutex);
    use(device, state().contexts.find(device.primaryHandle));
  });
}

// A primary context may be made current while it is inactive.
void checkCanBeCurrent(CUcontext handle) {
  if (!primaryContextDevice(handle) && !findGreenContext(handle)) state().contexts.get(handle);
}

void checkAffinityType(CUexecAffinityType type) {
  require(type == CU_EXEC_AFFINITY_TYPE_SM_COUNT, CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY);
}

// A later parameter overrides an earlier one.
std::optional<unsigned> smCountIn(const CUctxCreateParams* parameters) {
  if (parameters == nullptr || parameters->numExecAffinityParams <= 0) return std::nullopt;
  const std::span affinities(&deref(parameters->execAffinityParams), parameters->numExecAffinityParams);
  for (const CUexecAffinityParam& affinity : affinities) checkAffinityType(affinity.type);
  return affinities.back().param.smCount.val;
}

void destroyCreatedContext(Context& context) {
  require(!context.isPrimary(), CUDA_ERROR_INVALID_CONTEXT);
  context.destroy();
  auto& stack = contextStack();
  if (!stack.empty() && stack.back() == context.handle()) stack.pop_back();
}

}  // namespace

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice ordinal) {
  return withPrimaryContext(ordinal, [&](Device& device, const auto& context) {
    require(handle != nullptr);
    if (!context) Context::create(device.primaryHandle, ordinal, device.primaryFlags);
    ++device.primaryUsers;
    *handle = device.primaryHandle;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice ordinal) {
  return withPrimaryContext(ordinal, [&](Device& device, const auto& context) {
    require(device.primaryUsers > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--device.primaryUsers == 0 && context) context->destroy();
  });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice ordinal) {
  return withPrimaryContext(ordinal, [&](Device& device, const auto& context) {
    if (context) context->destroy();
    device.primaryFlags = 0;
    GraphMemory::trim(ordinal);
  });
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice ordinal, unsigned flags) {
  return withPrimaryContext(ordinal, [&](Device& device, const auto& context) {
    checkContextFlags(flags);
    device.primaryFlags = flags;
    if (context) context->flags = flags;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned* flags, int* active) {
  return withPrimaryContext(ordinal, [&](const Device& device, const auto& context) {
    deref(flags) = context ? context->flags.load() : device.primaryFlags;
    deref(active) = context ? 1 : 0;
  });
}

CUresult cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams* parameters, unsigned flags, CUdevice device) {
  return entry([&] {
    require(handle != nullptr);
    state().device(device);
    checkContextFlags(flags);
    if (parameters != nullptr && parameters->cigParams != nullptr) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "CUDA in graphics (CIG) contexts are not supported");
    }
    *handle = Context::create(newHandle<CUcontext>(), device, flags, smCountIn(parameters))->handle();
    contextStack().push_back(*handle);
  });
}

CUresult cuDeviceGetExecAffinitySupport(int* isSupported, CUexecAffinityType type, CUdevice device) {
  return entry([&] {
    const bool hasMps = shareOf(device).policy != nullptr;
    require(type == CU_EXEC_AFFINITY_TYPE_SM_COUNT);
    deref(isSupported) = hasMps ? 1 : 0;
  });
}

CUresult cuCtxGetExecAffinity(CUexecAffinityParam* affinity, CUexecAffinityType type) {
  return entry([&] {
    const auto policy = policyOf();
    checkAffinityType(type);
    deref(affinity) = {type, {{static_cast<unsigned>(policy ? policy->smCount : state().gpu.smCount)}}};
  });
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  return entry([&] {
    require(handle != nullptr);
    destroyCreatedContext(*state().contexts.get(handle));
  });
}

CUresult cuCtxAttach(CUcontext* handle, unsigned flags) {
  return entry([&] {
    require(flags == 0);
    const auto context = resolveContext();
    deref(handle) = context->handle();
    ++context->attachments;
  });
}

CUresult cuCtxDetach(CUcontext handle) {
  return entry([&] {
    const auto context = resolveContext();
    require(context->handle() == handle, CUDA_ERROR_INVALID_CONTEXT);
    if (--context->attachments == 0) destroyCreatedContext(*context);
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
  return entry([&] {
    require(handle != nullptr);
    checkCanBeCurrent(handle);
    contextStack().push_back(handle);
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext* handle) {
  return entry([&] {
    auto& stack = contextStack();
    require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    setIfAsked(handle, stack.back());
    stack.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return entry([&] {
    if (handle != nullptr) checkCanBeCurrent(handle);
    auto& stack = contextStack();
    if (!stack.empty()) stack.pop_back();
    if (handle != nullptr) stack.push_back(handle);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return entry([&] { deref(handle) = contextStack().empty() ? nullptr : contextStack().back(); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return entry([&] {
    const bool current = handle == nullptr && !contextStack().empty();
    const auto primary = primaryContextDevice(current ? contextStack().back() : handle);
    deref(device) = primary ? *primary : resolveContext(handle)->device();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return entry([&] {
    const auto context = resolveContext(handle);
    const auto green = context->handle() != handle ? findGreenContext(handle) : nullptr;
    deref(id) = green ? green->id : context->id();
  });
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  return entry([&] {
    resolveContext(handle);
    deref(version) = 3020;  // the last change to a context's interface
  });
}

CUresult cuCtxGetFlags(unsigned* flags) {
  return entry([&] { deref(flags) = resolveContext()->flags; });
}

CUresult cuCtxSetFlags(unsigned flags) {
  return entry([&] {
    checkContextFlags(flags);
    resolveContext()->flags = flags;
  });
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return entry([&] {
    const auto context = resolveContext(handle);
    const auto green = findGreenContext(handle);
    checkNoCaptureIn(*context, green.get(), "waiting for the whole device");
    context->waitFor(context->streams().pending(green.get()));
    releaseSparePoolMemory();
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) {
  return entry([&] { deref(value) = healthyContext()->limit(limit); });
}

CUresult cuCtxSetLimit(CUlimit limit, std::size_t value) {
  return entry([&] { healthyContext()->setLimit(limit, value); });
}

CUresult cuCtxGetCacheConfig(CUfunc_cache* config) {
  return entry([&] { deref(config) = resolveContext()->cacheConfig; });
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config) {
  return entry([&] {
    checkCacheConfig(config);
    resolveContext()->cacheConfig = config;
  });
}

// The banks of all these GPUs have a fixed size, so setting it has no effect there either.
CUresult cuCtxGetSharedMemConfig(CUsharedconfig* config) {
  return entry([&] {
    resolveContext();
    deref(config) = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
  });
}

CUresult cuCtxSetSharedMemConfig(CUsharedconfig config) {
  return entry([&] {
    resolveContext();
    require(config <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
  });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return entry([&] {
    resolveContext();
    setIfAsked(least, machine::kLeastStreamPriority);
    setIfAsked(greatest, machine::kGreatestStreamPriority);
  });
}

// No line ever persists, so all are already in the state that this asks for.
CUresult cuCtxResetPersistingL2Cache() {
  return entry([] { healthyContext(); });
}

CUresult cuCtxRecordEvent(CUcontext handle, CUevent eventHandle) {
  return entry([&] {
    const auto context = healthyContext(handle);
    const auto event = eventToRecord(eventHandle, *context);
    const auto green = findGreenContext(handle);
    checkNoCaptureIn(*context, green.get(), "recording an event for a whole context");
    event->record(context->streams().markAll(event->announceRecord(), green.get()));
  });
}

CUresult cuCtxWaitEvent(CUcontext handle, CUevent eventHandle) {
  return entry([&] {
    const auto context = healthyContext(handle);
    const auto event = state().events.get(eventHandle);
    const auto green = findGreenContext(handle);
    checkNoCaptureIn(*context, green.get(), "making a whole context wait");
    checkNotCaptured(*event);
    context->streams().holdUntil(event->point(), green.get());
  });
}
