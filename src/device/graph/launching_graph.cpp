#include "device/graph/launching_graph.hpp"

#include <list>
#include <mutex>

#include "device/exec/launch.hpp"
#include "device/queue/commands.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

// From the programming guide, for one run of a graph.
constexpr unsigned kMostFireAndForget = 120;
constexpr std::size_t kMostTails = 255;

// Guards every graph and environment. A launch changes several of each.
std::mutex& launchMutex() {
  static auto& mutex = *new std::mutex;
  return mutex;
}

}  // namespace

// One run of a graph, with the fire-and-forget graphs that it starts. It deletes itself. The environment at
// the root stands for the host's launch, and has no graph.
class LaunchingGraph::Environment final : public Activity {
 public:
  struct Run {
    std::shared_ptr<LaunchingGraph> graph;
    CommandPtr plan;
  };

  // This and add() need launchMutex().
  static void startFromHost(Activity& launch, Run run) {
    auto* root = new Environment(launch);
    root->addChild(std::move(run));
  }

  void add(Run run, Mode mode) {
    if (mode == Mode::Tail) {
      if (ownTails_.size() == kMostTails)
        fail(CUDA_ERROR_INVALID_VALUE, "a graph can have at most {} pending tail launches", kMostTails);
      run.graph->isQueued_ = true;
      ownTails_.push_back(std::move(run));
      return;
    }
    if (firedChildren_ == kMostFireAndForget) {
      fail(CUDA_ERROR_INVALID_VALUE, "one run of a graph can make at most {} fire-and-forget launches",
           kMostFireAndForget);
    }
    ++firedChildren_;
    (mode == Mode::Sibling ? parent_ : this)->addChild(std::move(run));
  }

  void finish() override {
    // Destroyed after the lock has gone, since plans hold the program's own objects.
    std::list<std::unique_ptr<Environment>> ended;
    Activity* launch = nullptr;
    {
      const std::scoped_lock lock(launchMutex());
      for (Environment* each = this; each != nullptr && --each->unfinished_ == 0; each = each->parent_) {
        ended.emplace_back(each);
        launch = each->launch_;
        if (launch == nullptr) each->handOver();
      }
    }
    ended.clear();
    if (launch != nullptr) launch->finish();
  }

 private:
  explicit Environment(Activity& launch) : Activity(launch.context(), launch.priority()), launch_(&launch) {
    setOrder(launch.order());
  }
  Environment(Environment& parent, Run run)
      : Activity(parent.context(), parent.priority()),
        parent_(&parent),
        run_(std::move(run)),
        unfinished_(1) {
    if (!parent.order()) return;
    setOrder(parent.order()->makePart());
    if (abi::eventSink->callingBlock() != nullptr) order()->submit();
  }

  Environment& addChild(Run run) {
    auto* child = new Environment(*this, std::move(run));
    child->run_.graph->running_ = child;
    ++unfinished_;
    // Through the scheduler, so that it starts outside the lock and a chain of launches does not recurse.
    startChunks(
        1, priority(), [](std::size_t /*chunk*/) {},
        [child] {
          if (child->run_.plan->start(*child) == Command::Progress::Finished) child->finish();
        });
    return *child;
  }

  // The first tail launch takes its place. Its own come before those that it inherited.
  void handOver() {
    run_.graph->running_ = nullptr;
    if (order()) parent_->order()->absorb(*order());
    laterTails_.splice(laterTails_.begin(), ownTails_);
    if (laterTails_.empty()) return;
    Run next = std::move(laterTails_.front());
    laterTails_.pop_front();
    next.graph->isQueued_ = false;
    parent_->addChild(std::move(next)).laterTails_ = std::move(laterTails_);
  }

  Activity* launch_ = nullptr;
  Environment* parent_ = nullptr;
  Run run_;
  unsigned unfinished_ = 0;  // its plan and its children
  unsigned firedChildren_ = 0;
  std::list<Run> ownTails_;
  std::list<Run> laterTails_;
};

class LaunchingGraph::HostRun final : public Command {
 public:
  HostRun(std::shared_ptr<LaunchingGraph> graph, Upload upload)
      : graph_(std::move(graph)), upload_(std::make_shared<Upload>(std::move(upload))) {}

  Progress start(Activity& activity) override {
    std::shared_ptr<const Upload> replaced;
    {
      const std::scoped_lock lock(launchMutex());
      if (graph_->running_ == nullptr && !graph_->isQueued_) {
        replaced = std::exchange(graph_->uploaded_, upload_);
        Environment::startFromHost(activity, {graph_, upload_->plan});
        return Progress::Running;
      }
    }
    const Error error(CUDA_ERROR_LAUNCH_FAILED,
                      "the host launched a graph while a kernel's launch of it ran");
    if (activity.context().abort(error)) logLine(error.what());
    return Progress::Finished;
  }

 private:
  std::shared_ptr<LaunchingGraph> graph_;
  std::shared_ptr<const Upload> upload_;
};

CommandPtr LaunchingGraph::makeUpload(Upload upload) {
  return makeAction([graph = shared_from_this(), next = std::make_shared<const Upload>(std::move(upload))] {
    std::shared_ptr<const Upload> replaced;
    const std::scoped_lock lock(launchMutex());
    replaced = std::exchange(graph->uploaded_, next);
  });
}

CommandPtr LaunchingGraph::makeRun(Upload upload) {
  return std::make_shared<HostRun>(shared_from_this(), std::move(upload));
}

void LaunchingGraph::launch(LaunchingGraph& target, Mode mode) {
  if (target.context != context)
    fail(CUDA_ERROR_INVALID_VALUE, "a kernel can launch only the graphs of its own context");
  std::unique_lock lock(launchMutex());
  const std::shared_ptr<const Upload> upload = target.uploaded_;
  lock.unlock();
  if (!upload) fail(CUDA_ERROR_INVALID_VALUE, "a kernel can launch a graph only after cudaGraphUpload");
  upload->check();

  const std::scoped_lock relock(launchMutex());
  const bool followsItself = &target == this && mode == Mode::Tail;
  if (target.isQueued_ || (target.running_ != nullptr && !followsItself))
    fail(CUDA_ERROR_INVALID_VALUE, "a kernel cannot launch a graph whose last launch has not ended");
  running_->add({target.shared_from_this(), upload->plan}, mode);
}

}  // namespace nogpu::device
