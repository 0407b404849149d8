#include "device/exec/block_task.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "abi/address_layout.hpp"
#include "device/async/async_operations.hpp"
#include "device/exec/lane_access.hpp"
#include "device/routines/warp_routines.hpp"
#include "device/texture/access.hpp"
#include "device/tile/transfers.hpp"
#include "support/source_paths.hpp"

namespace nogpu::device {
namespace {

namespace fiber = boost::context::detail;

constexpr std::int32_t kLoopBudget = 1 << 15;
constexpr std::size_t kRuntimeStackBytes = 6144;  // for abi::Calls
constexpr std::size_t kCheckerStackBytes = std::size_t{96} * 1024;
// Host frames are larger than a GPU's, and hold registers that a GPU would not spill.
constexpr std::size_t kRecursionBaseBytes = std::size_t{128} * 1024;
constexpr std::size_t kHostBytesPerStackByte = 32;
// A GPU hands out shared memory in pieces, and does not notice an access to the rest of the last one.
constexpr std::uint64_t kSharedGranuleBytes = 256;

std::size_t fixedStackBytes(const Executable& executable) {
  return executable.code->hostStackBytes() + sanitizer::kStackBytes +
         (executable.facts ? kCheckerStackBytes : kRuntimeStackBytes);
}

// The checkers put gaps in each frame.
std::uint32_t stackLimit(const Launch& launch) {
  return launch.stackLimitBytes * (abi::eventSink != nullptr ? 3 : 1);
}

std::size_t hostStackBytes(const BlockPlace& place) {
  if (!place.executable.object.traits.unboundedStack) return fixedStackBytes(place.executable);
  return (2 * fixedStackBytes(place.executable)) + kRecursionBaseBytes +
         (kHostBytesPerStackByte * stackLimit(place.grid.launch()));
}

std::uint64_t nowInNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct SpareMemory {
  void* memory = nullptr;
  std::size_t bytes = 0;
  std::align_val_t alignment{};
};
thread_local SpareMemory spare;

}  // namespace

void* BlockTask::operator new(std::size_t bytes, std::align_val_t alignment) {
  if (spare.bytes == bytes && spare.alignment == alignment) return std::exchange(spare, {}).memory;
  return ::operator new(bytes, alignment);
}

void BlockTask::operator delete(void* memory, std::size_t bytes, std::align_val_t alignment) {
  const SpareMemory older = std::exchange(spare, {memory, bytes, alignment});
  if (older.memory != nullptr) ::operator delete(older.memory, older.alignment);
}

BlockTask::BlockTask(const BlockPlace& place, const abi::Calls& calls)
    : GridTask(place.grid, place.worker, place.executable),
      cluster_(place.cluster != nullptr ? *place.cluster
                                        : ownCluster_.emplace(grid().launch().context->blockMemory(), 1,
                                                              grid().launch().block.count())),
      entry_(place.executable.code->entry()),
      stacks_(place.worker.stacks().shelf(hostStackBytes(place))) {
  const Launch& launch = grid().launch();
  const DeviceView& view = launch.context->memory();
  Context& c = context_;
  c.task = this;
  c.access.lanes = 1;
  c.calls = &calls;
  c.parameters = launch.parameters.data();
  c.blockSize = launch.block;
  c.gridSize = launch.grid;
  c.smCount = launch.context->gpu().smCount;
  c.warpsPerSm = launch.context->gpu().threadsPerSm / abi::kWarpSize;
  c.dynamicSharedBytes = launch.dynamicSharedBytes;
  c.gridId = grid().id();
  c.gridWorkspace = grid().workspaceAddress();
  c.deviceSegment = launch.segments.device;
  c.managedSegment = launch.segments.managed;
  c.unifiedBase = view.unifiedBase();
  c.window = view.window();
  c.unmapped = view.window() - (abi::kWindowGuardBytes / 2);
  c.stackBytes = traits().stackBytes;
  if (traits().unboundedStack)
    c.stackBytes = alignUp(c.stackBytes + stackLimit(launch), traits().stackAlignment);
  c.localBytes = c.stackBytes * launch.block.count();
  c.sharedBytes =
      alignUp(launch.code->info().dynamicSharedAddress + launch.dynamicSharedBytes, kSharedGranuleBytes);

  c.clusterSize = grid().clusterSize();
  c.clusterRank = place.rank;
  c.isExplicitCluster = launch.cluster ? 1 : 0;
  c.clusterWindow = cluster_.sharedWindow(0);
  c.sharedWindow = cluster_.sharedWindow(place.rank);
  c.shared = cluster_.shared(place.rank);
  c.hasPrerequisites = grid().prerequisitesEnded() ? 0 : 1;

  const std::uint64_t localOffset = alignUp(launch.parameters.size() + 1, abi::kBlockMemorySlackBytes);
  memory_.emplace(
      launch.context->blockMemory(),
      localOffset + c.localBytes + launch.code->info().blockMemoryBytes + abi::kBlockMemorySlackBytes);
  c.paramWindow = memory_->address();
  c.localWindow = memory_->address() + localOffset;
  c.local = memory_->host() + localOffset;
  if (traits().usesParamWindow) std::memcpy(memory_->host(), c.parameters, launch.parameters.size());

  if (grid().watch() != nullptr) watch_ = grid().watch()->watchBlock(c, cluster_.checkerState());
  c.watch = watch_.get();
  catcher_ = {c.window, [](void* self) { static_cast<BlockTask*>(self)->escapeAccessFault(); }, this};
  refillBudget();
}

BlockTask::~BlockTask() {
  if (context_.instructions != 0)
    grid().launch().code->usage().on(executable().variant.engine).instructions += context_.instructions;
}

void BlockTask::assign(ClusterRange clusters) {
  clusters_ = clusters;
  blocksAreAdjacent_ = false;
}

Task::Step BlockTask::runAssigned() {
  if (const abi::SmPlaces& sms = grid().places(); sms.data() != sms_.data()) {
    // A block whose SM was taken back goes on on another.
    if (!sms_.empty()) {
      const auto kept = std::ranges::find(sms, context_.smId);
      sm_ = kept != sms.end() ? kept - sms.begin() : sm_ % sms.size();
      context_.smId = sms[sm_];
    }
    sms_ = sms;
  }
  Step step = runBlocks();
  if (cluster_.pendingFabric().giveTurn(context_.clusterRank, step != Step::Working)) step = Step::Working;
  const bool lastIsSilent = step != Step::Finished && context_.hasSignalledDependents == 0;
  const std::uint64_t signalled = blocksStarted_ - (lastIsSilent ? 1 : 0);
  if (traits().signalsDependents && signalled > blocksSignalled_)
    grid().countSignals(signalled - std::exchange(blocksSignalled_, signalled));
  return step;
}

void BlockTask::landLeftoverCopies() {
  const auto land = [&] {
    if (const auto left = cluster_.pendingFabric().leftover(context_.clusterRank)) {
      fail(CUDA_ERROR_LAUNCH_FAILED, "the block ends with a fabric operation that {}\n  in {}",
           left->isSubmitted ? "no wait at its mbarrier has covered" : "no fabric.submit has covered",
           describeThread(left->thread, left->site));
    }
    cluster_.pendingCopies().endBlock(context_.clusterRank);
  };
  // Such a task moves from block to block on its fiber.
  return traits().runsWholeBlock ? onWorkerStack(land) : land();
}

bool BlockTask::advanceBlock() {
  if (!cluster_.pendingCopies().empty() || !cluster_.pendingFabric().empty()) landLeftoverCopies();
  if (clusters_.empty()) return false;
  Context& c = context_;
  const std::uint64_t index = clusters_.next++;
  ++blocksStarted_;
  c.hasSignalledDependents = 0;
  // Dividing would take longer than a small block does.
  const bool follows = std::exchange(blocksAreAdjacent_, cluster_.blocks() == 1);
  if (!follows || ++c.blockIndex.x == c.gridSize.x) {
    const Dim3 first = grid().firstBlockOf(index);
    const Dim3 within = c.clusterSize.locate(c.clusterRank);
    c.blockIndex = {first.x + within.x, first.y + within.y, first.z + within.z};
  }
  if (!follows || ++sm_ == sms_.size()) sm_ = ((index * cluster_.blocks()) + c.clusterRank) % sms_.size();
  c.smId = sms_[sm_];
  if (watch_) watch_->beginBlock(index);
  return true;
}

BlockTask::FiberState BlockTask::makeFiber(std::byte* stackTop) {
  sanitizer::forgetFrames(stackBelow(stackTop));
  return fiber::make_fcontext(stackTop, stacks_.stackBytes(), [](fiber::transfer_t from) {
    auto* self = static_cast<BlockTask*>(from.data);
    self->workerStack_ = sanitizer::endSwitch();
    self->workerState_ = from.fctx;
    self->fiberMain();
    self->suspend();
  });
}

BlockTask::FiberState BlockTask::resume(FiberState state, std::byte* stackTop) {
  if (traits().unboundedStack) {
    context_.hostStackFloor =
        reinterpret_cast<std::uintptr_t>(stackTop) - stacks_.stackBytes() + fixedStackBytes(executable());
  }
  const FaultCatcher*& catcher = currentFaultCatcher();
  for (;;) {
    catcher = &catcher_;
    sanitizer::beginSwitch(stackBelow(stackTop));
    state = fiber::jump_fcontext(state, this).fctx;
    sanitizer::endSwitch();
    catcher = nullptr;
    if (accessFaulted_) {
      const AccessFault fault = explainAccessFault(context_, grid().launch().context->memory());
      faultAt(fault.lane, context_.access.tag.site, fault.code, fault.what,
              addressOf(context_.access, fault.lane));
    }
    if (errand_.call == nullptr) return state;
    std::exchange(errand_.call, nullptr)(errand_.work);
  }
}

void BlockTask::suspend() {
  sanitizer::beginSwitch(workerStack_);
  workerState_ = fiber::jump_fcontext(workerState_, nullptr).fctx;
  sanitizer::endSwitch();
}

void BlockTask::escapeAccessFault() {
  accessFaulted_ = true;
  suspend();
}

void BlockTask::refillBudget() { context_.budget = kLoopBudget; }

std::string BlockTask::describeThread(unsigned thread, unsigned site) const {
  const Dim3 block = context_.blockIndex;
  const Dim3 id = context_.blockSize.locate(thread);
  const std::vector<std::string>& sites = executable().object.sites;
  return fmt::format("block ({},{},{}), thread ({},{},{}){}", block.x, block.y, block.z, id.x, id.y, id.z,
                     site < sites.size() ? fmt::format(", at {}", withoutFolders(sites[site])) : "");
}

void BlockTask::faultAt(unsigned lane, unsigned site, CUresult code, std::string_view what,
                        std::uint64_t address) const {
  if (watch_) watch_->fault(site, code, what, address);
  fail(code, "{}\n  in {}", what, describeThread((context_.group * traits().groupSize) + lane, site));
}

std::uint64_t BlockTask::runRoutine(unsigned site, unsigned lane, abi::Routine routine) {
  std::uint64_t result = 0;
  onWorkerStack([&] {
    const unsigned thread = (context_.group * traits().groupSize) + lane;
    const ThreadPosition caller{context_.blockIndex, context_.blockSize.locate(thread)};
    ExecutionContext& execution = *grid().launch().context;
    try {
      if (watch_) watch_->beginRoutine(site, routine, context_.routineArguments);
      if (routine == abi::Routine::Asynchronous) {
        const auto cancel = [&] { return grid().cancelNextCluster(); };
        runAsyncOperation(context_.routineArguments, {{context_, execution.memory()},
                                                      thread,
                                                      site,
                                                      cluster_.pendingCopies(),
                                                      cluster_.pendingFabric(),
                                                      cancel});
      } else if (routine == abi::Routine::DeviceRuntime) {
        result = grid().deviceRuntime().call(context_, caller.thread);
      } else {
        result = execution.routines().run(routine, context_.routineArguments, caller);
      }
      if (watch_) watch_->endRoutine(routine, result);
    } catch (const Error& error) {
      faultAt(lane, site, error.code(), error.what());
    }
  });
  return result;
}

void BlockTask::runWarpRoutine(unsigned site, std::uint32_t lanes, std::uint32_t routine,
                               std::uint32_t detail, abi::WarpWords& words) {
  if (!needsWholeWarp(routine)) {
    // The load reads its address and stride from lane 0, which may be absent.
    for (auto& input : std::span(words).first(3)) input[0] = input[std::countr_zero(lanes)];
  } else if (lanes != ~0U) {
    onWorkerStack([&] {
      faultAt(0, site, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              fmt::format("a matrix instruction needs all 32 lanes, and this warp has only {:#010x}", lanes));
    });
  }
  // So that a fault's lane counts from the start of the warp.
  const std::uint32_t group = context_.group;
  context_.group -= group % (abi::kWarpSize / traits().groupSize);
  if (watch_) watch_->joinWarp();
  device::runWarpRoutine(static_cast<abi::WarpRoutine>(routine), detail, site, words, context_);
  if (watch_) watch_->joinWarp();
  context_.group = group;
  context_.access.lanes = 1;
}

void BlockTask::runTexture(unsigned site, std::uint32_t lanes, std::uint32_t access, std::uint32_t* words) {
  const TextureCall call{std::bit_cast<abi::TextureAccess>(access), lanes, words, traits().groupSize};
  if (const auto fault = accessTexture(context_, site, call))
    onWorkerStack([&] { faultAt(fault->lane, site, fault->code, fault->what); });
}

void BlockTask::trap(unsigned site, std::uint32_t lanes, abi::TrapCause cause) {
  struct Outcome {
    CUresult code;
    const char* what;
  };
  static constexpr std::array<Outcome, 4> kByCause{{
      {CUDA_ERROR_LAUNCH_FAILED, "the thread executed a trap"},
      {CUDA_ERROR_LAUNCH_FAILED, "the thread reached a breakpoint, and no debugger is attached"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "the thread's stack overflowed; cudaLimitStackSize sets its size"},
      {CUDA_ERROR_INVALID_PC, "a call or branch through a value that is not one of its possible targets"},
  }};
  const Outcome outcome = kByCause[static_cast<std::size_t>(cause)];
  onWorkerStack([&] { faultAt(std::countr_zero(lanes), site, outcome.code, outcome.what); });
}

abi::Calls BlockTask::commonCalls() {
  using abi::KernelContext;
  abi::Calls calls{};
  calls.time = [](KernelContext* c, std::uint32_t inCycles) -> std::uint64_t {
    constexpr std::uint64_t kNanosecondsPerMillisecond = 1'000'000;
    const std::uint64_t now = nowInNanoseconds();
    if (inCycles == 0) return now;
    const std::uint64_t perMillisecond = from<BlockTask>(c).grid().launch().context->gpu().clockKilohertz;
    return (now / kNanosecondsPerMillisecond * perMillisecond) +
           (now % kNanosecondsPerMillisecond * perMillisecond / kNanosecondsPerMillisecond);
  };
  calls.routine = [](KernelContext* c, std::uint32_t site, std::uint32_t lane, std::uint32_t routine) {
    return from<BlockTask>(c).runRoutine(site, lane, static_cast<abi::Routine>(routine));
  };
  calls.warpRoutine = [](KernelContext* c, std::uint32_t site, std::uint32_t live, std::uint32_t routine,
                         std::uint32_t detail, std::uint32_t* words, std::uint32_t, std::uint32_t) {
    from<BlockTask>(c).runWarpRoutine(site, live, routine, detail, *reinterpret_cast<abi::WarpWords*>(words));
  };
  calls.texture = [](KernelContext* c, std::uint32_t site, std::uint32_t lanes, std::uint32_t access,
                     std::uint32_t* words) { from<BlockTask>(c).runTexture(site, lanes, access, words); };
  calls.accessLanes = accessLanes;
  calls.copyTileBox = copyTileBox;
  calls.copyTileElements = copyTileElements;
  calls.translateHost = [](KernelContext* c, std::uint64_t address, std::uint32_t size) {
    if (address % size != 0) return c->unmapped;
    std::byte* host = from<BlockTask>(c).grid().launch().context->memory().translate(address, size);
    return host != nullptr ? host : c->unmapped;
  };
  calls.trap = [](KernelContext* c, std::uint32_t site, std::uint32_t lanes, std::uint32_t cause) {
    from<BlockTask>(c).trap(site, lanes, static_cast<abi::TrapCause>(cause));
  };
  return calls;
}

}  // namespace nogpu::device
