#include "device/graph/plan.hpp"

#include <atomic>

#include "device/exec/launch.hpp"

namespace nogpu::device {
namespace {

using Progress = Command::Progress;

// One run of a plan. It deletes itself.
class PlanRun {
 public:
  struct Layout {
    std::vector<Step> steps;
    std::vector<std::vector<std::uint32_t>> successors;
    std::size_t exits = 0;  // steps that have no successor
  };

  static Progress start(const Layout& layout, Activity& whole) {
    auto* run = new PlanRun(layout, whole);
    StepRun* ready = nullptr;
    for (std::size_t i = layout.steps.size(); i-- > 0;) {
      if (layout.steps[i].after.empty()) run->steps_[i].nextReady = std::exchange(ready, &run->steps_[i]);
    }
    return run->advance(nullptr, ready) ? Progress::Finished : Progress::Running;
  }

 private:
  struct StepRun final : Activity {
    using Activity::place;
    void finish() override {
      Activity& whole = run->whole_;
      if (run->advance(this, nullptr)) whole.finish();
    }

    PlanRun* run = nullptr;
    StepRun* nextReady = nullptr;
    std::atomic<std::uint32_t> blockers = 0;
  };

  PlanRun(const Layout& layout, Activity& whole)
      : layout_(layout), whole_(whole), steps_(layout.steps.size()), openExits_(layout.exits) {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = layout.steps[i];
      steps_[i].run = this;
      steps_[i].place(step.context != nullptr ? *step.context : whole.context(),
                      step.priority.value_or(whole.priority()));
      steps_[i].blockers.store(step.after.size(), std::memory_order_relaxed);
    }
  }

  // Ends `finished`, and starts all that can start. True if that ended the run. Another thread can end it as
  // soon as this one has handed over its last step, so nothing is touched after that.
  bool advance(StepRun* finished, StepRun* ready) {
    for (;;) {
      if (finished != nullptr && complete(*finished, ready)) {
        delete this;
        return true;
      }
      if (ready == nullptr) return false;
      StepRun* step = std::exchange(ready, ready->nextReady);
      Command* command = layout_.steps[step - steps_.data()].command.get();
      finished = command == nullptr || command->start(*step) == Progress::Finished ? step : nullptr;
    }
  }

  bool complete(const StepRun& step, StepRun*& ready) {
    const auto& successors = layout_.successors[&step - steps_.data()];
    if (successors.empty()) return --openExits_ == 0;
    for (const std::uint32_t index : successors) {
      StepRun& next = steps_[index];
      if (--next.blockers == 0) next.nextReady = std::exchange(ready, &next);
    }
    return false;
  }

  const Layout& layout_;
  Activity& whole_;
  std::vector<StepRun> steps_;
  std::atomic<std::size_t> openExits_;
};

class Plan final : public Command {
 public:
  Plan(std::vector<Step> steps, std::vector<std::shared_ptr<const void>> keepAlive)
      : keepAlive_(std::move(keepAlive)), layout_{std::move(steps)} {
    layout_.successors.resize(layout_.steps.size());
    for (std::uint32_t i = 0; i < layout_.steps.size(); ++i) {
      for (const std::uint32_t earlier : layout_.steps[i].after) layout_.successors[earlier].push_back(i);
    }
    for (const auto& successors : layout_.successors) layout_.exits += successors.empty() ? 1 : 0;
  }

  Progress start(Activity& activity) override {
    return layout_.steps.empty() ? Progress::Finished : PlanRun::start(layout_, activity);
  }

 private:
  std::vector<std::shared_ptr<const void>> keepAlive_;
  PlanRun::Layout layout_;
};

std::uint32_t load(const std::uint32_t* condition) { return __atomic_load_n(condition, __ATOMIC_ACQUIRE); }

// One run of a while loop. It deletes itself.
class LoopRun final : public Activity {
 public:
  LoopRun(Activity& whole, const std::uint32_t* condition, Command& body)
      : Activity(whole.context(), whole.priority()), whole_(whole), condition_(condition), body_(body) {}

  void finish() override {
    if (load(condition_) == 0 || context().aborted()) {
      Activity& whole = whole_;
      delete this;
      whole.finish();
    } else if (body_.start(*this) == Progress::Finished) {
      // A body that takes no time must not keep this thread, which may be the program's.
      startChunks(1, priority(), [](std::size_t) {}, [this] { finish(); });
    }
  }

 private:
  Activity& whole_;
  const std::uint32_t* condition_;
  Command& body_;
};

class Branch final : public Command {
 public:
  Branch(Branching kind, const std::uint32_t* condition, std::vector<CommandPtr> bodies)
      : kind_(kind), condition_(condition), bodies_(std::move(bodies)) {}

  Progress start(Activity& activity) override {
    const std::uint32_t value = load(condition_);
    const std::uint32_t body = kind_ == Branching::Switch ? value : static_cast<std::uint32_t>(value == 0);
    if (body >= bodies_.size() || activity.context().aborted()) return Progress::Finished;
    if (kind_ != Branching::While) return bodies_[body]->start(activity);
    (new LoopRun(activity, condition_, *bodies_.front()))->finish();
    return Progress::Running;
  }

 private:
  Branching kind_;
  const std::uint32_t* condition_;
  std::vector<CommandPtr> bodies_;
};

}  // namespace

CommandPtr makePlan(std::vector<Step> steps, std::vector<std::shared_ptr<const void>> keepAlive) {
  return std::make_shared<Plan>(std::move(steps), std::move(keepAlive));
}

CommandPtr makeSequence(const std::vector<CommandPtr>& commands) {
  if (commands.size() == 1) return commands.front();
  std::vector<Step> steps(commands.size());
  for (std::uint32_t i = 0; i < steps.size(); ++i) {
    steps[i].command = commands[i];
    if (i > 0) steps[i].after = {i - 1};
  }
  return makePlan(std::move(steps));
}

CommandPtr makeBranch(Branching kind, const std::uint32_t* condition, std::vector<CommandPtr> bodies) {
  return std::make_shared<Branch>(kind, condition, std::move(bodies));
}

}  // namespace nogpu::device
