#include "driver/graph/memory.hpp"

#include <algorithm>
#include <limits>

#include "device/graph/plan.hpp"
#include "device/queue/commands.hpp"

namespace nogpu::driver {
namespace {

// It has a lock of its own, because the last launch that holds some memory ends on a worker.
struct Registry {
  std::recursive_mutex mutex;
  std::map<CUdeviceptr, std::weak_ptr<GraphMemory>> byAddress;
  std::map<CUdevice, device::Watermark> used;
  std::map<CUdevice, device::Watermark> reserved;
  // What destroyed graphs had. A GPU keeps it for other graphs until it is trimmed.
  std::map<CUdevice, std::vector<std::unique_ptr<device::Charge>>> leftovers;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

void addToFigures(CUdevice device, std::uint64_t bytes) {
  for (auto* figures : {&registry().used, &registry().reserved}) (*figures)[device].add(bytes);
}

// Returns how many of the wanted bytes are still missing.
std::int64_t releaseLeftovers(CUdevice device, std::int64_t wanted) {
  for (auto& leftovers = registry().leftovers[device]; wanted > 0 && !leftovers.empty();
       leftovers.pop_back()) {
    addToFigures(device, -leftovers.back()->bytes());
    wanted -= leftovers.back()->bytes();
  }
  return wanted;
}

device::AccessList accessFor(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& request, const Placement& placement) {
  device::AccessList access = placement.defaultAccess();
  grantAccess(access, request.accessDescs, request.accessDescCount, placement);
  require(access.writes(placement.owner()));
  return access;
}

device::Watermark& watermark(CUdevice device, CUgraphMem_attribute attribute) {
  state().device(device);
  require(attribute <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
  return (attribute <= CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ? registry().used : registry().reserved)[device];
}

bool isHigh(CUgraphMem_attribute attribute) {
  return attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH || attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
}

}  // namespace

GraphMemory::GraphMemory(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& request, unsigned graphId)
    : placement_(checkPlacement(request.poolProps.allocType, request.poolProps.location)),
      access_(accessFor(request, placement_)),
      graphId_(graphId),
      region_(std::make_shared<device::Region>(state().heap, placement_.kind, placement_.device,
                                               request.bytesize)) {
  region_->setAccess(access_);
  const device::AddressRange range = region_->range();
  allocation_ = state().heap.adopt({.kind = placement_.kind,
                                    .size = request.bytesize,
                                    .device = placement_.device,
                                    .origin = device::Origin::Graph,
                                    .source = region_},
                                   range.address, region_->bytes(range.address), range);
}

std::shared_ptr<GraphMemory> GraphMemory::create(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& request,
                                                 unsigned graphId) {
  require(request.bytesize > 0 && request.poolProps.handleTypes == CU_MEM_HANDLE_TYPE_NONE);
  const std::shared_ptr<GraphMemory> memory(new GraphMemory(request, graphId));
  const std::scoped_lock lock(registry().mutex);
  registry().byAddress[memory->address()] = memory;
  return memory;
}

std::shared_ptr<GraphMemory> GraphMemory::at(CUdeviceptr address) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().byAddress.find(address);
  auto memory = found != registry().byAddress.end() ? found->second.lock() : nullptr;
  if (!memory)
    fail(CUDA_ERROR_INVALID_VALUE, "a graph can free only an address that an allocation node gave");
  return memory;
}

GraphMemory::~GraphMemory() {
  const std::scoped_lock lock(registry().mutex);
  if (charge_) registry().leftovers[placement_.device].push_back(std::move(charge_));
  registry().byAddress.erase(address());
  state().heap.free(*allocation_);
}

device::CommandPtr GraphMemory::makeBeginning() {
  auto poison = device::makeAction([self = shared_from_this(), this] {
    if (placement_.kind == device::MemoryKind::Device) device::poison(allocation_->bytes, allocation_->size);
  });
  if (!allocation_->watch) return poison;
  return device::makeSequence(
      {poison, device::makeNote([this](abi::Order& order) { allocation_->watch->beginIn(order); })});
}

device::CommandPtr GraphMemory::makeEnding() {
  return device::makeNote(
      [self = shared_from_this()](abi::Order& order) { self->allocation_->watch->endIn(order); });
}

void GraphMemory::declareFree(unsigned graphId) {
  const std::scoped_lock lock(registry().mutex);
  const bool conflicts = graphId == graphId_ ? !freeingGraphs_.empty() : freeingGraphs_.contains(graphId_);
  if (conflicts || !freeingGraphs_.insert(graphId).second) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "an allocation cannot be freed twice in one graph, or in both its own graph and another");
  }
}

bool GraphMemory::reuseFor(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& request, unsigned graphId) {
  const Placement placement = checkPlacement(request.poolProps.allocType, request.poolProps.location);
  const bool suits = graphId == graphId_ && request.bytesize > 0 && request.bytesize <= allocation_->size &&
                     placement.kind == placement_.kind && placement.device == placement_.device &&
                     accessFor(request, placement) == access_;
  const std::scoped_lock lock(registry().mutex);
  return suits && freeingGraphs_.erase(graphId) > 0;
}

