#include "device/queue/host_functions.hpp"

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <thread>

#include "device/exec/launch.hpp"

namespace nogpu::device {
namespace {

thread_local bool runsHostFunctions = false;

}  // namespace

class HostFunctionThread::Inbox {
 public:
  // An empty job ends the thread.
  void post(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    posted_.notify_one();
  }

  void serve() {
    runsHostFunctions = true;
    pthread_setname_np(pthread_self(), "nogpu-host-fn");
    while (const auto job = take()) job();
  }

 private:
  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return !jobs_.empty(); });
    auto job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> jobs_;
};

class HostFunctionThread::Call final : public Command {
 public:
  Call(std::shared_ptr<Inbox> inbox, std::function<void(CUresult)> function)
      : inbox_(std::move(inbox)), function_(std::move(function)) {}

  Progress start(const TaskPtr& task) override {
    const auto inbox = std::move(inbox_);
    inbox->post([this, task] {
      const auto fault = task->context().abortCause();
      function_(fault ? fault->code() : CUDA_SUCCESS);
      task->finish();
    });
    return Progress::Running;
  }

 private:
  std::shared_ptr<Inbox> inbox_;
  std::function<void(CUresult)> function_;
};

HostFunctionThread::HostFunctionThread() : inbox_(std::make_shared<Inbox>()) {}

HostFunctionThread::~HostFunctionThread() { inbox_->post({}); }

std::unique_ptr<Command> HostFunctionThread::makeCommand(std::function<void(CUresult)> function) {
  std::call_once(started_, [this] { std::thread([inbox = inbox_] { inbox->serve(); }).detach(); });
  return std::make_unique<Call>(inbox_, std::move(function));
}

bool HostFunctionThread::isCurrent() { return runsHostFunctions; }

}  // namespace nogpu::device
