#include "device/async/async_operations.hpp"

#include <bit>
#include <cstring>

#include "abi/matrix_descriptor.hpp"
#include "device/async/mbarrier.hpp"
#include "device/async/tensor_box.hpp"
#include "device/async/watched_copy.hpp"
#include "device/exec/set_bits.hpp"
#include "support/error.hpp"

namespace nogpu::device {
namespace {

using abi::AsyncOperation;
using abi::CopyGroup;

constexpr unsigned kBulkAlignment = 16;
constexpr std::string_view kSource = "the copy's source";
constexpr std::string_view kDestination = "the copy's destination";
constexpr std::string_view kBarrier = "the mbarrier";
// For bytes that PTX leaves indeterminate. Zeros would let a kernel rely on them.
constexpr std::uint16_t kIndeterminateFill = 0xCDCD;

CopyRegion regionOf(std::byte* place, std::size_t bytes) { return {.runs = {{place, bytes}}}; }

void requireSize(std::uint64_t size, unsigned unit) {
  if (size % unit == 0) return;
  fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk operation's size must be a multiple of {} bytes, not {}", unit,
       size);
}

class Operation {
 public:
  Operation(const abi::RoutineArguments& arguments, const AsyncCaller& caller)
      : detail_(std::bit_cast<abi::AsyncDetail>(arguments[0])),
        arguments_(std::span(arguments).subspan(1)),
        caller_(caller),
        memory_(caller.memory),
        pending_(caller.pending) {}

