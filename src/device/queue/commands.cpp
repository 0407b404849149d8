#include "device/queue/commands.hpp"

#include <condition_variable>
#include <thread>
#include <vector>

#include "device/exec/own_threads.hpp"
#include "device/exec/repeated_launch.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

using Progress = Command::Progress;

template <typename Start>
class FunctionCommand final : public Command {
 public:
  explicit FunctionCommand(Start start) : start_(std::move(start)) {}
  Progress start(Activity& activity) override { return start_(activity); }

 private:
  Start start_;
};

template <typename Start>
CommandPtr makeCommand(Start start) {
  return std::make_shared<FunctionCommand<Start>>(std::move(start));
}

void abortContext(ExecutionContext& context, CUresult code, const std::string& where) {
  const std::string reason = fmt::format("error {} in {}", static_cast<int>(code), where);
  if (context.abort(Error(code, reason))) logLine(reason);
}

// A fault needs no handling here: it has aborted the context, which is where the API looks.
Progress runGrid(std::shared_ptr<Grid> grid, Activity& activity) {
  startGrid(std::move(grid), [&activity](const std::optional<Error>&) { activity.finish(); },
            {[&activity] { activity.signal(); }, [&activity] { return activity.prerequisitesEnded(); },
             activity.order().get()});
  return Progress::Running;
}

class Poller {
 public:
  Poller() {
    startOwnThread("nogpu-poller", [this] { serve(); });
  }

  void add(const std::function<bool()>& isMet, Activity& activity) {
    const std::scoped_lock lock(mutex_);
    added_.push_back({&isMet, &activity});
    wake_.notify_one();
  }

 private:
  struct Watch {
    const std::function<bool()>* isMet;
    Activity* activity;
  };

  [[noreturn]] void serve() {
    constexpr unsigned kRoundsBeforeSleep = 200;
    constexpr std::chrono::microseconds kSleep{100};

    std::vector<Watch> watches;
    for (unsigned rounds = 0;; ++rounds) {
      {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return !watches.empty() || !added_.empty(); });
        if (!added_.empty()) rounds = 0;
        watches.insert(watches.end(), added_.begin(), added_.end());
        added_.clear();
      }
      std::erase_if(watches, [](const Watch& watch) {
        const bool ends = watch.activity->context().aborted() || (*watch.isMet)();
        if (ends) watch.activity->finish();
        return ends;
      });
      if (rounds < kRoundsBeforeSleep) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(kSleep);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Watch> added_;
};

}  // namespace

CommandPtr makeKernelRun(std::shared_ptr<Grid> grid) {
  return makeCommand([grid = std::move(grid)](Activity& activity) {
    return activity.context().aborted() ? Progress::Finished : runGrid(grid, activity);
  });
}

CommandPtr makeKernelReplay(Launch launch) {
  return makeCommand([repeated = RepeatedLaunch(std::move(launch))](Activity& activity) mutable {
    if (activity.context().aborted()) return Progress::Finished;
    try {
      return runGrid(repeated.nextGrid(activity.priority()), activity);
    } catch (const Error& error) {
      abortContext(activity.context(), error.code(), fmt::format("a graph's kernel: {}", error.what()));
      return Progress::Finished;
    }
  });
}

CommandPtr makeChunks(std::string name, std::size_t count, std::function<CUresult(std::size_t)> chunk,
                      std::shared_ptr<abi::SchedulingPolicy> policy) {
  return makeCommand([name = std::move(name), count, chunk = std::move(chunk),
                      policy = std::move(policy)](Activity& activity) {
    ExecutionContext& context = activity.context();
    if (count == 0 || context.aborted()) return Progress::Finished;
    const auto watch = activity.order() ? activity.order()->runLibrary(name) : nullptr;
    const auto run = [&, watch](std::size_t index) {
      if (watch) watch->enter();
      const CUresult code = context.aborted() ? CUDA_SUCCESS : chunk(index);
      if (watch) watch->leave();
      if (code != CUDA_SUCCESS) abortContext(context, code, name);
    };
    const auto done = [&activity, watch] {
      if (watch) watch->finish();
      activity.finish();
    };
    startChunks(count, activity.priority(), run, done, policy);
    return Progress::Running;
  });
}

CommandPtr makeAction(std::function<void()> action) {
  return makeCommand([action = std::move(action)](Activity& /*activity*/) {
    action();
    return Progress::Finished;
  });
}

CommandPtr makeNote(std::function<void(abi::Order&)> note) {
  return makeCommand([note = std::move(note)](Activity& activity) {
    if (activity.order()) note(*activity.order());
    return Progress::Finished;
  });
}

CommandPtr makeRelease(TaskPtr point) {
  return makeCommand([point = std::move(point)](Activity& activity) {
    if (activity.order()) point->order()->absorb(*activity.order());
    point->release();
    return Progress::Finished;
  });
}

CommandPtr makeWait(TaskPtr point) {
  return makeCommand([point = std::move(point)](Activity& activity) {
    const auto follow = [&activity, &point] {
      if (activity.order() && point) activity.order()->absorb(*point->order());
    };
    if (!isPending(point)) {
      follow();
      return Progress::Finished;
    }
    const auto follower = std::make_shared<QueuedTask>(makeAction([&activity, follow] {
                                                         follow();
                                                         activity.finish();
                                                       }),
                                                       activity.context(), 0);
    follower->dependOn(point);
    follower->release();
    return Progress::Running;
  });
}

CommandPtr makePoll(std::function<bool()> isMet) {
  return makeCommand([isMet = std::move(isMet)](Activity& activity) {
    if (activity.context().aborted() || isMet()) return Progress::Finished;
    static auto* const poller = new Poller;
    poller->add(isMet, activity);
    return Progress::Running;
  });
}

}  // namespace nogpu::device
