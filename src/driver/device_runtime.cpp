#include "driver/device_runtime.hpp"

#include <bit>
#include <cstring>

#include "abi/device_calls.hpp"
#include "device/exec/block_memory.hpp"
#include "device/graph/launching_graph.hpp"
#include "device/queue/child_work.hpp"
#include "device/queue/commands.hpp"
#include "driver/function_attributes.hpp"
#include "driver/generated.hpp"
#include "driver/graph/executable.hpp"
#include "driver/launch.hpp"
#include "driver/runtime_terms.hpp"
#include "driver/transfer.hpp"
#include "support/log.hpp"

namespace nogpu::driver {
namespace {

using abi::DeviceCall;
using device::ChildStream;
using Word = std::uint64_t;

// The values of cudaStreamPerThread, cudaStreamTailLaunch and cudaStreamFireAndForget.
constexpr Word kPerThreadStream = 2;
constexpr Word kTailStream = 3;
constexpr Word kFireAndForgetStream = 4;
// cudaStreamGraphTailLaunch, GraphFireAndForget and GraphFireAndForgetAsSibling are 1 to 3 times this.
constexpr Word kGraphStreamUnit = Word{1} << 56;
constexpr Word kSmallestBufferBytes = 4096;
constexpr Word kLargestBufferBytes = 32768;

CUresult asResult(cudaError_t code) { return static_cast<CUresult>(code); }

// A device's copy of one of the few texts that describe errors. It is never freed.
Word deviceText(CUdevice ordinal, const char* text) {
  static std::mutex mutex;
  static auto& addresses = *new std::map<std::pair<CUdevice, std::string_view>, Word>;
  const std::scoped_lock lock(mutex);
  Word& address = addresses[{ordinal, text}];
  if (address == 0) {
    const std::size_t bytes = std::strlen(text) + 1;
    const auto memory = state().heap.allocate({device::MemoryKind::Internal, bytes, ordinal});
    std::memcpy(memory->bytes, text, bytes);
    address = memory->address;
  }
  return address;
}

// One thread's call.
struct Caller {
  const abi::KernelContext& block;
  std::pair<Word, std::uint32_t> id;  // the indexes of its block and thread

  DeviceCall call() const { return static_cast<DeviceCall>(block.routineArguments[0]); }
  Word word(unsigned index) const { return block.routineArguments[1 + index]; }
  std::uint32_t number(unsigned index) const { return word(index); }
  Dim3 size(unsigned first) const { return {number(first), number(first + 1), number(first + 2)}; }

  ChildStream stream(unsigned index) const {
    const Word handle = word(index);
    const bool zeroIsOwn = (block.routineArguments[0] & abi::kPerThreadStreamCall) != 0;
    if (handle == kPerThreadStream || (handle == 0 && zeroIsOwn))
      return {ChildStream::Kind::OfThread, id.first, id.second};
    if (handle < kPerThreadStream) return {ChildStream::Kind::OfBlock, id.first};
    if (handle == kTailStream) return {ChildStream::Kind::Tail};
    if (handle == kFireAndForgetStream) return {ChildStream::Kind::FireAndForget};
    return {ChildStream::Kind::Named, handle};
  }
};

struct ChildLaunch {
  Word kernel = 0;
  Dim3 grid;
  Dim3 block;
  std::uint32_t sharedBytes = 0;
};

// It holds a launch's parameters while the kernel writes them.
struct ParameterBuffer {
  ParameterBuffer(device::BlockMemoryPool& pool, Word size, ChildLaunch forLaunch)
      : memory(pool, std::max(size, kSmallestBufferBytes)), bytes(size), launch(forLaunch) {}

  device::BlockMemoryPool::Lease memory;
  Word bytes;
  ChildLaunch launch;
};

// One side of a copy or a memset.
struct Rows {
  Word address;
  Word pitch = 0;
  Word rowsPerSlice = 0;
};

class GridRuntime final : public device::DeviceRuntime {
 public:
  GridRuntime(Module& module, const device::Launch& parent)
      : module_(module),
        context_(*module.owner.context()),
        kernels_(context_.execution()->kernels),
        priority_(parent.priority),
        policy_(parent.policy),
        graph_(parent.graph),
        children_(kernels_, priority_, context_.limit(CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT)) {}

  Word call(const abi::KernelContext& block, Dim3 thread) override {
    const auto flat = [](Dim3 index, Dim3 size) {
      return index.x + (size.x * (index.y + (Word{size.y} * index.z)));
    };
    const Caller caller{block, {flat(block.blockIndex, block.gridSize), flat(thread, block.blockSize)}};
    try {
      return dispatch(caller);
    } catch (const Error& error) {
      if (error.code() == CUDA_ERROR_ILLEGAL_ADDRESS) throw;
      reportCurrentException();
      const std::scoped_lock lock(mutex_);
      errors_[caller.id] = error.code();
      return caller.call() <= DeviceCall::GetParameterBufferV2 ? 0 : error.code();
    }
  }

