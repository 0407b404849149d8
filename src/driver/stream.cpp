#include "driver/stream.hpp"

#include <algorithm>

#include "device/queue/commands.hpp"
#include "driver/graph/capture.hpp"
#include "driver/green_context.hpp"
#include "machine/attributes.hpp"
#include "support/per_thread.hpp"

namespace nogpu::driver {
namespace {

std::shared_ptr<Stream> perThreadStream(Context& context, std::shared_ptr<GreenContext> green) {
  auto& stream = perThread<std::map<CUcontext, std::shared_ptr<Stream>>>()[contextStack().back()];
  if (!stream || stream->owner.id() != context.id()) {
    stream = std::make_shared<Stream>(context, Stream::Kind::Blocking, 0, std::move(green));
  }
  return stream;
}

void checkAccessPolicy(const CUaccessPolicyWindow& window, CUdevice device) {
  const int largest = state().attribute(device, CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE);
  require(std::cmp_less_equal(window.num_bytes, largest));
  require(window.hitRatio >= 0 && window.hitRatio <= 1);
  require(window.hitProp <= CU_ACCESS_PROPERTY_PERSISTING && window.missProp < CU_ACCESS_PROPERTY_PERSISTING);
}

}  // namespace

const GreenContext* Stream::green() const { return static_cast<const GreenContext*>(group.get()); }

CUcontext Queue::contextHandle() const {
  return stream->group ? stream->green()->contextHandle : context->handle();
}

std::shared_ptr<abi::SchedulingPolicy> Queue::policy() const {
  if (stream->group) return stream->green()->share;
  return context->policy();
}

device::TaskPtr Queue::submit(device::Submission submission) const {
  if (capturing()) refuseCapture(*this, "this call");
  return context->streams().submit(stream, std::move(submission));
}

device::TaskPtr Queue::free(const std::shared_ptr<device::Allocation>& allocation) const {
  if (allocation->watch) allocation->watch->expectEnd();
  require(state().heap.free(*allocation));
  return submit({device::makeNote([allocation](abi::Order& order) { allocation->watch->endIn(order); })});
}

bool& defaultStreamIsPerThread() {
  thread_local bool perThread = false;
  return perThread;
}

Queue resolveStream(CUstream handle) {
  if (handle == nullptr) handle = defaultStreamIsPerThread() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
    auto context = resolveContext();
    auto green = context->handle() != contextStack().back() ? findGreenContext() : nullptr;
    const auto& legacy = green ? green->legacyStream() : context->legacyStream();
    auto stream = handle == CU_STREAM_LEGACY ? legacy : perThreadStream(*context, std::move(green));
    return {std::move(context), std::move(stream)};
  }
  auto stream = state().streams.get(handle);
  require(!stream->group || !stream->green()->isDestroyed(), CUDA_ERROR_STREAM_DETACHED);
  return {stream->owner.context(), std::move(stream)};
}

Queue healthyStream(CUstream handle) {
  Queue queue = resolveStream(handle);
  queue.context->checkHealthy();
  checkImplicitDependency(queue);
  return queue;
}

int clampPriority(int priority) {
  return std::clamp(priority, machine::kGreatestStreamPriority, machine::kLeastStreamPriority);
}

bool checkHint(CUlaunchAttributeID id, const CUlaunchAttributeValue& value, CUdevice device) {
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
      checkAccessPolicy(value.accessPolicyWindow, device);
      return true;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      require(value.memSyncDomain <= CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE);
      return true;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
      require(std::max(value.memSyncDomainMap.default_, value.memSyncDomainMap.remote) <
              state().attribute(device, CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT));
      return true;
    case CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING:
      require(value.nvlinkUtilCentricScheduling <= 1);
      return true;
    default:
      return false;
  }
}

}  // namespace nogpu::driver
