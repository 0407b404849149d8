#include "driver/context.hpp"

#include <algorithm>

#include "driver/array.hpp"
#include "driver/graph/capture.hpp"
#include "driver/green_context.hpp"
#include "driver/module.hpp"
#include "driver/observation.hpp"
#include "driver/stream.hpp"
#include "driver/texture.hpp"
#include "machine/attributes.hpp"
#include "machine/ledger.hpp"
#include "support/per_thread.hpp"

namespace nogpu::driver {
namespace {

void checkLimitExists(CUlimit limit) {
  require(limit >= 0 && limit < CU_LIMIT_MAX);
  if (limit > CU_LIMIT_PERSISTING_L2_CACHE_SIZE) {
    fail(CUDA_ERROR_UNSUPPORTED_LIMIT, "context limit {} is not supported", static_cast<int>(limit));
  }
  // Waiting inside a kernel for its child launches ended with compute capability 9.0.
  require(limit != CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH || state().gpu.sm < 90, CUDA_ERROR_UNSUPPORTED_LIMIT);
}

// Null after a reset.
std::shared_ptr<Context> primaryOf(const GreenContext& green) {
  auto primary = state().contexts.find(state().device(green.resources.device).primaryHandle);
  return primary && primary->id() == green.owner.id() ? primary : nullptr;
}

}  // namespace

Context::Context(CUcontext handle, CUdevice device, unsigned initialFlags, std::optional<unsigned> smCount)
    : flags(initialFlags),
      handle_(handle),
      device_(device),
      execution_(std::make_shared<Execution>(state(), device)),
      policy_(policyForContext(device, smCount)),
      streams_(execution_->kernels) {
  limits_[CU_LIMIT_STACK_SIZE] = 1024;
  limits_[CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH] = 2;
  limits_[CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT] = 2048;
  limits_[CU_LIMIT_MAX_L2_FETCH_GRANULARITY] = 64;
}

std::shared_ptr<Context> Context::create(CUcontext handle, CUdevice device, unsigned flags,
                                         std::optional<unsigned> smCount) {
  const std::shared_ptr<Context> context(new Context(handle, device, flags, smCount));
  context->legacyStream_ = std::make_shared<Stream>(*context, device::Stream::Kind::Legacy, 0);
  state().contexts.add(context, handle);
  machine::recordContexts(state().device(device).machineIndex, 1);
  return context;
}

void Context::destroy() {
  Driver& driver = state();
  driver.contexts.remove(handle_);
  machine::recordContexts(driver.device(device_).machineIndex, -1);
  abandonCaptures(*this);
  for (const auto& task : streams_.pending()) task->wait();
  flushOutput();

  const auto isOwn = [this](const auto& object) { return object.owner.id() == id_; };
  driver.textures.removeIf(isOwn);
  driver.mipmappedArrays.removeIf(isOwn);
  driver.arrays.removeIf(isOwn);
  driver.streams.removeIf(isOwn);
  driver.events.removeIf(isOwn);
  for (const auto& module : driver.modules.removeIf(isOwn)) module->unload();
  for (const auto& other : driver.contexts.all()) other->disablePeer(*this);
  driver.heap.freeOwnedBy(id_);

  const std::scoped_lock lock(mutex_);
  libraryModules_.clear();
  for (const auto& [id, peer] : std::exchange(peers_, {})) driver.heap.space().removePeer(device_, peer);
}

void Context::checkHealthy() const {
  if (!execution_->kernels.aborted()) return;
  if (const auto cause = execution_->kernels.abortCause()) refuse(cause->code());
}

void Context::waitFor(std::span<const device::TaskPtr> tasks) const {
  noteHostWait();
  for (const auto& task : tasks) task->wait();
  flushOutput();
  checkHealthy();
}

std::shared_ptr<device::Allocation> Context::allocate(device::MemoryKind kind, std::uint64_t size,
                                                      unsigned allocationFlags) const {
  return state().heap.allocate({kind, size, device_, id_, allocationFlags});
}

std::size_t Context::limit(CUlimit limit) const {
  checkLimitExists(limit);
  if (limit == CU_LIMIT_PRINTF_FIFO_SIZE) return execution_->kernels.routines().printfBytes();
  if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) return execution_->kernels.routines().heapBytes();
  return limits_[limit];
}

