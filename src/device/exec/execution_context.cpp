#include <atomic>
#include <mutex>

#include "device/exec/block_memory.hpp"
#include "device/exec/launch.hpp"

namespace nogpu::device {

struct ExecutionContext::State {
  explicit State(DeviceView& memory) : blockMemory(memory) {}
  BlockMemoryPool blockMemory;
  std::mutex mutex;
  std::optional<Error> abortCause;
  std::atomic<bool> aborted = false;
};

ExecutionContext::ExecutionContext(const machine::GpuProfile& gpu, DeviceView& memory)
    : gpu_(gpu), memory_(memory), routines_(memory), state_(std::make_unique<State>(memory)) {}

ExecutionContext::~ExecutionContext() = default;

bool ExecutionContext::abort(const Error& cause) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->abortCause) return false;
  state_->abortCause = cause;
  state_->aborted = true;
  return true;
}

std::optional<Error> ExecutionContext::abortCause() const {
  if (!aborted()) return std::nullopt;
  const std::scoped_lock lock(state_->mutex);
  return state_->abortCause;
}

bool ExecutionContext::aborted() const { return state_->aborted; }

BlockMemoryPool& ExecutionContext::blockMemory() const { return state_->blockMemory; }

}  // namespace nogpu::device
