#include "device/exec/block_task.hpp"

#include <bit>
#include <cstring>

#include "abi/address_layout.hpp"
#include "device/exec/lane_access.hpp"
#include "device/routines/warp_routines.hpp"

namespace nogpu::device {
namespace {

namespace fiber = boost::context::detail;

constexpr std::int32_t kLoopBudget = 1 << 15;
constexpr std::size_t kRuntimeStackBytes = 6144;  // for abi::Calls
// Host frames are larger than a GPU's, and hold registers that a GPU would not spill.
constexpr std::size_t kRecursionBaseBytes = std::size_t{128} * 1024;
constexpr std::size_t kHostBytesPerStackByte = 32;
// A GPU hands out shared memory in pieces, and does not notice an access to the rest of the last one.
constexpr std::uint64_t kSharedGranuleBytes = 256;
constexpr std::uint64_t kPageBytes = 4096;

std::size_t fixedStackBytes(const Grid& grid) {
  return grid.executable().code->hostStackBytes() + kRuntimeStackBytes;
}

std::size_t hostStackBytes(const Grid& grid) {
  if (!grid.executable().object.traits.unboundedStack) return fixedStackBytes(grid);
  return (2 * fixedStackBytes(grid)) + kRecursionBaseBytes +
         (kHostBytesPerStackByte * grid.launch().stackLimitBytes);
}

std::uint64_t nowInNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

BlockTask::BlockTask(Grid& grid, Worker& worker, BlockRange blocks, const abi::Calls& calls)
    : grid_(grid),
      worker_(worker),
      blocks_(blocks),
      entry_(grid.executable().code->entry()),
      stacks_(worker.stacks().shelf(hostStackBytes(grid))) {
  const Launch& launch = grid.launch();
  const DeviceView& view = launch.context->memory();
  Context& c = context_;
  c.task = this;
  c.calls = &calls;
  c.parameters = launch.parameters.data();
  c.blockSize = launch.block;
  c.gridSize = launch.grid;
  c.smCount = launch.context->gpu().smCount;
  c.warpsPerSm = launch.context->gpu().threadsPerSm / abi::kWarpSize;
  c.dynamicSharedBytes = launch.dynamicSharedBytes;
  c.gridId = grid.id();
  c.gridWorkspace = grid.workspaceAddress();
  c.deviceSegment = launch.segments.device;
  c.managedSegment = launch.segments.managed;
  c.unifiedBase = view.unifiedBase();
  c.window = view.window();
  c.unmapped = view.window() - (abi::kWindowGuardBytes / 2);
  c.stackBytes = traits().stackBytes;
  if (traits().unboundedStack)
    c.stackBytes = alignUp(c.stackBytes + launch.stackLimitBytes, traits().stackAlignment);
  c.localBytes = c.stackBytes * launch.block.count();
  c.sharedBytes =
      alignUp(launch.code->info().dynamicSharedAddress + launch.dynamicSharedBytes, kSharedGranuleBytes);

  const std::uint64_t sharedOffset = abi::kBlockMemorySlackBytes;
  const std::uint64_t paramOffset = sharedOffset + abi::kSharedWindowBytes;
  const std::uint64_t localOffset = paramOffset + alignUp(launch.parameters.size(), kPageBytes);
  memory_.emplace(launch.context->blockMemory(), localOffset + c.localBytes + abi::kBlockMemorySlackBytes);
  c.sharedWindow = memory_->address() + sharedOffset;
  c.paramWindow = memory_->address() + paramOffset;
  c.localWindow = memory_->address() + localOffset;
  c.shared = memory_->host() + sharedOffset;
  c.local = memory_->host() + localOffset;
  if (traits().usesParamWindow)
    std::memcpy(memory_->host() + paramOffset, c.parameters, launch.parameters.size());

  catcher_ = {c.window, [](void* self) { static_cast<BlockTask*>(self)->escapeAccessFault(); }, this};
  refillBudget();
}

Task::Step BlockTask::run() {
  try {
    while (!grid_.mustStop()) {
      const Step step = runBlocks();
      if (step != Step::Finished || !worker_.mayCarryOn()) return step;
      blocks_ = grid_.claim();
      blocksAreAdjacent_ = false;
      if (blocks_.empty()) break;
    }
  } catch (const Error& error) {
    grid_.abort(error);
  } catch (const std::bad_alloc&) {
    grid_.abort(Error(CUDA_ERROR_OUT_OF_MEMORY, "no host memory for its threads"));
  }
  return Step::Finished;
}

bool BlockTask::advanceBlock() {
  if (blocks_.empty()) return false;
  const std::uint64_t index = blocks_.next++;
  // Dividing would take longer than a small block does.
  const bool follows = std::exchange(blocksAreAdjacent_, true);
  if (!follows || ++context_.blockIndex.x == context_.gridSize.x)
    context_.blockIndex = context_.gridSize.locate(index);
  if (!follows || ++context_.smId == context_.smCount) context_.smId = index % context_.smCount;
  return true;
}

BlockTask::FiberState BlockTask::makeFiber(std::byte* stackTop) {
  return fiber::make_fcontext(stackTop, stacks_.stackBytes(), [](fiber::transfer_t from) {
    auto* self = static_cast<BlockTask*>(from.data);
    self->workerState_ = from.fctx;
    self->fiberMain();
    self->suspend();
  });
}

BlockTask::FiberState BlockTask::resume(FiberState state, std::byte* stackTop) {
  if (traits().unboundedStack) {
    context_.hostStackFloor =
        reinterpret_cast<std::uintptr_t>(stackTop) - stacks_.stackBytes() + fixedStackBytes(grid_);
  }
  const FaultCatcher*& catcher = currentFaultCatcher();
  for (;;) {
    catcher = &catcher_;
    state = fiber::jump_fcontext(state, this).fctx;
    catcher = nullptr;
    if (accessFaulted_) {
      const AccessFault fault = explainAccessFault(context_, grid_.launch().context->memory());
      faultAt(fault.lane, context_.access.tag.site, fault.code, fault.what);
    }
    if (errand_.call == nullptr) return state;
    std::exchange(errand_.call, nullptr)(errand_.work);
  }
}

void BlockTask::suspend() { workerState_ = fiber::jump_fcontext(workerState_, nullptr).fctx; }

void BlockTask::escapeAccessFault() {
  accessFaulted_ = true;
  suspend();
}

void BlockTask::refillBudget() { context_.budget = kLoopBudget; }

std::string BlockTask::describeThread(unsigned thread, unsigned site) const {
  const Dim3 block = context_.blockIndex;
  const Dim3 id = context_.blockSize.locate(thread);
  const std::vector<std::string>& sites = grid_.executable().object.sites;
  return fmt::format("block ({},{},{}), thread ({},{},{}){}", block.x, block.y, block.z, id.x, id.y, id.z,
                     site < sites.size() ? ", at " + sites[site] : "");
}

void BlockTask::faultAt(unsigned lane, unsigned site, CUresult code, std::string_view what) const {
  fail(code, "{}\n  in {}", what, describeThread((context_.group * traits().groupSize) + lane, site));
}

std::uint64_t BlockTask::runRoutine(unsigned site, unsigned lane, abi::Routine routine) {
  std::uint64_t result = 0;
  onWorkerStack([&] {
    const ThreadPosition caller{context_.blockIndex,
                                context_.blockSize.locate((context_.group * traits().groupSize) + lane)};
    try {
      result = grid_.launch().context->routines().run(routine, context_.routineArguments, caller);
    } catch (const Error& error) {
      faultAt(lane, site, error.code(), error.what());
    }
  });
  return result;
}

void BlockTask::runWarpRoutine(unsigned site, std::uint32_t lanes, std::uint32_t routine,
                               std::uint32_t detail, abi::WarpWords& words) {
  if (lanes != ~0U) {
    onWorkerStack([&] {
      faultAt(0, site, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              fmt::format("a matrix instruction needs all 32 lanes, and this warp has only {:#010x}", lanes));
    });
  }
  // So that a fault's lane counts from the start of the warp.
  const std::uint32_t group = context_.group;
  context_.group -= group % (abi::kWarpSize / traits().groupSize);
  device::runWarpRoutine(static_cast<abi::WarpRoutine>(routine), detail, site, words, context_);
  context_.group = group;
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
    const std::uint64_t perMillisecond = from<BlockTask>(c).grid_.launch().context->gpu().clockKilohertz;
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
  calls.accessLanes = accessLanes;
  calls.translateHost = [](KernelContext* c, std::uint64_t address, std::uint32_t size) {
    if (address % size != 0) return c->unmapped;
    std::byte* host = from<BlockTask>(c).grid_.launch().context->memory().translate(address, size);
    return host != nullptr ? host : c->unmapped;
  };
  calls.trap = [](KernelContext* c, std::uint32_t site, std::uint32_t lanes, std::uint32_t cause) {
    from<BlockTask>(c).trap(site, lanes, static_cast<abi::TrapCause>(cause));
  };
  return calls;
}

}  // namespace nogpu::device
