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

  Progress start(Activity& activity) override {
    const auto inbox = inbox_;  // the job may destroy this command before post() returns
    inbox->post([this, &activity] {
      const auto fault = activity.context().abortCause();
      activity.context().routines().flushOutput();
      if (activity.order()) activity.order()->showToHost();
      function_(fault ? fault->code() : CUDA_SUCCESS);
      if (activity.order()) activity.order()->followHost();
      activity.finish();
    });
    return Progress::Running;
  }

 private:
  std::shared_ptr<Inbox> inbox_;
  std::function<void(CUresult)> function_;
};

HostFunctionThread::HostFunctionThread() : inbox_(std::make_shared<Inbox>()) {}

HostFunctionThread::~HostFunctionThread() = default;

const std::shared_ptr<HostFunctionThread::Inbox>& HostFunctionThread::startedInbox() {
  std::call_once(started_, [this] {
    const auto served = inbox_;
    std::thread([served] { served->serve(); }).detach();
    // The thread ends when the last command that could post to it has gone.
    inbox_ = {served.get(), [served](Inbox* /*same*/) { served->post({}); }};
  });
  return inbox_;
}

CommandPtr HostFunctionThread::makeCommand(std::function<void(CUresult)> function) {
  return std::make_shared<Call>(startedInbox(), std::move(function));
}

void HostFunctionThread::post(std::function<void()> function) { startedInbox()->post(std::move(function)); }

bool HostFunctionThread::isCurrent() { return runsHostFunctions; }

}  // namespace nogpu::device