void GraphMemory::setBacked(bool backed) {
  if (backed == (charge_ != nullptr)) return;
  const std::uint64_t bytes = region_->range().size;
  if (backed) {
    charge_ = std::make_unique<device::Charge>(state().heap, placement_.kind, placement_.device, bytes);
  } else {
    charge_.reset();
  }
  addToFigures(placement_.device, backed ? bytes : -bytes);
}

bool GraphMemory::isSpare(std::optional<std::uint64_t> stream) const {
  return !selfWhileLive_ && launchesBeginning_ == 0 &&
         (lastStream_ == stream || !device::isPending(lastUse_));
}

// Shared pointers, because letting one go may change the registry.
std::vector<std::shared_ptr<GraphMemory>> GraphMemory::all() {
  std::vector<std::shared_ptr<GraphMemory>> found;
  for (const auto& [address, entry] : registry().byAddress) {
    if (auto memory = entry.lock()) found.push_back(std::move(memory));
  }
  return found;
}

// Graphs that cannot run at the same time share memory on a GPU, so spare memory gives up its place. It keeps
// its host pages until it is trimmed, since graphs that take turns would otherwise spend their time on page
// faults.
void GraphMemory::back(std::span<const Use> uses, const Queue& queue) {
  const std::scoped_lock lock(registry().mutex);
  if (std::ranges::all_of(uses, [](const Use& use) { return use.memory->charge_ != nullptr; })) return;
  std::set<const GraphMemory*> own;
  std::map<CUdevice, std::int64_t> missing;
  for (const Use& use : uses) {
    const GraphMemory& memory = *use.memory;
    if (own.insert(&memory).second && !memory.charge_)
      missing[memory.placement_.device] += memory.region_->range().size;
  }
  for (auto& [device, bytes] : missing) bytes = releaseLeftovers(device, bytes);
  for (const auto& other : all()) {
    std::int64_t& bytes = missing[other->placement_.device];
    if (bytes <= 0 || !other->charge_ || own.contains(other.get()) || !other->isSpare(queue.stream->id))
      continue;
    other->setBacked(false);
    bytes -= other->region_->range().size;
  }
  for (const Use& use : uses) use.memory->setBacked(true);
}

void GraphMemory::beginLaunch(std::span<const Use> uses, bool autoFree, const Queue& queue) {
  const std::scoped_lock lock(registry().mutex);
  std::map<GraphMemory*, bool> live;
  for (const Use& use : uses) {
    bool& isLive = live.try_emplace(use.memory.get(), use.memory->selfWhileLive_ && (use.frees || !autoFree))
                       .first->second;
    if (isLive != use.frees) {
      fail(CUDA_ERROR_INVALID_VALUE, "cannot launch the graph: {}",
           use.frees
               ? "it frees an allocation that is not live"
               : "an allocation from its last launch is not freed, and it was not instantiated to free it");
    }
    isLive = !use.frees;
  }
  back(uses, queue);
  for (const Use& use : uses) {
    use.memory->lastStream_ = queue.stream->id;
    use.memory->selfWhileLive_ = live[use.memory.get()] ? use.memory : nullptr;
    ++use.memory->launchesBeginning_;
  }
}

void GraphMemory::noteUse(std::span<const Use> uses, const device::TaskPtr& task) {
  const std::scoped_lock lock(registry().mutex);
  for (const Use& use : uses) {
    use.memory->lastUse_ = task;
    --use.memory->launchesBeginning_;
  }
}

void GraphMemory::free(CUdeviceptr address, const Queue* queue) {
  const Use use{at(address), true};
  {
    const std::scoped_lock lock(registry().mutex);
    if (!std::exchange(use.memory->selfWhileLive_, nullptr)) {
      fail(CUDA_ERROR_INVALID_VALUE, "the pointer to free is a graph's allocation that is not live");
    }
    const auto& watch = use.memory->allocation_->watch;
    if (watch) queue != nullptr ? watch->expectEnd() : watch->end();
    if (queue == nullptr) return;
    use.memory->lastStream_ = queue->stream->id;
    ++use.memory->launchesBeginning_;
  }
  noteUse({&use, 1}, queue->submit({use.memory->makeEnding()}));
}

void GraphMemory::trim(CUdevice device) {
  const std::scoped_lock lock(registry().mutex);
  for (const auto& memory : all()) {
    if (memory->placement_.device != device || !memory->isSpare(std::nullopt)) continue;
    memory->setBacked(false);
    memory->region_->discardPages();
  }
  releaseLeftovers(device, std::numeric_limits<std::int64_t>::max());
}

std::uint64_t GraphMemory::attribute(CUdevice device, CUgraphMem_attribute attribute) {
  const std::scoped_lock lock(registry().mutex);
  const device::Watermark& figure = watermark(device, attribute);
  return isHigh(attribute) ? figure.high : figure.current;
}

void GraphMemory::resetHigh(CUdevice device, CUgraphMem_attribute attribute) {
  const std::scoped_lock lock(registry().mutex);
  device::Watermark& figure = watermark(device, attribute);
  require(isHigh(attribute));
  figure.high = figure.current;
}

}  // namespace nogpu::driver
