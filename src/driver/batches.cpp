#include "driver/batches.hpp"

#include <algorithm>
#include <atomic>

#include "device/graph/plan.hpp"
#include "device/queue/commands.hpp"
#include "driver/transfer.hpp"

namespace nogpu::driver {
namespace {

// The copies of a batch mostly share a few allocations, so it remembers the last one.
class BatchSide {
 public:
  BatchSide(device::CopyBatch& batch, CUdevice device, Role role)
      : batch_(batch), device_(device), role_(role) {}

  std::byte* resolve(std::uint64_t address, std::uint64_t size) {
    if (last_ != nullptr && last_->range().holds(address, size))
      return last_->bytes + (address - last_->address);
    Side side = resolveSide({CU_MEMORYTYPE_UNIFIED, address}, {size}, device_, role_);
    if (side.allocation) {
      last_ = side.allocation->bytes != nullptr ? side.allocation.get() : nullptr;
      batch_.keepAlive.push_back(std::move(side.allocation));
    }
    return side.bytes.first;
  }

 private:
  device::CopyBatch& batch_;
  CUdevice device_;
  Role role_;
  const device::Allocation* last_ = nullptr;
};

// A word that a stream operation reads or writes.
template <typename Value>
struct Word {
  Word(CUdeviceptr address, CUdevice device, Role role)
      : side(resolveSide({CU_MEMORYTYPE_DEVICE, address}, {sizeof(Value)}, device, role)) {
    if (address % sizeof(Value) != 0 || side.allocation->kind == device::MemoryKind::Managed) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "a stream memory operation needs an aligned word that is not in managed memory");
    }
  }
  std::atomic_ref<Value> operator*() const {
    return std::atomic_ref(*reinterpret_cast<Value*>(side.bytes.first));
  }

  Side side;
};

template <typename Value>
device::CommandPtr makeWordChange(const Word<Value>& word, std::function<void()> change) {
  auto command = device::makeAction(std::move(change));
  if (abi::eventSink == nullptr) return command;
  const auto note = [word](abi::Order& order) { order.writeFlag(word.side.bytes.first, sizeof(Value)); };
  return device::makeSequence({device::makeNote(note), command});
}

template <typename Value>
device::CommandPtr makeValueWait(CUdeviceptr address, Value value, unsigned flags, CUdevice device) {
  require((flags & CU_STREAM_WAIT_VALUE_FLUSH) == 0, CUDA_ERROR_NOT_SUPPORTED);
  require(flags <= CU_STREAM_WAIT_VALUE_NOR);
  const Word<Value> word(address, device, Role::Source);
  auto poll = device::makePoll([word, value, flags] {
    const Value now = *word;
    switch (flags) {
      case CU_STREAM_WAIT_VALUE_GEQ:
        return static_cast<std::make_signed_t<Value>>(now - value) >= 0;
      case CU_STREAM_WAIT_VALUE_EQ:
        return now == value;
      case CU_STREAM_WAIT_VALUE_AND:
        return (now & value) != 0;
      default:
        return static_cast<Value>(~(now | value)) != 0;
    }
  });
  if (abi::eventSink == nullptr) return poll;
  return device::makeSequence(
      {poll, device::makeNote([word](abi::Order& order) { order.readFlag(word.side.bytes.first); })});
}

