#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "device/exec/launch.hpp"
#include "device/memory/heap_view.hpp"
#include "device/queue/host_functions.hpp"
#include "device/queue/streams.hpp"
#include "driver/driver.hpp"

namespace nogpu::driver {

// What a launch keeps alive, even past the end of its context.
struct Execution {
  Execution(Driver& driver, CUdevice device) : view(driver.heap, device), kernels(driver.gpu, view) {}

  device::HeapView view;
  device::ExecutionContext kernels;
};

class Context : public std::enable_shared_from_this<Context> {
 public:
  // `smCount` is its execution affinity.
  static std::shared_ptr<Context> create(CUcontext handle, CUdevice device, unsigned flags,
                                         std::optional<unsigned> smCount = std::nullopt);
  // Waits for its work, then ends its handle and everything that it owns.
  void destroy();

  CUcontext handle() const { return handle_; }
  std::uint64_t id() const { return id_; }
  CUdevice device() const { return device_; }
  bool isPrimary() const { return handle_ == state().device(device_).primaryHandle; }

  const std::shared_ptr<Execution>& execution() const { return execution_; }
  // Null for a whole GPU.
  const std::shared_ptr<abi::SchedulingPolicy>& policy() const { return policy_; }
  device::StreamSet& streams() { return streams_; }
  device::HostFunctionThread& hostFunctions() { return hostFunctions_; }
  const std::shared_ptr<Stream>& legacyStream() const { return legacyStream_; }

  // Throws the sticky error, if a kernel has faulted.
  void checkHealthy() const;
  void flushOutput() const { execution_->kernels.routines().flushOutput(); }
  // Blocks, flushes printf, then throws the sticky error.
  void waitFor(std::span<const device::TaskPtr> tasks) const;
  void synchronize() { waitFor(streams_.pending()); }

  std::shared_ptr<device::Allocation> allocate(device::MemoryKind kind, std::uint64_t size,
                                               unsigned allocationFlags = 0) const;

  std::size_t limit(CUlimit limit) const;
  void setLimit(CUlimit limit, std::size_t value);

  void enablePeer(const Context& peer);
  bool disablePeer(const Context& peer);

  // The library's module in this context, loaded on first use.
  std::shared_ptr<Module> moduleOf(const std::shared_ptr<Library>& library);
  void unloadModuleOf(const Library& library);

  std::atomic<unsigned> flags;
  std::atomic<int> attachments = 1;
  std::atomic<CUfunc_cache> cacheConfig = CU_FUNC_CACHE_PREFER_NONE;

 private:
  Context(CUcontext handle, CUdevice device, unsigned initialFlags, std::optional<unsigned> smCount);

  CUctx_st* const handle_;
  const std::uint64_t id_ = newId();
  const CUdevice device_;
  const std::shared_ptr<Execution> execution_;
  const std::shared_ptr<abi::SchedulingPolicy> policy_;
  device::HostFunctionThread hostFunctions_;
  device::StreamSet streams_;
  std::shared_ptr<Stream> legacyStream_;
  std::array<std::atomic<std::size_t>, CU_LIMIT_MAX> limits_{};

  std::mutex mutex_;
  std::map<std::uint64_t, CUdevice> peers_;  // by context id
  std::map<const Library*, std::shared_ptr<Module>> libraryModules_;
};

// The calling thread's contexts; the last is current.
std::vector<CUcontext>& contextStack();

// Null stands for the current context. Throws 201 if there is none, and 709 if it has been destroyed.
// For a green context it gives the primary one.
std::shared_ptr<Context> resolveContext(CUcontext handle = nullptr);

// The same, and throws its sticky error.
std::shared_ptr<Context> healthyContext(CUcontext handle = nullptr);

// Null if there is none.
std::shared_ptr<Context> findCurrentContext();

// The device whose primary context has this handle, whether that is active or not.
std::optional<CUdevice> primaryContextDevice(CUcontext handle);

}  // namespace nogpu::driver
