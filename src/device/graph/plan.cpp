#include "device/graph/plan.hpp"

#include <atomic>

#include "device/exec/launch.hpp"

namespace nogpu::device {
namespace {

using Progress = Command::Progress;

// One run of a plan. It deletes itself.
class PlanRun {
 public:
  struct Successor {
    std::uint32_t index;
    bool overlaps;
  };
  struct Layout {
    std::vector<Step> steps;
    std::vector<std::vector<Successor>> successors;
    std::size_t exits = 0;  // steps that have no successor
  };

  static Progress start(const Layout& layout, Activity& whole) {
    auto* run = new PlanRun(layout, whole);
    Lists lists;
    for (std::size_t i = layout.steps.size(); i-- > 0;) {
      if (run->steps_[i].startBlockers == 0) push(lists.ready, run->steps_[i]);
    }
    return run->advance(lists) ? Progress::Finished : Progress::Running;
  }

 private:
  struct StepRun final : Activity {
    using Activity::place;
    using Activity::setOrder;
    void finish() override {
      Activity& whole = run->whole_;
      Lists lists;
      run->noteFinish(*this, lists);
      if (advanceAny(lists)) whole.finish();
    }
    void signal() override {
      Lists lists;
      run->noteSignal(*this, lists);
      advanceAny(lists);
    }
    bool prerequisitesEnded() const override { return endBlockers == 1; }

    PlanRun* run = nullptr;
    StepRun* next = nullptr;
    std::atomic<std::uint32_t> startBlockers = 0;
    std::atomic<std::uint32_t> endBlockers = 0;  // its command, and the steps that it overlaps
    bool signalled = false;
  };

  // The steps that one thread has yet to start, and to end.
  struct Lists {
    StepRun* ready = nullptr;
    StepRun* ended = nullptr;
  };

  PlanRun(const Layout& layout, Activity& whole)
      : layout_(layout), whole_(whole), steps_(layout.steps.size()), openExits_(layout.exits) {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = layout.steps[i];
      steps_[i].run = this;
      steps_[i].place(step.context != nullptr ? *step.context : whole.context(),
                      step.priority.value_or(whole.priority()));
      steps_[i].startBlockers.store(step.after.size() + step.overlaps.size(), std::memory_order_relaxed);
      steps_[i].endBlockers.store(step.overlaps.size() + 1, std::memory_order_relaxed);
      if (whole.order()) steps_[i].setOrder(whole.order()->makePart());
    }
  }

  void beginOrder(const StepRun& run) const {
    using Edge = abi::Order::Edge;
    const Step& step = layout_.steps[&run - steps_.data()];
    for (const std::uint32_t earlier : step.after) run.order()->follow(steps_[earlier].order(), Edge::End);
    for (const std::uint32_t earlier : step.overlaps) {
      for (const Edge edge : {Edge::Signal, Edge::Prerequisite})
        run.order()->follow(steps_[earlier].order(), edge);
    }
    run.order()->begin();
  }

  void endOrder(const StepRun& run) const {
    for (const std::uint32_t earlier : layout_.steps[&run - steps_.data()].overlaps)
      run.order()->absorb(*steps_[earlier].order());
    whole_.order()->absorb(*run.order());
  }

  static void push(StepRun*& list, StepRun& step) { step.next = std::exchange(list, &step); }
  static StepRun& pop(StepRun*& list) { return *std::exchange(list, list->next); }

  // With empty lists, another thread may already have ended the run.
  static bool advanceAny(Lists lists) {
    const StepRun* any = lists.ended != nullptr ? lists.ended : lists.ready;
    return any != nullptr && any->run->advance(lists);
  }

  // True if it ended the run. Another thread can end that as soon as this one has handed over its last step.
  bool advance(Lists lists) {
    while (lists.ended != nullptr || lists.ready != nullptr) {
      if (lists.ended == nullptr) {
        StepRun& step = pop(lists.ready);
        Command* command = layout_.steps[&step - steps_.data()].command.get();
        if (step.order()) beginOrder(step);
        if (command == nullptr || command->start(step) == Progress::Finished) noteFinish(step, lists);
      } else if (noteEnd(pop(lists.ended), lists)) {
        delete this;
        return true;
      }
    }
    return false;
  }

  void noteSignal(StepRun& step, Lists& lists) {
    if (std::exchange(step.signalled, true)) return;
    for (const Successor& successor : layout_.successors[&step - steps_.data()]) {
      StepRun& next = steps_[successor.index];
      if (successor.overlaps && --next.startBlockers == 0) push(lists.ready, next);
    }
  }

  void noteFinish(StepRun& step, Lists& lists) {
    noteSignal(step, lists);
    if (--step.endBlockers == 0) push(lists.ended, step);
  }

  bool noteEnd(const StepRun& step, Lists& lists) {
    const auto& successors = layout_.successors[&step - steps_.data()];
    if (step.order()) endOrder(step);
    if (successors.empty()) return --openExits_ == 0;
    for (const Successor successor : successors) {
      StepRun& next = steps_[successor.index];
      if (--(successor.overlaps ? next.endBlockers : next.startBlockers) == 0)
        push(successor.overlaps ? lists.ended : lists.ready, next);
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
      for (const std::uint32_t earlier : layout_.steps[i].after)
        layout_.successors[earlier].push_back({i, false});
      for (const std::uint32_t earlier : layout_.steps[i].overlaps)
        layout_.successors[earlier].push_back({i, true});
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
      : Activity(whole.context(), whole.priority()), whole_(whole), condition_(condition), body_(body) {
    setOrder(whole.order());
  }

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