void Context::setLimit(CUlimit limit, std::size_t value) {
  checkLimitExists(limit);
  const bool takesMemory = limit == CU_LIMIT_PRINTF_FIFO_SIZE || limit == CU_LIMIT_MALLOC_HEAP_SIZE;
  require(!takesMemory || value <= state().heap.freeBytes(device_), CUDA_ERROR_OUT_OF_MEMORY);
  switch (limit) {
    case CU_LIMIT_PRINTF_FIFO_SIZE:
      execution_->kernels.routines().setPrintfBytes(value);
      break;
    case CU_LIMIT_MALLOC_HEAP_SIZE:
      execution_->kernels.routines().setHeapBytes(value);
      break;
    case CU_LIMIT_STACK_SIZE:
      require(value <= machine::kMostLocalBytes);
      value = alignUp(value, 16);
      break;
    case CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH:
      require(value <= 24);
      break;
    case CU_LIMIT_MAX_L2_FETCH_GRANULARITY:
      require(value <= 128);
      break;
    case CU_LIMIT_PERSISTING_L2_CACHE_SIZE:
      value = std::min<std::size_t>(
          value, state().attribute(device_, CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE));
      break;
    default:
      break;
  }
  limits_[limit] = value;
}

void Context::enablePeer(const Context& peer) {
  const std::scoped_lock lock(mutex_);
  require(peers_.emplace(peer.id_, peer.device_).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  state().heap.space().addPeer(device_, peer.device_);
}

bool Context::disablePeer(const Context& peer) {
  const std::scoped_lock lock(mutex_);
  if (peers_.erase(peer.id_) == 0) return false;
  state().heap.space().removePeer(device_, peer.device_);
  return true;
}

std::shared_ptr<Module> Context::moduleOf(const std::shared_ptr<Library>& library) {
  const std::scoped_lock lock(mutex_);
  auto& module = libraryModules_[library.get()];
  if (!module) module = Module::load(*this, library);
  return module;
}

void Context::unloadModuleOf(const Library& library) {
  const std::scoped_lock lock(mutex_);
  const auto node = libraryModules_.extract(&library);
  if (!node.empty() && node.mapped()) node.mapped()->unload();
}

std::vector<CUcontext>& contextStack() { return perThread<std::vector<CUcontext>>(); }

std::shared_ptr<Context> resolveContext(CUcontext handle) {
  const bool current = handle == nullptr;
  if (current) {
    require(!contextStack().empty(), CUDA_ERROR_INVALID_CONTEXT);
    handle = contextStack().back();
  }
  if (auto context = state().contexts.find(handle)) return context;
  const auto green = findGreenContext(handle);
  if (auto primary = green ? primaryOf(*green) : nullptr) return primary;
  refuse(current || green || primaryContextDevice(handle) ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                                          : CUDA_ERROR_INVALID_CONTEXT);
}

std::shared_ptr<Context> healthyContext(CUcontext handle) {
  auto context = resolveContext(handle);
  context->checkHealthy();
  return context;
}

std::shared_ptr<Context> findCurrentContext() {
  if (contextStack().empty()) return nullptr;
  if (auto context = state().contexts.find(contextStack().back())) return context;
  const auto green = findGreenContext();
  return green ? primaryOf(*green) : nullptr;
}

std::optional<CUdevice> primaryContextDevice(CUcontext handle) {
  const auto& devices = state().devices;
  const auto found = std::ranges::find(devices, handle, &Device::primaryHandle);
  if (found == devices.end()) return std::nullopt;
  return static_cast<CUdevice>(found - devices.begin());
}

}  // namespace nogpu::driver
