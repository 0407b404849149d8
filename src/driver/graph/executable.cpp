#include "driver/graph/executable.hpp"

#include <algorithm>

#include "device/exec/kernel_code.hpp"
#include "device/graph/plan.hpp"
#include "device/queue/commands.hpp"
#include "driver/launch.hpp"
#include "driver/observation.hpp"

namespace nogpu::driver {
namespace {

// What a graph that the device launches may hold. A conditional body may also hold empty and conditional
// nodes.
bool runsOnDevice(CUgraphNodeType type) {
  return type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
         type == CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_GRAPH ||
         type == CU_GRAPH_NODE_TYPE_EMPTY || type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
}

// Empty for what is not a kernel.
const ptx::KernelInfo& kernelOf(const Operation& operation) {
  static const auto& none = *new ptx::KernelInfo;
  return operation.launch ? operation.launch->code->info() : none;
}

// The context of the nodes that take part in launches from kernels, if there are any.
std::optional<std::uint64_t> launchingContext(Snapshot& graph, bool isDeviceGraph) {
  std::optional<std::uint64_t> context;
  graph.forEachNode([&](const SnapshotNode& node) {
    const Operation& operation = node.operation;
    if (!operation.owner || !(isDeviceGraph || kernelOf(operation).launchesGraphs)) return;
    if (std::exchange(context, operation.owner->id()).value_or(operation.owner->id()) != *context) {
      throw InstantiateRefusal(CUDA_GRAPH_INSTANTIATE_MULTIPLE_CTXS_NOT_SUPPORTED, node.source,
                               "the kernels that launch graphs must share one context");
    }
  });
  return context;
}

void checkRunsOnDevice(Snapshot& graph, std::optional<std::uint64_t> context, const char* what) {
  graph.forEachNode([&](const SnapshotNode& node) {
    if (!runsOnDevice(node.operation.type())) {
      throw InstantiateRefusal(
          CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED, node.source,
          fmt::format("{} may hold only kernels, copies, memsets and graphs of them", what));
    }
    if (kernelOf(node.operation).launchesKernels) {
      throw InstantiateRefusal(CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED, node.source,
                               fmt::format("the kernels of {} may not launch kernels", what));
    }
    if (!node.operation.owner) return;
    if (std::exchange(context, node.operation.owner->id()).value_or(node.operation.owner->id()) != *context) {
      throw InstantiateRefusal(CUDA_GRAPH_INSTANTIATE_MULTIPLE_CTXS_NOT_SUPPORTED, node.source,
                               fmt::format("the nodes of {} must share one context", what));
    }
  });
}

std::vector<std::shared_ptr<Condition>> allConditions(Snapshot& graph) {
  auto conditions = graph.conditions;
  graph.forEachNode([&](const SnapshotNode& node) {
    for (const Snapshot& body : node.bodies)
      conditions.insert(conditions.end(), body.conditions.begin(), body.conditions.end());
  });
  return conditions;
}

void checkConditionals(Snapshot& graph) {
  auto unused = allConditions(graph);
  graph.forEachNode([&](SnapshotNode& node) {
    if (!node.operation.condition) return;
    std::erase(unused, node.operation.condition);
    for (Snapshot& body : node.bodies)
      checkRunsOnDevice(body, node.operation.owner->id(), "a conditional body");
  });
  if (!unused.empty()) {
    throw InstantiateRefusal(CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED, nullptr,
                             "a conditional handle has no node");
  }
}

device::Branching branchingOf(CUgraphConditionalNodeType type) {
  if (type == CU_GRAPH_COND_TYPE_SWITCH) return device::Branching::Switch;
  return type == CU_GRAPH_COND_TYPE_WHILE ? device::Branching::While : device::Branching::If;
}

void requireAccepted(const std::optional<UpdateRefusal>& refusal) {
  if (refusal) fail(CUDA_ERROR_INVALID_VALUE, "cannot update the executable graph: {}", refusal->reason);
}

}  // namespace

std::shared_ptr<Executable> Executable::create(Graph& graph, std::uint64_t flags) {
  constexpr std::uint64_t kExclusive =
      CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
  requireFlags(flags, kExclusive | CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  require((flags & kExclusive) != kExclusive);
  if (graph.parent != nullptr)
    fail(CUDA_ERROR_INVALID_VALUE, "a graph that a node owns cannot be instantiated by itself");
  if (!graph.instance.expired() &&
      (graph.hasMemoryNodes() || graph.contains(CU_GRAPH_NODE_TYPE_CONDITIONAL))) {
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "a graph with allocation, free or conditional nodes can have one executable graph at a time");
  }
  auto executable = std::make_shared<Executable>(graph, flags);
  graph.instance = executable;
  return executable;
}

Executable::Executable(const Graph& graph, std::uint64_t instantiateFlags)
    : flags(instantiateFlags), graph_(graph) {
  checkConditionals(graph_);
  const bool isDeviceGraph = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0;
  if (isDeviceGraph) checkRunsOnDevice(graph_, std::nullopt, "a graph that the device launches");
  if (const auto context = launchingContext(graph_, isDeviceGraph)) {
    launching_ = std::make_shared<device::LaunchingGraph>(
        isDeviceGraph ? reinterpret_cast<std::uint64_t>(handle) : 0, *context);
  } else if (isDeviceGraph) {
    fail(CUDA_ERROR_INVALID_VALUE, "a graph that the device launches needs a kernel, a copy or a memset");
  }
  graph_.forEachNode([&](SnapshotNode& node) { nodes_.emplace(node.source, &node); });
  prepare();
}

void Executable::upload(const Queue& queue) {
  const std::scoped_lock lock(mutex_);
  prepare();
  GraphMemory::back(memoryUses_, queue);
  const bool kernelsLaunchIt = launching_ && launching_->handle != 0;
  lastLaunch_ =
      queue.submit({kernelsLaunchIt ? launching_->makeUpload(newUpload()) : nullptr, {&lastLaunch_, 1}});
}

void Executable::launch(const Queue& queue) {
  std::unique_lock lock(mutex_);
  prepare();
  for (const Owner& owner : owners_) {
    if (owner.id() != queue.context->id()) owner.context()->checkHealthy();
  }
  if (!memoryUses_.empty())
    GraphMemory::beginLaunch(memoryUses_, (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0,
                             queue);
  if (!plan_) plan_ = launching_ ? launching_->makeRun(newUpload()) : wholePlan();
  queue.context->flushOutput();
  const auto task = lastLaunch_ = queue.submit(
      {observed(queue, hasEvents_ ? std::move(plan_) : plan_, labelGraph(id)), {&lastLaunch_, 1}});
  if (!memoryUses_.empty()) GraphMemory::noteUse(memoryUses_, task);
  lock.unlock();
  if (state().launchesBlock) queue.waitFor(task);
}

std::optional<UpdateRefusal> Executable::update(const Graph& graph) {
  require(graph.parent == nullptr);
  const std::scoped_lock lock(mutex_);
  prepared_ = false;
  return updateFrom(graph, graph_);
}

void Executable::setParameters(const Node& source, const CUgraphNodeParams& parameters) {
  const std::scoped_lock lock(mutex_);
  SnapshotNode& node = find(source);
  require(parameters.type == node.operation.type());
  if (node.operation.memory || node.operation.condition) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the parameters of allocation, free and conditional nodes cannot change");
  }
  prepared_ = false;
  if (parameters.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    requireAccepted(updateFrom(Graph::get(parameters.graph.graph), node.bodies.front()));
    return;
  }
  Operation next = makeOperation(parameters, node.operation.attributes);
  requireAccepted(checkUpdate(node.operation, next, rules(true)));
  requireAccepted(checkGraphLaunches(next, node.source));
  node.command = newCommand(next);
  node.operation = std::move(next);
}

bool Executable::isEnabled(const Node& source) {
  const std::scoped_lock lock(mutex_);
  return findSwitchable(source).enabled;
}

void Executable::setEnabled(const Node& source, bool enabled) {
  const std::scoped_lock lock(mutex_);
  findSwitchable(source).enabled = enabled;
  prepared_ = false;
}

UpdateRules Executable::rules(bool singleNode) const {
  return {(flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) != 0, singleNode};
}

SnapshotNode& Executable::find(const Node& source) {
  const auto found = nodes_.find(source.handle);
  if (found == nodes_.end())
    fail(CUDA_ERROR_INVALID_VALUE, "the node was not in the graph when that was instantiated");
  return *found->second;
}

SnapshotNode& Executable::findSwitchable(const Node& source) {
  const CUgraphNodeType type = source.operation.type();
  if (type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMCPY &&
      type != CU_GRAPH_NODE_TYPE_MEMSET && type != CU_GRAPH_NODE_TYPE_MEMCPY_BATCH) {
    fail(CUDA_ERROR_INVALID_VALUE, "only kernel, copy and memset nodes can be enabled and disabled");
  }
  return find(source);
}

void Executable::prepare() {
  // After a free or an unmap, copies are checked again: they must not write to memory that has gone.
  const std::uint64_t generation = state().heap.generation();
  const bool addressesMoved = generation != heapGeneration_;
  if (prepared_ && !(addressesMoved && resolvesAddresses_)) return;
  prepared_ = resolvesAddresses_ = hasEvents_ = false;
  plan_.reset();
  owners_.clear();
  memoryUses_.clear();
  graph_.forEachNode([&](SnapshotNode& node) {
    const Operation& operation = node.operation;
    if (addressesMoved && operation.resolvesAddresses()) node.command.reset();
    if (!node.command && node.enabled) node.command = newCommand(operation);
    resolvesAddresses_ = resolvesAddresses_ || operation.resolvesAddresses();
    hasEvents_ = hasEvents_ || operation.event;
    if (operation.memory)
      memoryUses_.push_back({operation.memory, operation.type() == CU_GRAPH_NODE_TYPE_MEM_FREE});
    if (operation.owner && std::ranges::count(owners_, operation.owner->id(), &Owner::id) == 0)
      owners_.push_back(*operation.owner);
  });
  heapGeneration_ = generation;
  prepared_ = true;
}

device::CommandPtr Executable::newCommand(const Operation& operation) const {
  if (!launching_ || !operation.launch) return makeCommand(operation);
  device::Launch launch = *operation.launch;
  launch.graph = launching_.get();
  return device::makeKernelReplay(std::move(launch));
}

std::optional<UpdateRefusal> Executable::checkGraphLaunches(const Operation& next, CUgraphNode node) const {
  if (!kernelOf(next).launchesGraphs || (launching_ && launching_->context == next.owner->id())) return {};
  return UpdateRefusal{{CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE, node},
                       "a kernel that launches graphs can join only a graph that had one in its context"};
}

std::optional<UpdateRefusal> Executable::updateFrom(const Graph& source, Snapshot& current) {
  Snapshot next(source);
  std::optional<UpdateRefusal> refusal;
  next.forEachNode([&](const SnapshotNode& node) {
    if (!refusal) refusal = checkGraphLaunches(node.operation, node.source);
  });
  if (!refusal) refusal = driver::update(current, std::move(next), rules(false));
  // prepare() then makes commands that know their graph.
  if (launching_) current.forEachNode([](SnapshotNode& node) { node.command.reset(); });
  return refusal;
}

device::CommandPtr Executable::wholePlan() {
  std::vector<device::CommandPtr> parts;
  for (const auto& condition : allConditions(graph_)) {
    if (condition->valueAtLaunch)
      parts.push_back(device::makeAction([condition] { *condition->value() = *condition->valueAtLaunch; }));
  }
  parts.push_back(planOf(graph_));
  return device::makeSequence(parts);
}

device::LaunchingGraph::Upload Executable::newUpload() {
  std::vector<Operation> transfers;
  graph_.forEachNode([&](const SnapshotNode& node) {
    if (node.enabled && node.operation.resolvesAddresses()) transfers.push_back(node.operation);
  });
  // As in prepare(), which a launch from a kernel does not pass through.
  const auto check = [transfers, generation = heapGeneration_] {
    if (state().heap.generation() == generation) return;
    for (const Operation& transfer : transfers) makeCommand(transfer);
  };
  return {wholePlan(), check};
}

device::CommandPtr Executable::planOf(Snapshot& graph) {
  std::vector<std::shared_ptr<const void>> keepAlive = graph.userObjects;
  keepAlive.insert(keepAlive.end(), graph.conditions.begin(), graph.conditions.end());
  std::vector<device::Step> steps(graph.nodes.size());
  for (const std::uint32_t index : graph.order) {
    SnapshotNode& node = graph.nodes[index];
    const Operation& operation = node.operation;
    device::Step& step = steps[index];
    step.command = commandOf(node);
    for (const auto& dependency : node.after) {
      const bool overlaps = dependency.data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
                            operation.launch && kernelsCanOverlap();
      (overlaps ? step.overlaps : step.after).push_back(dependency.index);
    }
    if (operation.memory) keepAlive.push_back(operation.memory);
    if (operation.owner) {
      const auto execution = operation.owner->context()->execution();
      step.context = &execution->kernels;
      if (keepAlive.empty() || keepAlive.back() != execution) keepAlive.push_back(execution);
    }
    if (operation.launch && rules(false).usesNodePriority) {
      step.priority = clampPriority(kernelAttribute(operation, CU_LAUNCH_ATTRIBUTE_PRIORITY).priority);
    }
  }
  return device::makePlan(std::move(steps), std::move(keepAlive));
}

device::CommandPtr Executable::commandOf(SnapshotNode& node) {
  const Operation& operation = node.operation;
  switch (operation.type()) {
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return planOf(node.bodies.front());
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: {
      std::vector<device::CommandPtr> bodies;
      bodies.reserve(node.bodies.size());
      for (Snapshot& body : node.bodies) bodies.push_back(planOf(body));
      return device::makeBranch(branchingOf(operation.parameters.conditional.type),
                                operation.condition->value(), std::move(bodies));
    }
    // Events act as if they were recorded, or waited for, when the graph is launched.
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return device::makeWait(operation.event->point());
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD: {
      const auto point = std::make_shared<device::QueuedTask>(
          operation.event->announceRecord(), operation.event->owner.context()->execution()->kernels, 0);
      operation.event->record(point);
      return device::makeRelease(point);
    }
    default:
      return node.enabled ? observedNode(id, node.command, operation) : nullptr;
  }
}

}  // namespace nogpu::driver
