#include "libs/nccl/rank.hpp"

#include <utility>

#include "device/exec/own_threads.hpp"
#include "support/log.hpp"

namespace nogpu::libs::nccl {
namespace {

// On a GPU a failed operation holds its stream until ncclCommAbort, and programs that recover rely on that.
// Those that only wait would hang, so after this time the stream gets an error.
constexpr std::chrono::seconds kTimeToAbort{3};

[[noreturn]] void stopQuietly() { refuse(kCudaError, ""); }

}  // namespace

struct Rank::Work {
  std::shared_ptr<Rank> rank;
  std::vector<Call> calls;
  Memory memory;
};

std::shared_ptr<Rank> Rank::start(Connect connect) {
  auto rank = std::make_shared<Rank>();
  device::startOwnThread("nogpu-nccl",
                         [rank, once = std::make_shared<Connect>(std::move(connect)), name = currentCall()] {
                           currentCall() = name;
                           rank->serve(std::exchange(*once, nullptr));
                         });
  return rank;
}

void Rank::serve(Connect connect) {
  std::unique_ptr<Mesh> mesh;
  const int connected = entry(currentCall(), [&] {
    mesh = std::exchange(connect, nullptr)([this] {
      if (state_ != State::Open) stopQuietly();
    });
  });
  std::unique_lock lock(mutex_);
  mesh_ = std::move(mesh);
  status_ = connected;
  changed_.notify_all();
  while (mesh_) {
    changed_.wait(lock, [this] { return !runs_.empty() || state_ != State::Open; });
    if (runs_.empty()) break;
    auto [work, run] = std::move(runs_.front());
    runs_.pop_front();
    lock.unlock();
    nogpuEnterRun(run);
    const CUresult result = execute(*work, run);
    work.reset();  // first: a waiter may destroy the context that it holds
    nogpuFinishRun(run, result);
    lock.lock();
  }
  serving_ = false;
  changed_.notify_all();
}

int Rank::awaitConnection() const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return status_ != kInProgress; });
  return status_;
}

bool Rank::hasMesh() const {
  const std::scoped_lock lock(mutex_);
  return mesh_ != nullptr;
}

void Rank::launch(CUstream stream, std::vector<Call> calls) {
  using Shared = std::shared_ptr<const Work>;
  const char* name = nameOf(calls.front().kind);
  const auto shared =
      std::make_shared<const Work>(Work{shared_from_this(), std::move(calls), Memory(stream)});
  const NogpuBackgroundWork work{name,
                                 [](void* data, NogpuRun* run) {
                                   const Shared& started = *static_cast<Shared*>(data);
                                   started->rank->post(started, run);
                                 },
                                 [](void* data) { delete static_cast<Shared*>(data); }, new Shared(shared)};
  check(nogpuLaunchBackgroundWork(stream, &work));
}

void Rank::post(const std::shared_ptr<const Work>& work, NogpuRun* run) {
  if (const std::scoped_lock lock(mutex_); serving_) {
    runs_.emplace_back(work, run);
    return changed_.notify_all();
  }
  // Not on this thread: finishing starts the stream's next work, and a long queue would overflow the stack.
  device::startOwnThread("nogpu-nccl", [run, result = resultAfterClosing()] { nogpuFinishRun(run, result); });
}

CUresult Rank::resultAfterClosing() const {
  if (state_ == State::Aborted) return CUDA_SUCCESS;
  logLine("an NCCL operation ran after its communicator was destroyed");
  return CUDA_ERROR_ILLEGAL_ADDRESS;
}

CUresult Rank::execute(const Work& work, NogpuRun* run) {
  const auto isOver = [&] { return state_ != State::Open || nogpuIsRunAborted(run); };
  if (state_ != State::Open) return resultAfterClosing();
  if (status_ == 0) {
    const int status = entry("NCCL", [&] {
      runCalls(work.calls, *mesh_, work.memory, [&] {
        if (isOver()) stopQuietly();
      });
    });
    if (status == 0) return CUDA_SUCCESS;
    const bool isFault = status == kInvalidArgument;  // a buffer that the device cannot reach
    status_ = isFault ? kCudaError : status;
    mesh_->close();
    if (isFault) return CUDA_ERROR_ILLEGAL_ADDRESS;
  }
  for (const auto end = std::chrono::steady_clock::now() + kTimeToAbort; !isOver();) {
    if (std::chrono::steady_clock::now() > end) return CUDA_ERROR_LAUNCH_FAILED;
    std::this_thread::sleep_for(kTick);
  }
  return state_ == State::Destroyed ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

void Rank::close(bool aborts) {
  {
    const std::scoped_lock lock(mutex_);
    state_ = aborts ? State::Aborted : State::Destroyed;
    changed_.notify_all();
  }
  awaitConnection();
  if (hasMesh()) mesh_->close();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !serving_; });
}

}  // namespace nogpu::libs::nccl