  void finish(std::function<void()> done) override {
    buffers_.clear();
    children_.close(std::move(done));
  }

 private:
  Word dispatch(const Caller& c) {
    using enum DeviceCall;
    switch (c.call()) {
      case GetParameterBuffer:
        require(c.word(1) <= kLargestBufferBytes);
        return makeBuffer(c.word(1), {});
      case GetParameterBufferV2:
        return makeBuffer(functionAt(c.word(0))->kernel().info().parameterBytes,
                          {c.word(0), c.size(1), c.size(4), c.number(7)});
      case LaunchDevice:
        launch(c.word(1), ChildLaunch{c.word(0), c.size(2), c.size(5), c.number(8)}, c.stream(9));
        break;
      case LaunchDeviceV2:
        launch(c.word(0), std::nullopt, c.stream(1));
        break;
      case GraphLaunch:
        launchGraph(c.word(0), c.word(1));
        break;
      case CurrentGraph:
        return graph_ != nullptr ? graph_->handle : 0;
      case FabricErrorCount:
      case FabricError:
        decodeFabricStatus(c);
        break;
      case GetLastError:
      case PeekAtLastError:
        return lastError(c);
      case GetErrorString:
      case GetErrorName:
        return describeError(static_cast<cudaError_t>(c.number(0)), c.call() == GetErrorName);
      case StreamCreate ... EventDestroy:
        orderWork(c);
        break;
      case Malloc ... Memset3D:
        useMemory(c);
        break;
      default:
        answerQuery(c);
    }
    return cudaSuccess;
  }

  std::byte* reach(Word address, Word bytes) const {
    require(address != 0);
    std::byte* place = kernels_.memory().translate(address, bytes);
    if (place == nullptr) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS,
           "a runtime call was given {} bytes at {:#x}, which the device cannot reach: {}", bytes, address,
           kernels_.memory().describe(address));
    }
    return place;
  }

  // The first argument of a call points to its result.
  template <typename T>
  void giveResult(const Caller& c, const T& value) const {
    std::memcpy(reach(c.word(0), sizeof value), &value, sizeof value);
  }

  // nogpu's links never fail, so an mbarrier reports only 0, which holds no errors.
  void decodeFabricStatus(const Caller& c) const {
    require(c.number(1) == cudaFabricOpStatusSourceMbarrierV1);
    if (const int status = std::to_integer<int>(*reach(c.word(0), 1)); status != 0)
      fail(CUDA_ERROR_INVALID_VALUE, "no mbarrier has reported the fabric status {:#x}", status);
    if (c.call() == DeviceCall::FabricError)
      fail(CUDA_ERROR_INVALID_VALUE, "the fabric status holds no errors, so none has the index {}",
           c.number(2));
    std::memset(reach(c.word(2), sizeof(unsigned)), 0, sizeof(unsigned));
  }

  std::shared_ptr<Function> functionAt(Word token) const {
    Library& library = module_.library();
    const ptx::KernelInfo* kernel = library.program()->findKernelAt(token);
    if (kernel == nullptr)
      fail(asResult(cudaErrorInvalidDeviceFunction), "{:#x} is not a kernel of this module", token);
    return module_.function(library.kernels()[kernel->index]);
  }

  Word makeBuffer(Word bytes, ChildLaunch launch) {
    auto buffer = std::make_unique<ParameterBuffer>(kernels_.blockMemory(), bytes, launch);
    const Word address = buffer->memory.address();
    const std::scoped_lock lock(mutex_);
    buffers_[address] = std::move(buffer);
    return address;
  }

  std::unique_ptr<ParameterBuffer> takeBuffer(Word address) {
    const std::scoped_lock lock(mutex_);
    auto node = buffers_.extract(address);
    if (node.empty())
      fail(CUDA_ERROR_INVALID_VALUE, "a launch needs an unused buffer from cudaGetParameterBuffer");
    return std::move(node.mapped());
  }

  // Without `given`, the buffer knows what to launch. With it, a kernel that has no parameters needs no
  // buffer.
  void launch(Word bufferAddress, std::optional<ChildLaunch> given, ChildStream stream) {
    const auto buffer = given && bufferAddress == 0 ? nullptr : takeBuffer(bufferAddress);
    const ChildLaunch child = given ? *given : buffer->launch;
    const auto function = functionAt(child.kernel);
    LaunchRequest request{.grid = child.grid,
                          .block = child.block,
                          .dynamicSharedBytes = child.sharedBytes,
                          .priority = priority_,
                          .policy = policy_};
    request.parameters =
        copyParameters(function->kernel().info(),
                       buffer ? std::span(buffer->memory.host(), buffer->bytes) : std::span<std::byte>());
    children_.submit(stream, device::makeKernelRun(prepare(function, std::move(request))));
  }