  void run() const {
    const auto& a = arguments_;
    switch (detail_.operation) {
      case AsyncOperation::SmallLoad:
        return loadSmall(a[0], a[1], a[2], a[3]);
      case AsyncOperation::BulkLoad:
        return loadBulk(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
      case AsyncOperation::BulkSend:
        return send({.from = ownBulk(a[1], a[2])}, a[0], a[2], a[3]);
      case AsyncOperation::BulkStore:
        return storeBulk(a[0], a[1], a[2], a[3]);
      case AsyncOperation::TensorLoad:
        return loadTensor(a[1], a[7], a[8]);
      case AsyncOperation::TensorStore:
        return issue(CopyGroup::Bulk,
                     TensorBox(tensorRequest(), memory_).storeFrom(memory_.locateOwn(a[1], kSource)));
      case AsyncOperation::SendValue:
        return send(holding(std::as_bytes(a.subspan(3)).first(a[1])), a[0], a[1], a[2]);
      case AsyncOperation::Clear:
        return clear(a[0], a[1]);
      case AsyncOperation::TryCancel:
        return tryCancel(a[0], a[1], a[2] != 0);
      case AsyncOperation::ChangeBarriers:
        return changeBarriers(a[0], a[1], std::bit_cast<MbarrierChange>(std::array{a[2], a[3], a[4]}));
      case AsyncOperation::Fabric:
        return caller_.fabric.run(a, detail_.isDeferred, caller_);
      case AsyncOperation::ReadForProduct:
        return readForProduct(abi::MatrixDescriptor(a[0], a[1] != 0), a[2], a[3], a[4]);
      case AsyncOperation::Commit:
        return pending_.commit(owner(static_cast<CopyGroup>(a[0])));
      case AsyncOperation::Wait:
        return pending_.wait(owner(static_cast<CopyGroup>(a[0])), a[1], a[2] != 0);
      case AsyncOperation::ArriveAfterLoads:
        return pending_.arriveAfter(ownBarrier(a[0]), owner(CopyGroup::Small));
      case AsyncOperation::AdvanceBarrier:
        pending_.advance(ownBarrier(a[0]), a[1]);
        return caller_.fabric.advance(ownBarrier(a[0]).word, a[1]);
      case AsyncOperation::ResetBarrier:
        caller_.fabric.requireNoneAt(ownBarrier(a[0]).word);
        return pending_.reset(ownBarrier(a[0]));
      case AsyncOperation::EarlyUseOfSums:
        fail(CUDA_ERROR_LAUNCH_FAILED,
             "it reads the result of a wgmma.mma_async that no wgmma.wait_group has covered");
      case AsyncOperation::BadBarrierCount:
        fail(CUDA_ERROR_LAUNCH_FAILED, "an mbarrier must expect from 1 to {} arrivals, not {}", a[1], a[0]);
      case AsyncOperation::BadBarrierChange:
        changedMbarrier(a[0], std::bit_cast<MbarrierChange>(std::array{a[1], a[2], a[3]}));
        fail(CUDA_ERROR_LAUNCH_FAILED, "an arrival with .noComplete completed the mbarrier's phase");
    }
  }

 private:
  static Transfer holding(std::span<const std::byte> bytes) { return {.data = {bytes.begin(), bytes.end()}}; }

  PendingCopies::Owner owner(CopyGroup group) const { return {memory_.ownRank(), caller_.thread, group}; }

  PendingCopies::Barrier ownBarrier(std::uint64_t address) const {
    return {memory_.ownRank(), memory_.barrier(memory_.locateOwn(address, kBarrier))};
  }

  CopyRegion ownBulk(std::uint64_t address, std::uint64_t size) const {
    requireSize(size, kBulkAlignment);
    return regionOf(memory_.shared(memory_.locateOwn(address, kSource), size, kBulkAlignment, kSource), size);
  }

  void issue(CopyGroup group, Transfer transfer) const {
    watchCopy(transfer, group == CopyGroup::Bulk);
    if (detail_.isDeferred) return pending_.addToGroup(owner(group), std::move(transfer));
    transfer.land();
  }

  SetBits ranksIn(std::uint64_t blocks) const {
    if (blocks >> memory_.blocks() != 0) {
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the multicast mask {:#x} names a block outside the cluster of {}",
           blocks, memory_.blocks());
    }
    return SetBits(blocks);
  }

  void changeBarriers(std::uint64_t address, std::uint64_t blocks, MbarrierChange change) const {
    const std::uint32_t offset = memory_.locate(address, kBarrier).offset;
    for (const unsigned rank : ranksIn(blocks)) {
      std::uint64_t& word = *memory_.barrier({rank, offset});
      watchCopy({}, true, &word);
      word = changedMbarrier(word, change);
    }
  }

  void readForProduct(const abi::MatrixDescriptor& matrix, unsigned firstLine, unsigned lines,
                      unsigned depth) const {
    std::vector<const std::byte*> rows;
    for (unsigned line = firstLine; line < firstLine + lines; ++line) {
      for (unsigned index = 0; index < 8 * depth; ++index) {
        const std::uint32_t address =
            matrix.swizzled(matrix.cornerOf(line, index / 8) + (index % 8 * matrix.pitch()));
        rows.push_back(memory_.shared({memory_.ownRank(), address}, abi::kMatrixRowBytes, 1, "a matrix"));
      }
    }
    pending_.addProduct(owner(CopyGroup::Product), rows);
  }

  // Issues make(its destination) for each block that the copy goes to.
  template <typename Make>
  void issueWithSignal(std::uint64_t address, std::uint64_t barrierAddress, std::uint64_t blocks,
                       const Make& make) const {
    const SharedPlace place = detail_.staysInBlock ? memory_.locateOwn(address, kDestination)
                                                   : memory_.locate(address, kDestination);
    const SharedPlace barrier = memory_.locate(barrierAddress, kBarrier);
    const auto signalled = [&](unsigned rank) {
      return detail_.signalsInPair ? (rank & ~1U) | (barrier.rank & 1) : rank;
    };
    if (blocks == abi::kNoMulticast) {
      if (barrier.rank != signalled(place.rank)) {
        fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
             "the copy goes to the block of rank {}, but its mbarrier is in that of rank {}", place.rank,
             barrier.rank);
      }
      blocks = 1U << place.rank;
    }
    if (detail_.signalsInPair && memory_.blocks() % 2 != 0)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a cluster of {} blocks is not made of pairs", memory_.blocks());
    for (const unsigned rank : ranksIn(blocks)) {
      Transfer transfer = make(SharedPlace{rank, place.offset});
      std::uint64_t* word = memory_.barrier({signalled(rank), barrier.offset});
      watchCopy(transfer, true, word);
      if (detail_.isDeferred) {
        changedMbarrier(*word, {});  // so that a missing initialisation is blamed on this line
        pending_.addWithSignal({signalled(rank), word}, std::move(transfer));
      } else {
        landAndSignal(transfer, *word);
      }
    }
  }

