#include "device/exec/scheduler.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "device/exec/access_faults.hpp"
#include "device/exec/host_waits.hpp"
#include "device/exec/own_core.hpp"
#include "device/exec/own_threads.hpp"
#include "device/exec/turns.hpp"
#include "machine/settings.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A short wait is usually for a block that another worker is running, which more blocks would not help.
constexpr unsigned kRoundsBeforeBlocked = 8;
// Some waits look like work. So more blocks are also admitted when none ends for this long, then twice as
// long.
constexpr Clock::duration kFirstPatience = 10ms;
constexpr Clock::duration kStallTime = 3s;
// Time is counted in bounded steps, so that a stopped process does not seem stalled when it resumes.
constexpr Clock::duration kLongestStallStep = 100ms;
constexpr Clock::duration kIdleSpin = 200us;
constexpr unsigned kStuckRoundsBeforeSleep = 2000;
constexpr Clock::duration kStuckSleep = 100us;

// Whether this thread is a worker that is about to look for more work.
thread_local bool isBetweenJobs = false;

struct JobEntry {
  std::shared_ptr<Job> job;
  abi::SchedulingPolicy* policy = nullptr;
  // Changed under the scheduler's mutex.
  std::size_t tasks = 0;
  std::uint64_t claimedSeen = 0;
  Clock::time_point overdueAt = Clock::time_point::max();
  Clock::duration patience = kFirstPatience;
  bool stallReported = false;

  std::atomic<std::size_t> blockedTasks = 0;
  std::atomic<std::size_t> stuckTasks = 0;
};

struct Resident {
  std::shared_ptr<JobEntry> entry;
  std::unique_ptr<Task> task;
  unsigned waitingRounds = 0;
  bool blocked = false;
  bool stuck = false;

  void note(Task::Step step) {
    const bool waits = step == Task::Step::Polling || step == Task::Step::Stuck;
    waitingRounds = waits ? std::min(waitingRounds + 1, kRoundsBeforeBlocked) : 0;
    update(blocked, waitingRounds == kRoundsBeforeBlocked, entry->blockedTasks);
    update(stuck, step == Task::Step::Stuck, entry->stuckTasks);
  }

 private:
  static void update(bool& flag, bool value, std::atomic<std::size_t>& total) {
    if (flag == value) return;
    flag = value;
    if (value) {
      ++total;
    } else {
      --total;
    }
  }
};

struct WorkerState {
  Worker worker;
  Turns turns;
  bool hasTurn = false;  // changed under the scheduler's mutex
  std::vector<Resident> residents;
  std::vector<std::pair<std::shared_ptr<JobEntry>, std::size_t>> admissions;
  bool hasWorked = false;
  Clock::time_point spinUntil;
  unsigned stuckRounds = 0;
  std::uint64_t progressSeen = 0;
  Clock::time_point lastStuckRound;
  Clock::duration stalledFor{};

  auto hasItsTurn() const {
    return [policy = turns.chosen()](const Resident& resident) { return resident.entry->policy == policy; };
  }

  std::size_t tasksOf(const JobEntry& entry) const {
    return std::ranges::count(residents, &entry,
                              [](const Resident& resident) { return resident.entry.get(); });
  }
};

}  // namespace

class Scheduler {
 public:
  Scheduler() {
    for (int i = 0; i < machine::settings().threads; ++i) startOwnThread("nogpu-worker", [this] { work(); });
  }

  void add(std::shared_ptr<Job> job) {
    if (!isBetweenJobs) installAccessFaultHandler();
    auto entry = std::make_shared<JobEntry>();
    const bool isShared = job->takesAnotherWorker(1);
    entry->policy = job->policy().get();
    entry->job = std::move(job);
    if (entry->policy != nullptr) entry->policy->countJobs(1);
    {
      const std::scoped_lock lock(mutex_);
      if (entry->policy != nullptr) ++governedJobs_;
      const auto place = std::ranges::upper_bound(jobs_, entry->job->priority(), {},
                                                  [](const auto& other) { return other->job->priority(); });
      jobs_.insert(place, std::move(entry));
      ++changes_;
    }
    if (isShared) {
      wake_.notify_all();
    } else if (!isBetweenJobs && spinners_ == 0) {
      wake_.notify_one();  // or else whoever takes a job wakes the others, if there are more
    }
  }

  std::uint64_t noteChange() {
    std::unique_lock lock(mutex_);
    const std::uint64_t change = ++changes_;
    lock.unlock();
    wake_.notify_all();
    return change;
  }

