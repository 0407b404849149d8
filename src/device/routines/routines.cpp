#include "device/routines/routines.hpp"

#include <atomic>
#include <bit>
#include <cstdio>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "device/routines/arithmetic.hpp"
#include "device/routines/device_heap.hpp"
#include "device/routines/device_printf.hpp"
#include "device/routines/multimem.hpp"
#include "device/tile/routines.hpp"
#include "support/error.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
constexpr std::size_t kMaxAssertionText = 1 << 16;

// Like the GPU's, the buffer is circular: when it is full, the oldest calls' text is lost.
class PrintfBuffer {
 public:
  void add(std::string text) {
    const std::scoped_lock lock(mutex_);
    used_ = true;
    held_ += text.size();
    texts_.push_back(std::move(text));
    for (; held_ > capacity_ && texts_.size() > 1; texts_.pop_front()) {
      held_ -= texts_.front().size();
      ++lost_;
    }
  }

  void flush() {
    if (!used_) return;
    const std::scoped_lock lock(mutex_);
    if (texts_.empty()) return;
    for (const std::string& text : texts_) std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
    if (lost_ > 0) {
      log("the text of {} printf calls was lost, because it overflowed the {}-byte buffer; "
          "raise cudaLimitPrintfFifoSize",
          lost_, capacity());
    }
    texts_.clear();
    held_ = 0;
    lost_ = 0;
  }

  std::uint64_t capacity() const { return capacity_; }
  void setCapacity(std::uint64_t bytes) {
    if (used_)
      fail(CUDA_ERROR_INVALID_VALUE, "the printf buffer cannot be resized once a kernel has used it");
    capacity_ = bytes;
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> used_ = false;
  std::atomic<std::uint64_t> capacity_ = kMiB;
  std::deque<std::string> texts_;
  std::uint64_t held_ = 0;
  std::uint64_t lost_ = 0;
};

[[noreturn]] void failAssertion(const DeviceView& memory, const abi::RoutineArguments& arguments,
                                const ThreadPosition& caller) {
  const auto text = [&](std::size_t index) {
    const std::uint64_t address = arguments[index];
    return address == 0 ? "" : readDeviceString(memory, address, kMaxAssertionText, "an assertion's text");
  };
  const auto [block, thread] = caller;
  const std::string condition = text(0);
  const std::string report =
      fmt::format("{}:{}: {}: block: [{},{},{}], thread: [{},{},{}] Assertion `{}` failed.\n", text(1),
                  arguments[2], text(3), block.x, block.y, block.z, thread.x, thread.y, thread.z, condition);
  std::fwrite(report.data(), 1, report.size(), stderr);
  fail(CUDA_ERROR_ASSERT, "assertion `{}` failed", condition);
}

void setConditional(const DeviceView& memory, std::uint64_t handle, std::uint32_t value) {
  auto* words = reinterpret_cast<abi::ConditionWords*>(memory.translate(handle, sizeof(abi::ConditionWords)));
  if (words == nullptr || words->mark != abi::ConditionWords::kMark) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "cudaGraphSetConditional: {:#x} is not a conditional handle of this device", handle);
  }
  __atomic_store_n(&words->value, value, __ATOMIC_RELEASE);
}

}  // namespace

struct Routines::State {
  explicit State(DeviceView& view) : memory(view) {}

  std::uint64_t print(std::uint64_t format, std::uint64_t arguments) {
    if (format == 0) return -1;
    PrintfText formatted = formatPrintf(memory, format, arguments);
    output.add(std::move(formatted.text));
    return formatted.argumentCount;
  }

  std::uint64_t allocate(std::uint64_t size, std::uint64_t alignment) {
    if (alignment != 0 && !std::has_single_bit(alignment)) return 0;
    const std::scoped_lock lock(heapMutex);
    if (heapBytes == 0) return 0;
    if (!heap) heap.emplace(memory.allocateInternal(heapBytes), heapBytes);
    return heap->allocate(size, alignment);
  }

  void release(std::uint64_t address) {
    const std::scoped_lock lock(heapMutex);
    if (address == 0 || (heap && heap->release(address))) return;
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "free({:#x}): no device malloc returned this pointer, or it is already freed", address);
  }

  DeviceView& memory;
  PrintfBuffer output;
  std::mutex heapMutex;
  std::atomic<std::uint64_t> heapBytes = 8 * kMiB;
  std::optional<DeviceHeap> heap;
};

Routines::Routines(DeviceView& memory) : state_(std::make_unique<State>(memory)) {}

Routines::~Routines() {
  flushOutput();
  if (state_->heap) state_->memory.freeInternal(state_->heap->base());
}

std::uint64_t Routines::run(abi::Routine routine, const abi::RoutineArguments& arguments,
                            const ThreadPosition& caller) {
  switch (routine) {
    case abi::Routine::Printf:
      return state_->print(arguments[0], arguments[1]);
    case abi::Routine::AssertFail:
      failAssertion(state_->memory, arguments, caller);
    case abi::Routine::Malloc:
      return state_->allocate(arguments[0], arguments[1]);
    case abi::Routine::Free:
      state_->release(arguments[0]);
      return 0;
    case abi::Routine::RoundedDouble:
      return roundedDouble(arguments);
    case abi::Routine::Asynchronous:   // each cluster has its own
    case abi::Routine::DeviceRuntime:  // each grid has its own
      break;
    case abi::Routine::SetConditional:
      setConditional(state_->memory, arguments[0], static_cast<std::uint32_t>(arguments[1]));
      return 0;
    case abi::Routine::Multimem:
      return runMultimem(state_->memory, arguments);
    case abi::Routine::PeerAtomic:
      state_->memory.notePeerAtomic(arguments[0]);
      return 0;
    case abi::Routine::Tile:
      if (std::string text = runTileRoutine(state_->memory, arguments, caller.block); !text.empty())
        state_->output.add(std::move(text));
      return 0;
    case abi::Routine::Exchange128:
      exchange128(state_->memory, arguments);
      return 0;
  }
  internalError("a kernel called an unknown routine");
}

void Routines::flushOutput() { state_->output.flush(); }

std::uint64_t Routines::printfBytes() const { return state_->output.capacity(); }
std::uint64_t Routines::heapBytes() const { return state_->heapBytes; }

void Routines::setPrintfBytes(std::uint64_t bytes) { state_->output.setCapacity(bytes); }

void Routines::setHeapBytes(std::uint64_t bytes) {
  const std::scoped_lock lock(state_->heapMutex);
  if (state_->heap)
    fail(CUDA_ERROR_INVALID_VALUE, "the device heap cannot be resized once a kernel has used it");
  state_->heapBytes = bytes;
}

}  // namespace nogpu::device
