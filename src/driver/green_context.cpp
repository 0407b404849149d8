#include "driver/green_context.hpp"

#include <algorithm>

#include "driver/graph/capture.hpp"

namespace nogpu::driver {
namespace {

constexpr int kClusterWithoutCoscheduling = 2;

struct Registry {
  HandleTable<CUgreenCtx, GreenContext, CUDA_ERROR_INVALID_CONTEXT> byHandle;
  HandleTable<CUcontext, GreenContext> byContext;
  std::mutex pacingMutex;
};

Registry& registry() {
  static auto* const all = new Registry;
  return *all;
}

// The workers stand for the SMs that green contexts have, so one on its own loses no speed. Under MPS they
// stand for the whole GPU, which other processes use too.
void paceGreenContexts(CUdevice device) {
  const std::scoped_lock lock(registry().pacingMutex);
  auto greens = registry().byHandle.all();
  std::erase_if(greens, [&](const auto& green) { return green->resources.device != device; });
  machine::SmSet inUse = shareOf(device).policy ? machine::allSms(state().gpu) : machine::SmSet();
  for (const auto& green : greens) inUse |= green->resources.sms;
  for (const auto& green : greens) green->share->paceAgainst(inUse.count());
}

}  // namespace

GreenContext::GreenContext(Context& primary, const Resources& ownResources, bool withDefaultStream)
    : StreamGroup(withDefaultStream),
      owner(primary),
      resources(ownResources),
      share(std::make_shared<SmShare>(shareOf(resources.device), resources.sms,
                                      resources.allowsLargeClusters ? static_cast<int>(resources.sms.count())
                                                                    : kClusterWithoutCoscheduling)) {}

std::shared_ptr<GreenContext> GreenContext::create(Context& primary, const Resources& resources,
                                                   bool withDefaultStream) {
  auto green = std::make_shared<GreenContext>(primary, resources, withDefaultStream);
  green->legacyStream_ = std::make_shared<Stream>(primary, Stream::Kind::Legacy, 0, green);
  registry().byHandle.add(green, green->handle);
  registry().byContext.add(green, green->contextHandle);
  paceGreenContexts(resources.device);
  return green;
}

void GreenContext::destroy() {
  const auto self = registry().byHandle.remove(handle);
  registry().byContext.remove(contextHandle);
  destroyed_ = true;
  invalidateCaptures(*this);
  if (const auto primary = state().findContext(owner.id())) {
    for (const auto& task : primary->streams().pending(this)) task->wait();
  }
  legacyStream_.reset();               // which points back here
  share->paceAgainst(share->smCount);  // graphs may still run on it
  paceGreenContexts(resources.device);
}

std::shared_ptr<GreenContext> getGreenContext(CUgreenCtx handle) {
  require(handle != nullptr);
  return registry().byHandle.get(handle);
}

std::shared_ptr<GreenContext> findGreenContext(CUcontext handle) {
  if (handle == nullptr && !contextStack().empty()) handle = contextStack().back();
  return registry().byContext.find(handle);
}

CUcontext asContextHandle(CUcontext handle) {
  const auto green = registry().byHandle.find(reinterpret_cast<CUgreenCtx>(handle));
  return green ? green->contextHandle : handle;
}

std::shared_ptr<abi::SchedulingPolicy> policyOf(CUcontext handle) {
  const auto green = findGreenContext(handle);
  return green ? green->share : resolveContext(handle)->policy();
}

}  // namespace nogpu::driver