  void send(Transfer model, std::uint64_t address, std::uint64_t size, std::uint64_t barrier,
            std::uint64_t blocks = abi::kNoMulticast) const {
    model.isStrong = detail_.isStrong;
    model.reduction = detail_.reduction;
    model.element = detail_.element;
    const unsigned alignment = detail_.operation == AsyncOperation::SendValue ? size : kBulkAlignment;
    issueWithSignal(address, barrier, blocks, [&](SharedPlace place) {
      Transfer transfer = model;
      transfer.to = regionOf(memory_.shared(place, size, alignment, kDestination), size);
      return transfer;
    });
  }

  void loadSmall(std::uint64_t shared, std::uint64_t global, std::uint64_t size, std::uint64_t read) const {
    if (read > size) fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a copy of {} bytes cannot read {}", size, read);
    std::byte* source = read == 0 ? nullptr : memory_.global(global, read, size, kSource);
    std::byte* destination =
        memory_.shared(memory_.locateOwn(shared, kDestination), size, size, kDestination);
    issue(CopyGroup::Small,
          {.from = {.runs = {{source, read}, {nullptr, size - read}}}, .to = regionOf(destination, size)});
  }

  void loadBulk(std::uint64_t shared, std::uint64_t global, std::uint64_t size, std::uint64_t barrier,
                std::uint64_t blocks, std::uint64_t left, std::uint64_t right) const {
    requireSize(size, kBulkAlignment);
    requireAligned(global, kBulkAlignment, kSource);
    if (std::max(left, right) >= kBulkAlignment)
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk copy can ignore 15 bytes at each end, not {}",
           std::max(left, right));
    left = std::min(left, size);
    right = std::min(right, size - left);
    const std::uint64_t read = size - left - right;
    CopyRegion from = regionOf(memory_.global(global + left, read, 1, kSource), read);
    if (read != size) from.runs = {{nullptr, left}, from.runs[0], {nullptr, right}};
    send({.from = std::move(from), .fill = kIndeterminateFill}, shared, size, barrier, blocks);
  }

  void storeBulk(std::uint64_t global, std::uint64_t shared, std::uint64_t size,
                 std::uint16_t byteMask) const {
    issue(CopyGroup::Bulk, {.from = ownBulk(shared, size),
                            .to = regionOf(memory_.global(global, size, kBulkAlignment, kDestination), size),
                            .byteMask = byteMask,
                            .isStrong = detail_.isStrong,
                            .reduction = detail_.reduction,
                            .element = detail_.element});
  }

  TensorRequest tensorRequest() const {
    TensorRequest request{detail_, arguments_[0]};
    for (unsigned index = 0; index < request.coordinates.size(); ++index)
      request.coordinates[index] = static_cast<std::int32_t>(arguments_[2 + index]);
    std::memcpy(request.offsets.data(), &arguments_[9], sizeof request.offsets);
    return request;
  }

  void loadTensor(std::uint64_t shared, std::uint64_t barrier, std::uint64_t blocks) const {
    const TensorRequest request = tensorRequest();
    const TensorBox box(request, memory_);
    issueWithSignal(shared, barrier, blocks, [&](SharedPlace place) { return box.loadTo(place); });
  }

  void clear(std::uint64_t shared, std::uint64_t size) const {
    constexpr std::string_view kRole = "the memory to clear";
    requireSize(size, 8);
    std::memset(memory_.shared(memory_.locateOwn(shared, kRole), size, 8, kRole), 0, size);
  }

  void tryCancel(std::uint64_t shared, std::uint64_t barrier, bool toAll) const {
    const std::optional<Dim3> first = caller_.cancelCluster();
    const std::array<std::uint32_t, 4> response =
        first ? std::array{first->x, first->y, first->z, 1U} : std::array{~0U, ~0U, ~0U, 0U};
    send(holding(std::as_bytes(std::span(response))), shared, sizeof response, barrier,
         toAll ? (1U << memory_.blocks()) - 1 : abi::kNoMulticast);
  }

  abi::AsyncDetail detail_;
  std::span<const std::uint64_t> arguments_;
  const AsyncCaller& caller_;
  const ClusterMemory& memory_;
  PendingCopies& pending_;
};

}  // namespace

void runAsyncOperation(const abi::RoutineArguments& arguments, const AsyncCaller& caller) {
  Operation(arguments, caller).run();
}

}  // namespace nogpu::device
