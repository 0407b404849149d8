#include "driver/transfer.hpp"

#include <algorithm>

#include "machine/attributes.hpp"

namespace nogpu::driver {
namespace {

using device::MemoryKind;

// A larger pageable source is not set aside: the call waits for the stream, as CUDA allows.
constexpr std::uint64_t kMostStagedBytes = 16 << 20;

struct Side {
  device::PitchedBytes bytes;
  std::shared_ptr<device::Allocation> allocation;  // null for pageable host memory

  bool pageable() const { return !allocation; }
  bool onHost() const { return pageable() || allocation->onHost(); }
  bool onDevice() const { return allocation && allocation->kind == MemoryKind::Device; }
};

bool isEmpty(device::Extent extent) { return extent.width == 0 || extent.height == 0 || extent.depth == 0; }

std::uint64_t spannedBytes(const Operand& operand, device::Extent extent) {
  if (extent.height > 1)
    require(operand.rowPitch >= extent.width && operand.rowPitch <= machine::kMostPitchBytes);
  const std::uint64_t slice = multiplyAdd(extent.height - 1, operand.rowPitch, extent.width);
  if (extent.depth > 1) require(operand.slicePitch >= slice);
  return multiplyAdd(extent.depth - 1, operand.slicePitch, slice);
}

Side resolve(const Operand& operand, device::Extent extent, CUdevice device, const char* role) {
  const device::Heap& heap = state().heap;
  const std::uint64_t span = spannedBytes(operand, extent);
  require(operand.address != 0 && operand.address + span > operand.address);
  auto allocation = heap.find(operand.address);
  if (!allocation || allocation->kind == MemoryKind::Internal) {
    if (operand.type == CU_MEMORYTYPE_DEVICE || heap.space().range().holds(operand.address, 1)) {
      fail(CUDA_ERROR_INVALID_VALUE, "the {} is not memory from a CUDA allocation, but {}", role,
           heap.describe(device, operand.address));
    }
    return {{device::toPointer(operand.address), operand.rowPitch, operand.slicePitch}};
  }
  const std::uint64_t offset = operand.address - allocation->address;
  if (!allocation->range().holds(operand.address, span)) {
    fail(CUDA_ERROR_INVALID_VALUE, "the {} is too small: {} bytes from offset {} of a {}-byte allocation",
         role, span, offset, allocation->size);
  }
  return {{allocation->bytes + offset, operand.rowPitch, operand.slicePitch, allocation}, allocation};
}

bool wantsSynchronousCopies(const Context& context, const Side& side) {
  return (context.flags & CU_CTX_SYNC_MEMOPS) != 0 || (side.allocation && side.allocation->synchronousCopies);
}

// In the default stream, a copy between two devices comes after all work on both, and before all later work.
void copyBetweenDevices(const Queue& queue, const Side& to, const Side& from, device::Extent extent) {
  std::vector<std::shared_ptr<Context>> contexts{queue.context, state().findContext(to.allocation->owner),
                                                 state().findContext(from.allocation->owner)};
  std::erase(contexts, nullptr);
  std::vector<device::TaskPtr> earlier;
  earlier.reserve(contexts.size());
  for (const auto& context : contexts) earlier.push_back(context->streams().markAll());
  const auto task = queue.submit({device::makeCopy(to.bytes, from.bytes, extent), earlier});
  for (const auto& context : contexts) context->streams().holdUntil(task);
}

}  // namespace

std::uint64_t multiplyAdd(std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  std::uint64_t result = 0;
  require(!__builtin_mul_overflow(a, b, &result) && !__builtin_add_overflow(result, c, &result));
  return result;
}

void copy(const Queue& queue, const Operand& to, const Operand& from, device::Extent extent, CallForm form) {
  if (isEmpty(extent)) return;
  const Context& context = *queue.context;
  Side target = resolve(to, extent, context.device(), "destination of a copy");
  Side source = resolve(from, extent, context.device(), "source of a copy");
  const bool synchronous = form == CallForm::Synchronous;

  bool waits = synchronous || target.pageable() || (target.onHost() && source.onHost());
  if (target.onDevice() && source.onDevice()) {
    waits =
        synchronous && (wantsSynchronousCopies(context, target) || wantsSynchronousCopies(context, source));
    const bool twoDevices = target.allocation->device != source.allocation->device;
    if (twoDevices && (synchronous || queue.stream->kind == Stream::Kind::Legacy)) {
      copyBetweenDevices(queue, target, source, extent);
      if (waits) queue.context->synchronize();
      return;
    }
  } else if (!waits && source.pageable()) {
    // The program may reuse a pageable source as soon as the call returns.
    waits = extent.bytes() > kMostStagedBytes;
    if (!waits) source.bytes = device::snapshot(source.bytes, extent);
  }
  const auto task =
      queue.submit({device::makeCopy(std::move(target.bytes), std::move(source.bytes), extent)});
  if (waits) queue.waitFor(task);
}

void fill(const Queue& queue, const Operand& to, std::uint32_t value, unsigned elementBytes,
          device::Extent extent, CallForm form) {
  if (isEmpty(extent)) return;
  require(to.address % elementBytes == 0 && (extent.height == 1 || to.rowPitch % elementBytes == 0));
  extent.width = multiplyAdd(extent.width, elementBytes, 0);
  Side target = resolve(to, extent, queue.context->device(), "destination of a memset");
  for (unsigned bytes = elementBytes; bytes < sizeof value; bytes *= 2) value |= value << (8 * bytes);
  const auto task = queue.submit({device::makeFill(std::move(target.bytes), value, extent)});
  const bool hostSeesIt = !target.onDevice() || wantsSynchronousCopies(*queue.context, target);
  if (form == CallForm::Synchronous && hostSeesIt) queue.waitFor(task);
}

}  // namespace nogpu::driver