  bool hasSeen(std::uint64_t change) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::none_of(workers_, [&](const WorkerState* state) {
      return state->hasTurn && state->worker.changesSeen_ < change;
    });
  }

 private:
  [[noreturn]] void work() {
    prepareThreadForKernels();
    WorkerState state;
    state.worker.changes_ = &changes_;
    {
      const std::scoped_lock lock(mutex_);
      workers_.push_back(&state);
    }
    for (;;) {
      if (!planTurn(state)) {
        awaitJob(state);
        continue;
      }
      if (state.turns.isTimed()) moveToOwnCore();
      for (const auto& [entry, count] : state.admissions) admit(state, entry, count);
      if (!state.admissions.empty()) wakeIfWorkIsLeft();
      state.admissions.clear();
      const bool progressed = runRound(state);
      if (state.turns.isTimed()) state.turns.finish(progressed);
      if (progressed) {
        progress_.fetch_add(1, std::memory_order_relaxed);
        state.stuckRounds = 0;
      } else {
        pauseWhileStuck(state);
      }
    }
  }

  // A turn serves the jobs of one policy. False if there is nothing that may run.
  bool planTurn(WorkerState& state) {
    const std::scoped_lock lock(mutex_);
    state.worker.changesSeen_ = changes_;
    if (governedJobs_ == 0) {
      state.turns.chooseUngoverned();
      planAdmissions(state);
      return state.hasTurn = !state.residents.empty() || !state.admissions.empty();
    }
    for (const auto& entry : jobs_) {
      const Job& job = *entry->job;
      if ((job.hasUnclaimedWork() && job.takesAnotherWorker(entry->tasks)) || state.tasksOf(*entry) > 0)
        state.turns.offer(job.policy());
    }
    state.hasTurn = state.turns.choose();
    if (state.hasTurn) planAdmissions(state);
    return state.hasTurn;
  }

  // A free worker takes the first job. One whose tasks have given way also takes a task of every other job,
  // because they may be waiting for it.
  void planAdmissions(WorkerState& state) {
    const bool isFree = std::ranges::none_of(state.residents, state.hasItsTurn());
    for (const auto& entry : jobs_) {
      if (entry->policy != state.turns.chosen() || !entry->job->hasUnclaimedWork()) continue;
      const std::size_t own = state.tasksOf(*entry);
      if (own == 0) {
        if (!entry->job->takesAnotherWorker(entry->tasks)) continue;
        state.admissions.emplace_back(entry, 1);
      } else if (entry->blockedTasks == entry->tasks || isOverdue(*entry)) {
        state.admissions.emplace_back(entry, own);
      }
      if (isFree) break;
    }
  }

  void wakeIfWorkIsLeft() {
    if (sleepers_ == 0) return;
    std::unique_lock lock(mutex_);
    if (std::ranges::none_of(jobs_, [](const auto& entry) { return entry->job->hasUnclaimedWork(); })) return;
    lock.unlock();
    wake_.notify_all();
  }

  static bool isOverdue(JobEntry& entry) {
    if (!entry.job->canWait()) return false;
    const Clock::time_point now = Clock::now();
    const std::uint64_t claimed = entry.job->claimedParts();
    const bool overdue = claimed == entry.claimedSeen && now >= entry.overdueAt;
    if (overdue) entry.patience *= 2;
    if (overdue || claimed != entry.claimedSeen) entry.overdueAt = now + entry.patience;
    entry.claimedSeen = claimed;
    return overdue;
  }

  void admit(WorkerState& state, const std::shared_ptr<JobEntry>& entry, std::size_t count) {
    for (; count > 0; --count) {
      std::size_t others = 0;
      {
        const std::scoped_lock lock(mutex_);
        if (!entry->job->hasUnclaimedWork()) return;
        others = entry->tasks++;
      }
      auto task = entry->job->hasRoomBeside(others) ? entry->job->startTask(state.worker) : nullptr;
      if (task == nullptr) return release(*entry);
      state.residents.push_back({entry, std::move(task)});
      state.hasWorked = true;
    }
  }

  void release(JobEntry& entry) {
    {
      const std::scoped_lock lock(mutex_);
      if (--entry.tasks != 0 || entry.job->hasUnclaimedWork()) return;
      std::erase_if(jobs_, [&](const auto& other) { return other.get() == &entry; });
      if (entry.policy != nullptr) --governedJobs_;
    }
    isBetweenJobs = true;
    entry.job->finish();
    isBetweenJobs = false;
    // Only now, so that a stream's next job has been counted and the policy sees no gap.
    if (entry.policy != nullptr) entry.policy->countJobs(-1);
  }

  // False if every task is stuck.
  bool runRound(WorkerState& state) {
    const auto hasItsTurn = state.hasItsTurn();
    state.worker.alone_ = std::ranges::count_if(state.residents, hasItsTurn) == 1;
    state.worker.turnEnd_ = state.turns.isTimed() ? std::optional(state.turns.endsAt()) : std::nullopt;
    bool progressed = false;
    auto next = state.residents.begin();
    for (bool isOver = false; next != state.residents.end() && !isOver;) {
      Resident& resident = *next++;
      if (!hasItsTurn(resident)) continue;
      const Task::Step step = resident.task->run();
      resident.note(step);
      progressed = progressed || step != Task::Step::Stuck;
      isOver = state.worker.turnIsOver();
      if (step != Task::Step::Finished) continue;
      resident.task.reset();
      release(*resident.entry);
    }
    std::ranges::rotate(state.residents, next);  // those that the turn did not reach come first
    std::erase_if(state.residents, [](const Resident& resident) { return resident.task == nullptr; });
    return progressed;
  }

  // Only a worker that has had work lately spins, so a stream of one-block kernels keeps one core busy.
  void awaitJob(WorkerState& state) {
    const auto arrived = [&] { return changes_ != state.worker.changesSeen_; };
    if (state.turns.wakeAt() != Clock::time_point::max()) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait_until(lock, state.turns.wakeAt(), arrived);
      --sleepers_;
      return;
    }
    if (std::exchange(state.hasWorked, false)) state.spinUntil = Clock::now() + kIdleSpin;
    ++spinners_;
    while (!arrived() && Clock::now() < state.spinUntil) std::this_thread::yield();
    --spinners_;
    if (arrived()) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!wake_.wait_for(lock, 1s, arrived)) {
      lock.unlock();
      state.worker.stacks_.trim();
      lock.lock();
      wake_.wait(lock, arrived);
    }
    --sleepers_;
  }

  void pauseWhileStuck(WorkerState& state) {
    const Clock::time_point now = Clock::now();
    const std::uint64_t progress = progress_.load(std::memory_order_relaxed);
    const bool unchanged = std::exchange(state.progressSeen, progress) == progress;
    const auto step = std::min(now - std::exchange(state.lastStuckRound, now), kLongestStallStep);
    state.stalledFor = unchanged ? state.stalledFor + step : Clock::duration{};
    if (state.stalledFor > kStallTime) {
      state.stalledFor = {};
      handleStall(state);
    }
    if (state.stuckRounds < kStuckRoundsBeforeSleep) {
      ++state.stuckRounds;
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kStuckSleep);
    }
  }

  void handleStall(const WorkerState& state) {
    const std::scoped_lock lock(mutex_);
    const auto mayGoOn = [](const auto& entry) {
      return entry->stuckTasks < entry->tasks || (entry->tasks == 0 && entry->policy != nullptr);
    };
    if (std::ranges::any_of(jobs_, mayGoOn)) return;
    const bool hopeless = everyHostThreadWaits() && std::ranges::none_of(jobs_, [](const auto& entry) {
                            return entry->job->hostCanWake();
                          });
    for (const Resident& resident : state.residents) {
      JobEntry& entry = *resident.entry;
      if (!std::exchange(entry.stallReported, true)) {
        log("{}\n  {}", entry.job->describeStall(), resident.task->describeWait());
      }
      if (hopeless) entry.job->noteDeadlock(*resident.task);
      if (hopeless)
        entry.job->abort(Error(CUDA_ERROR_LAUNCH_TIMEOUT, "it is stalled, and nothing could wake it"));
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::shared_ptr<JobEntry>> jobs_;  // by priority, then by age
  std::size_t governedJobs_ = 0;                 // those with a policy
  std::vector<const WorkerState*> workers_;
  std::atomic<std::uint64_t> changes_ = 0;
  std::atomic<std::uint64_t> progress_ = 0;
  std::atomic<int> spinners_ = 0;
  std::atomic<int> sleepers_ = 0;
};

namespace {

Scheduler& scheduler() {
  static auto* const only = new Scheduler;  // never destroyed: kernels may run past exit()
  return *only;
}

}  // namespace

void schedule(std::shared_ptr<Job> job) { scheduler().add(std::move(job)); }

std::uint64_t notePolicyChange() { return scheduler().noteChange(); }

bool workersHaveSeen(std::uint64_t change) { return scheduler().hasSeen(change); }

}  // namespace nogpu::device