template <typename Value>
device::CommandPtr makeValueWrite(CUdeviceptr address, Value value, unsigned flags, CUdevice device) {
  requireFlags(flags, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
  const Word<Value> word(address, device, Role::Destination);
  return makeWordChange(word, [word, value] { *word = value; });
}

template <typename Value>
device::CommandPtr makeReduction(const CUstreamBatchMemOpParams& operation, CUdevice device) {
  const auto kind = operation.atomicReduction.reductionOp;
  require(kind == CU_STREAM_ATOMIC_REDUCTION_OP_OR || kind == CU_STREAM_ATOMIC_REDUCTION_OP_AND ||
          kind == CU_STREAM_ATOMIC_REDUCTION_OP_ADD);
  const Word<Value> word(operation.atomicReduction.address, device, Role::Destination);
  return makeWordChange(word, [word, kind, value = static_cast<Value>(operation.atomicReduction.value)] {
    if (kind == CU_STREAM_ATOMIC_REDUCTION_OP_OR) *word |= value;
    if (kind == CU_STREAM_ATOMIC_REDUCTION_OP_AND) *word &= value;
    if (kind == CU_STREAM_ATOMIC_REDUCTION_OP_ADD) *word += value;
  });
}

device::CommandPtr makeMemoryOperation(const CUstreamBatchMemOpParams& operation, CUdevice device) {
  const auto& wait = operation.waitValue;
  const auto& write = operation.writeValue;
  switch (operation.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return makeValueWait(wait.address, wait.value, wait.flags, device);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return makeValueWait(wait.address, wait.value64, wait.flags, device);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return makeValueWrite(write.address, write.value, write.flags, device);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return makeValueWrite(write.address, write.value64, write.flags, device);
    case CU_STREAM_MEM_OP_BARRIER:
      requireFlags(operation.memoryBarrier.flags, CU_STREAM_MEMORY_BARRIER_TYPE_GPU);
      return device::makeAction([] { std::atomic_thread_fence(std::memory_order_seq_cst); });
    case CU_STREAM_MEM_OP_ATOMIC_REDUCTION:
      require(state().attribute(device, CU_DEVICE_ATTRIBUTE_ATOMIC_REDUCTION_SUPPORTED) != 0,
              CUDA_ERROR_NOT_SUPPORTED);
      if (operation.atomicReduction.dataType == CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_32) {
        return makeReduction<std::uint32_t>(operation, device);
      }
      require(operation.atomicReduction.dataType == CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_64);
      return makeReduction<std::uint64_t>(operation, device);
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES:  // as CU_DEVICE_ATTRIBUTE_CAN_FLUSH_REMOTE_WRITES says
      refuse(CUDA_ERROR_NOT_SUPPORTED);
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
}

}  // namespace

void checkRuns(const std::size_t* firsts, std::size_t runs, std::size_t count) {
  require(firsts != nullptr && runs > 0 && runs <= count);
  const std::span indexes(firsts, runs);
  if (indexes.front() != 0 || indexes.back() >= count ||
      std::ranges::adjacent_find(indexes, std::greater_equal()) != indexes.end()) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "a batch's indexes must start at 0, rise strictly and stay below its count of {}", count);
  }
}

void checkCopyAttributes(CUmemcpySrcAccessOrder order, unsigned flags) {
  if (order < CU_MEMCPY_SRC_ACCESS_ORDER_STREAM || order > CU_MEMCPY_SRC_ACCESS_ORDER_ANY) {
    fail(CUDA_ERROR_INVALID_VALUE, "each copy of a batch needs a valid srcAccessOrder");
  }
  requireFlags(flags, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE);
}

device::CommandPtr makeCopyBatch(const CUDA_MEMCPY_BATCH_NODE_PARAMS_V1& batch, CUdevice device) {
  require(batch.dsts != nullptr && batch.srcs != nullptr && batch.sizes != nullptr && batch.attrs != nullptr);
  checkRuns(batch.attrsIdxs, batch.numAttrs, batch.count);
  device::CopyBatch checked;
  checked.copies.reserve(batch.count);
  BatchSide destinations(checked, device, Role::Destination);
  BatchSide sources(checked, device, Role::Source);
  for (std::size_t run = 0; run < batch.numAttrs; ++run) {
    const CUmemcpyAttributes& attributes = batch.attrs[run];
    checkCopyAttributes(attributes.srcAccessOrder, attributes.flags);
    const std::size_t end = run + 1 < batch.numAttrs ? batch.attrsIdxs[run + 1] : batch.count;
    for (std::size_t i = batch.attrsIdxs[run]; i < end; ++i) {
      const std::size_t size = batch.sizes[i];
      if (size == 0) continue;
      std::byte* from = sources.resolve(batch.srcs[i], size);
      if (attributes.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) {
        device::PitchedBytes now = device::snapshot({from}, {size});
        from = now.first;
        checked.keepAlive.push_back(std::move(now.keepAlive));
      }
      checked.copies.push_back({destinations.resolve(batch.dsts[i], size), from, size});
    }
  }
  return device::makeCopyBatch(std::move(checked));
}

device::CommandPtr makeMemoryOperations(std::span<const CUstreamBatchMemOpParams> operations,
                                        CUdevice device) {
  constexpr std::size_t kMostOperations = 255;
  require(operations.data() != nullptr && operations.size() <= kMostOperations);
  std::vector<device::CommandPtr> commands;
  commands.reserve(operations.size());
  for (const CUstreamBatchMemOpParams& operation : operations)
    commands.push_back(makeMemoryOperation(operation, device));
  return device::makeSequence(commands);
}

}  // namespace nogpu::driver