  std::shared_ptr<device::Grid> prepare(const std::shared_ptr<Function>& function, LaunchRequest request) {
    device::Launch checked;
    try {
      checked = checkLaunch(context_, function, std::move(request));
    } catch (const Error& error) {
      if (error.code() != CUDA_ERROR_INVALID_VALUE) throw;
      throw Error(asResult(cudaErrorInvalidConfiguration), error.what());
    }
    try {
      return device::prepareGrid(std::move(checked));
    } catch (const Error& error) {
      // A GPU would have run it, so the kernel has no reason to check. The host must hear of it.
      if (kernels_.abort(error)) logLine(error.what());
      refuse(error.code());
    }
  }

  void launchGraph(Word handle, Word stream) {
    if (graph_ == nullptr)
      fail(CUDA_ERROR_NOT_SUPPORTED, "only a kernel that is a node of a graph can launch graphs");
    const Word mode = (stream / kGraphStreamUnit) - 1;
    if (stream % kGraphStreamUnit != 0 || mode > 2)
      fail(CUDA_ERROR_INVALID_VALUE,
           "a kernel can launch a graph only into one of the cudaStreamGraph streams");
    // A graph can still launch itself after the host has destroyed it.
    std::shared_ptr<device::LaunchingGraph> target = graph_->shared_from_this();
    if (handle != graph_->handle) {
      const auto executable = state().executables.find(std::bit_cast<CUgraphExec>(handle));
      target = executable ? executable->launching() : nullptr;
    }
    if (!target || target->handle == 0) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "a kernel can launch only a live graph that was instantiated with "
           "cudaGraphInstantiateFlagDeviceLaunch");
    }
    graph_->launch(*target, static_cast<device::LaunchingGraph::Mode>(mode));
  }

  Word lastError(const Caller& c) {
    const std::scoped_lock lock(mutex_);
    const auto found = errors_.find(c.id);
    if (found == errors_.end()) return cudaSuccess;
    const CUresult code = found->second;
    if (c.call() == DeviceCall::GetLastError) errors_.erase(found);
    return code;
  }

  Word describeError(cudaError_t code, bool byName) const {
    const char* name = runtimeErrorName(code);
    return deviceText(context_.device(), byName && name != nullptr ? name : runtimeErrorText(code, name));
  }

  void orderWork(const Caller& c) {
    using enum DeviceCall;
    switch (c.call()) {
      case StreamCreate:
        if (c.number(1) != cudaStreamNonBlocking)
          fail(CUDA_ERROR_INVALID_VALUE, "a kernel's streams need cudaStreamNonBlocking");
        return giveResult(c, children_.createStream());
      case StreamDestroy:
        return children_.destroyStream(c.word(0));
      case StreamWaitEvent:
        require(c.number(2) == 0);
        return children_.wait(c.stream(0), c.word(1));
      case EventCreate:
        if (c.number(1) != cudaEventDisableTiming)
          fail(CUDA_ERROR_INVALID_VALUE, "a kernel's events need cudaEventDisableTiming");
        return giveResult(c, children_.createEvent());
      case EventDestroy:
        return children_.destroyEvent(c.word(0));
      default:
        require(c.number(2) == 0);
        return children_.record(c.word(0), c.stream(1));
    }
  }

  void useMemory(const Caller& c) {
    using enum DeviceCall;
    switch (c.call()) {
      case Malloc: {
        const Word address =
            c.word(1) == 0 ? 0 : kernels_.routines().run(abi::Routine::Malloc, {c.word(1)}, {});
        giveResult(c, address);
        return require(address != 0 || c.word(1) == 0, CUDA_ERROR_OUT_OF_MEMORY);
      }
      case Free:
        kernels_.routines().run(abi::Routine::Free, {c.word(0)}, {});
        return;
      case Memcpy:
        return copy(c, {c.word(0)}, {c.word(1)}, {c.word(2)}, c.number(3), c.stream(4));
      case Memcpy2D:
        return copy(c, {c.word(0), c.word(1)}, {c.word(2), c.word(3)}, {c.word(4), c.word(5)}, c.number(6),
                    c.stream(7));
      case Memcpy3D:
        return copyBox(c);
      case Memset:
        return fill(c, {c.word(0)}, c.number(1), {c.word(2)}, c.stream(3));
      case Memset2D:
        return fill(c, {c.word(0), c.word(1)}, c.number(2), {c.word(3), c.word(4)}, c.stream(5));
      default:
        return fill(c, {c.word(0), c.word(1), c.word(3)}, c.number(4), {c.word(5), c.word(6), c.word(7)},
                    c.stream(8));
    }
  }

  device::PitchedBytes bytesOf(const Caller& c, Rows rows, device::Extent extent) const {
    if (rows.address >= c.block.sharedWindow && rows.address < c.block.localWindow + c.block.localBytes)
      fail(CUDA_ERROR_INVALID_VALUE, "a copy or memset from a kernel cannot use shared or local memory");
    require(extent.height == 1 || rows.pitch >= extent.width, asResult(cudaErrorInvalidPitchValue));
    require(extent.depth == 1 || rows.rowsPerSlice >= extent.height);
    const Word lastRow = multiplyAdd(extent.depth - 1, rows.rowsPerSlice, extent.height - 1);
    return {reach(rows.address, multiplyAdd(lastRow, rows.pitch, extent.width)), rows.pitch,
            rows.pitch * rows.rowsPerSlice};
  }

  void copy(const Caller& c, Rows to, Rows from, device::Extent extent, std::uint32_t kind,
            ChildStream stream) {
    require(kind == cudaMemcpyDeviceToDevice || kind == cudaMemcpyDefault,
            asResult(cudaErrorInvalidMemcpyDirection));
    if (!extent.empty())
      children_.submit(stream, device::makeCopy(bytesOf(c, to, extent), bytesOf(c, from, extent), extent));
  }

  void copyBox(const Caller& c) {
    cudaMemcpy3DParms box{};
    std::memcpy(&box, reach(c.word(0), sizeof box), sizeof box);
    require(box.srcArray == nullptr && box.dstArray == nullptr);
    const auto rowsAt = [](cudaPitchedPtr memory, cudaPos place) {
      const Word offset = multiplyAdd(multiplyAdd(place.z, memory.ysize, place.y), memory.pitch, place.x);
      return Rows{device::toAddress(memory.ptr) + offset, memory.pitch, memory.ysize};
    };
    copy(c, rowsAt(box.dstPtr, box.dstPos), rowsAt(box.srcPtr, box.srcPos),
         {box.extent.width, box.extent.height, box.extent.depth}, box.kind, c.stream(1));
  }

  void fill(const Caller& c, Rows to, std::uint8_t value, device::Extent extent, ChildStream stream) {
    if (!extent.empty())
      children_.submit(stream, device::makeFill(bytesOf(c, to, extent), value * 0x01010101U, extent));
  }

  void answerQuery(const Caller& c) {
    using enum DeviceCall;
    switch (c.call()) {
      case GetDevice:
        return giveResult(c, context_.device());
      case GetDeviceCount:
        return giveResult<int>(c, state().devices.size());
      case DeviceGetAttribute:
        return giveResult(c, state().attribute(c.number(2), static_cast<CUdevice_attribute>(c.number(1))));
      case DeviceGetLimit:
        return giveResult(c, context_.limit(static_cast<CUlimit>(c.number(1))));
      case DeviceGetCacheConfig:
        return giveResult(c, context_.cacheConfig.load());
      case DeviceGetSharedMemConfig:
        return giveResult(c, CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE);
      case RuntimeGetVersion:
        return giveResult(c, CUDA_VERSION);
      default:
        return describeKernel(c, *functionAt(c.word(1)));
    }
  }

  void describeKernel(const Caller& c, const Function& function) {
    const FunctionSettings settings = function.settings();
    if (c.call() == DeviceCall::FuncGetAttributes) {
      return giveResult(c, runtimeAttributes([&](CUfunction_attribute attribute) {
                          return functionAttribute(function.kernel(), settings, attribute);
                        }));
    }
    const int threads = c.number(2);
    require(threads > 0);
    requireFlags(c.number(4), cudaOccupancyDisableCachingOverride);
    giveResult(c, blocksPerSm(function.kernel(), settings, threads, c.word(3)));
  }

  // The parent's launch keeps these alive.
  Module& module_;
  Context& context_;
  device::ExecutionContext& kernels_;
  const int priority_;
  const std::shared_ptr<abi::SchedulingPolicy> policy_;
  device::LaunchingGraph* const graph_;
  device::ChildWork children_;
  std::mutex mutex_;
  std::map<Word, std::unique_ptr<ParameterBuffer>> buffers_;
  std::map<decltype(Caller::id), CUresult> errors_;
};

}  // namespace

std::unique_ptr<device::DeviceRuntime> makeDeviceRuntime(Module& module, const device::Launch& parent) {
  return std::make_unique<GridRuntime>(module, parent);
}

}  // namespace nogpu::driver
