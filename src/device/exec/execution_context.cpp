#include <atomic>
#include <mutex>

#include "device/exec/block_memory.hpp"
#include "device/exec/launch.hpp"
#include "device/exec/sm_places.hpp"

namespace nogpu::device {

struct ExecutionContext::State {
  State(const machine::GpuProfile& gpu, DeviceView& memory)
      : blockMemory(memory), allSms(placesOf(machine::allSms(gpu), machine::localityDomains(gpu))) {}
  BlockMemoryPool blockMemory;
  const abi::SmPlaces& allSms;
  std::mutex mutex;
  std::optional<Error> abortCause;
  std::atomic<bool> aborted = false;
};

ExecutionContext::ExecutionContext(const machine::GpuProfile& gpu, DeviceView& memory)
    : gpu_(gpu), memory_(memory), routines_(memory), state_(std::make_unique<State>(gpu, memory)) {}

ExecutionContext::~ExecutionContext() = default;

bool ExecutionContext::abort(const Error& cause) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->abortCause) return false;
  state_->abortCause = cause;
  state_->aborted = true;
  if (abi::eventSink != nullptr) abi::eventSink->contextFailed();
  return true;
}

std::optional<Error> ExecutionContext::abortCause() const {
  if (!aborted()) return std::nullopt;
  const std::scoped_lock lock(state_->mutex);
  return state_->abortCause;
}

bool ExecutionContext::aborted() const { return state_->aborted; }

const abi::SmPlaces& ExecutionContext::allSms() const { return state_->allSms; }

BlockMemoryPool& ExecutionContext::blockMemory() const { return state_->blockMemory; }

}  // namespace nogpu::device
