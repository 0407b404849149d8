#pragma once

#include <memory>

#include "driver/resources.hpp"
#include "driver/sm_share.hpp"
#include "driver/stream.hpp"

namespace nogpu::driver {

// Some of a device's SMs, and the streams that run on them. All else belongs to the primary context, which is
// what resolveContext() gives for `contextHandle`.
class GreenContext : public device::StreamGroup {
 public:
  // The caller has retained the primary context for it.
  static std::shared_ptr<GreenContext> create(Context& primary, const Resources& resources,
                                              bool withDefaultStream);
  GreenContext(Context& primary, const Resources& ownResources, bool withDefaultStream);
  // Waits for its work, and detaches its streams.
  void destroy();

  bool isDestroyed() const { return destroyed_; }
  const std::shared_ptr<Stream>& legacyStream() const { return legacyStream_; }

  CUgreenCtx_st* const handle = newHandle<CUgreenCtx>();
  CUctx_st* const contextHandle = newHandle<CUcontext>();
  const std::uint64_t id = newId();
  const Owner owner;
  const Resources resources;
  const std::shared_ptr<SmShare> share;

 private:
  std::shared_ptr<Stream> legacyStream_;
  std::atomic<bool> destroyed_ = false;
};

// Throws Error 1 for null, and 201 if there is no such green context.
std::shared_ptr<GreenContext> getGreenContext(CUgreenCtx handle);
// Null unless the handle stands for a green context. A null handle stands for the current context.
std::shared_ptr<GreenContext> findGreenContext(CUcontext handle = nullptr);
// For a graph node's context, which may be given as either handle. Other handles come back unchanged.
CUcontext asContextHandle(CUcontext handle);

// What governs the kernels of a context, green or not. Null for a whole GPU.
std::shared_ptr<abi::SchedulingPolicy> policyOf(CUcontext handle = nullptr);

}  // namespace nogpu::driver
