#include "libs/common/work.hpp"

#include <utility>

#include "driver/extension.hpp"
#include "machine/settings.hpp"

namespace nogpu::libs {

Index workerCount() { return machine::settings().threads; }

void launch(CUstream stream, Index count, std::function<void(const Memory&, Index)> chunk) {
  if (count == 0) return;
  const char* name = currentCall();
  auto run = [name, memory = Memory(stream), chunk = std::move(chunk),
              failed = std::make_shared<std::atomic<bool>>()](std::size_t index) {
    try {
      chunk(memory, static_cast<Index>(index));
      return CUDA_SUCCESS;
    } catch (...) {
      currentCall() = name;
      if (!failed->exchange(true)) reportCurrentException();
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
  };
  check(launchChunks(stream, name, count, std::move(run)));
}

void Team::relax(unsigned round) {
  constexpr unsigned kSpinsBeforeYield = 2000;
  if (round > kSpinsBeforeYield) return std::this_thread::yield();
#ifdef __x86_64__
  __builtin_ia32_pause();  // leaves the core to its other hardware thread
#endif
}

void Team::join(const std::function<void(Team&)>& work) {
  const Index arrival = arrivals_++;
  const Index run = arrival / size_;
  if (arrival % size_ != 0) {
    for (unsigned round = 0; finishedRuns_ <= run; round = runOneItem() ? 0 : round + 1) relax(round);
    return;
  }
  // Two instances of one graph may replay it at once.
  for (unsigned round = 0; finishedRuns_ < run; ++round) relax(round);
  const std::unique_ptr<Team, void (*)(Team*)> finish(this, [](Team* team) { ++team->finishedRuns_; });
  work(*this);
}

void Team::runLoop(Index count, const void* body, Invoke invoke) {
  if (size_ == 1 || count == 1) {
    for (Index item = 0; item < count; ++item) invoke(body, item);
    return;
  }
  body_ = body;
  invoke_ = invoke;
  first_ = offered_;
  offered_ = first_ + count;
  while (runOneItem()) {
  }
  for (unsigned round = 0; done_ != first_ + count; ++round) relax(round);
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
}

bool Team::runOneItem() {
  Index item = claimed_;
  do {
    if (item >= offered_) return false;
  } while (!claimed_.compare_exchange_weak(item, item + 1));
  try {
    if (!failed_) invoke_(body_, item - first_);
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
  ++done_;
  return true;
}

void launchTeam(CUstream stream, Index effort, std::function<void(const Memory&, Team&)> work) {
  constexpr Index kEffortPerWorker = 1 << 15;
  const auto team = std::make_shared<Team>(std::clamp<Index>(effort / kEffortPerWorker, 1, workerCount()));
  launch(stream, team->size(), [team, work = std::move(work)](const Memory& memory, Index) {
    team->join([&](Team& joined) { work(memory, joined); });
  });
}

bool isCapturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void runTeam(CUstream stream, Index effort, const std::function<void(const Memory&, Team&)>& work) {
  if (isCapturing(stream)) {
    cuStreamSynchronize(stream);  // ends the capture with CUDA's own error
    refuse(Fault::Execution, "it must wait for its result, so a graph cannot capture it");
  }
  std::exception_ptr error;
  launchTeam(stream, effort, [&](const Memory& memory, Team& team) {
    try {
      work(memory, team);
    } catch (...) {
      error = std::current_exception();
    }
  });
  check(cuStreamSynchronize(stream));
  if (error) std::rethrow_exception(error);
}

Scalar::Scalar(bool onDevice, Type type, const void* pointer, const char* name) : type_(type), name_(name) {
  require(pointer != nullptr, "{} is null", name);
  if (onDevice) {
    device_ = pointer;
  } else {
    value_ = load(type, pointer);
  }
}

Number Scalar::operator()(const Memory& memory) const {
  return device_ == nullptr ? value_ : load(type_, memory.array(type_, device_, 1, name_));
}

void Session::reduce(Index effort, void* result, Index bytes,
                     const std::function<void(const Memory&, Team&, void*)>& work) const {
  require(result != nullptr, "the pointer to the result is null");
  if (!scalarsOnDevice) {
    return runTeam(stream, effort, [&](const Memory& memory, Team& team) { work(memory, team, result); });
  }
  launchTeam(stream, effort, [=](const Memory& memory, Team& team) {
    work(memory, team, memory.reach(result, 1, bytes, "the result"));
  });
}

}  // namespace nogpu::libs
