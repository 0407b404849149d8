#include "driver/transfer.hpp"

#include <algorithm>

#include "driver/array.hpp"
#include "driver/bad_address.hpp"
#include "driver/graph/capture.hpp"
#include "driver/observation.hpp"
#include "driver/pool.hpp"
#include "machine/attributes.hpp"

namespace nogpu::driver {
namespace {

using device::MemoryKind;

// A larger pageable source is not set aside: the call waits for the stream, as CUDA allows.
constexpr std::uint64_t kMostStagedBytes = 16 << 20;

// One side of a CUDA_MEMCPY3D.
struct Box {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  std::size_t pitch, height, x, y, z;

  Operand operand(device::Extent extent) const {
    if (type == CU_MEMORYTYPE_ARRAY) return arrayOperand(array, x, y, z, extent);
    require(type >= CU_MEMORYTYPE_HOST && type <= CU_MEMORYTYPE_UNIFIED);
    // A pitch or height of zero means that the rows or slices are packed.
    const std::uint64_t rowPitch = pitch != 0 ? pitch : extent.width;
    const std::uint64_t rows = height != 0 ? height : extent.height;
    require(extent.height == 1 || multiplyAdd(1, x, extent.width) <= rowPitch);
    require(extent.depth == 1 || multiplyAdd(1, y, extent.height) <= rows);
    const std::uint64_t base = type == CU_MEMORYTYPE_HOST ? device::toAddress(host) : device;
    const std::uint64_t offset = multiplyAdd(multiplyAdd(z, rows, y), rowPitch, x);
    return {type, base == 0 ? 0 : multiplyAdd(1, base, offset), rowPitch, multiplyAdd(rows, rowPitch, 0)};
  }
};

std::uint64_t spannedBytes(const Operand& operand, device::Extent extent) {
  if (extent.height > 1)
    require(operand.rowPitch >= extent.width && operand.rowPitch <= machine::kMostPitchBytes);
  const std::uint64_t slice = multiplyAdd(extent.height - 1, operand.rowPitch, extent.width);
  if (extent.depth > 1) require(operand.slicePitch >= slice);
  return multiplyAdd(extent.depth - 1, operand.slicePitch, slice);
}

// Memory from cuMemMap may span mappings, and can be reached only where it has been given access.
std::byte* reachMapped(const device::Allocation& first, device::AddressRange bytes, CUdevice device,
                       Role role) {
  for (const int who : {device, first.device, device::kHost}) {
    if (auto* place =
            state().heap.space().translate(who, bytes.address, bytes.size, role == Role::Destination))
      return place;
  }
  if (const auto mapping = state().heap.space().mappingAt(bytes.address); mapping && mapping->multicast) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "a copy or fill cannot use a multicast address: only multimem operations can");
  }
  refuseAddress(bytes.address,
                "device {} cannot {} all of {} mapped bytes: cuMemMap and cuMemSetAccess must cover them",
                device, role == Role::Destination ? "write" : "read", bytes.size);
}

void requirePoolAccess(const Side& side, CUdevice device, Role role) {
  if (!side.onDevice() || side.allocation->device == device) return;
  const auto pool = poolOf(*side.allocation);
  if (!pool || (role == Role::Source ? pool->access().reads(device) : pool->access().writes(device))) return;
  fail(CUDA_ERROR_INVALID_VALUE,
       "device {} cannot copy {} a pool of device {}: call cudaMemPoolSetAccess, or use cudaMemcpyPeerAsync",
       device, role == Role::Source ? "from" : "to", side.allocation->device);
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
  const auto task = queue.submit(
      {observed(queue, device::makeCopy(to.bytes, from.bytes, extent), labelCopy(to, from, extent)),
       earlier});
  for (const auto& context : contexts) context->streams().holdUntil(task);
}

}  // namespace

std::uint64_t multiplyAdd(std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  std::uint64_t result = 0;
  require(!__builtin_mul_overflow(a, b, &result) && !__builtin_add_overflow(result, c, &result));
  return result;
}

std::size_t arrayElementBytes(CUarray array) { return state().arrays.get(array)->format.elementBytes(); }

Side resolveSide(const Operand& operand, device::Extent extent, CUdevice device, Role role) {
  const char* name = role == Role::Source ? "source" : "destination";
  const device::Heap& heap = state().heap;
  const std::uint64_t span = spannedBytes(operand, extent);
  require(operand.address != 0 && operand.address + span > operand.address);
  auto allocation = heap.find(operand.address);
  if (!allocation || allocation->kind == MemoryKind::Internal) {
    if (operand.type == CU_MEMORYTYPE_DEVICE || heap.space().range().holds(operand.address, 1)) {
      refuseAddress(operand.address, "the {} is not memory from a CUDA allocation, but {}", name,
                    heap.describe(device, operand.address));
    }
    return {{device::toPointer(operand.address), operand.rowPitch, operand.slicePitch}};
  }
  const std::uint64_t offset = operand.address - allocation->address;
  const bool mapped = allocation->origin == device::Origin::Mapped;
  if (!mapped && !allocation->range().holds(operand.address, span)) {
    refuseAddress(operand.address, "the {} is too small: {} bytes from offset {} of a {}-byte allocation",
                  name, span, offset, allocation->size);
  }
  std::byte* first =
      mapped ? reachMapped(*allocation, {operand.address, span}, device, role) : allocation->bytes + offset;
  return {{first, operand.rowPitch, operand.slicePitch, allocation}, std::move(allocation)};
}

Copy resolveCopy(const CUDA_MEMCPY3D& description, CUdevice device) {
  const CUDA_MEMCPY3D& d = description;
  const device::Extent extent{d.WidthInBytes, d.Height, d.Depth};
  if (extent.empty()) return {};
  require(d.srcLOD == 0 && d.dstLOD == 0);
  const Box to{d.dstMemoryType, d.dstHost,     d.dstDevice, d.dstArray, d.dstPitch,
               d.dstHeight,     d.dstXInBytes, d.dstY,      d.dstZ};
  const Box from{d.srcMemoryType, d.srcHost,     d.srcDevice, d.srcArray, d.srcPitch,
                 d.srcHeight,     d.srcXInBytes, d.srcY,      d.srcZ};
  return {resolveSide(to.operand(extent), extent, device, Role::Destination),
          resolveSide(from.operand(extent), extent, device, Role::Source), extent};
}

Fill resolveFill(const CUDA_MEMSET_NODE_PARAMS_v2& description, CUdevice device) {
  const unsigned unit = description.elementSize;
  require(unit == 1 || unit == 2 || unit == 4);
  const device::Extent extent{multiplyAdd(description.width, unit, 0), description.height};
  if (extent.empty()) return {};
  require(description.dst % unit == 0 && (extent.height == 1 || description.pitch % unit == 0));
  std::uint32_t pattern = description.value & (~0U >> (32 - (8 * unit)));
  for (unsigned bytes = unit; bytes < sizeof pattern; bytes *= 2) pattern |= pattern << (8 * bytes);
  return {resolveSide({CU_MEMORYTYPE_DEVICE, description.dst, description.pitch}, extent, device,
                      Role::Destination),
          pattern, extent};
}

void copy(const Queue& queue, const CUDA_MEMCPY3D& description, CallForm form, Reach reach) {
  const Context& context = *queue.context;
  auto [target, source, extent] = resolveCopy(description, context.device());
  if (extent.empty()) return;
  if (reach == Reach::OwnDevice && !target.onHost() && !source.onHost()) {
    requirePoolAccess(target, context.device(), Role::Destination);
    requirePoolAccess(source, context.device(), Role::Source);
  }
  const bool synchronous = form == CallForm::Synchronous;
  if (queue.capturing()) {
    if (synchronous) refuseCapture(queue, "a synchronous copy");
    capture(queue, {.type = CU_GRAPH_NODE_TYPE_MEMCPY,
                    .memcpy = {.copyCtx = context.handle(), .copyParams = description}});
    return;
  }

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
  Label label = labelCopy(target, source, extent);
  auto command = device::makeCopy(std::move(target.bytes), std::move(source.bytes), extent);
  const auto task = queue.submit({observed(queue, std::move(command), std::move(label))});
  if (waits) queue.waitFor(task);
}

void fill(const Queue& queue, const CUDA_MEMSET_NODE_PARAMS_v2& description, CallForm form) {
  auto [target, pattern, extent] = resolveFill(description, queue.context->device());
  if (extent.empty()) return;
  if (queue.capturing()) {
    if (form == CallForm::Synchronous) refuseCapture(queue, "a synchronous memset");
    capture(queue, {.type = CU_GRAPH_NODE_TYPE_MEMSET, .memset = description});
    return;
  }
  const auto task = queue.submit(
      {observed(queue, device::makeFill(std::move(target.bytes), pattern, extent), labelWork("memset"))});
  const bool hostSeesIt = !target.onDevice() || wantsSynchronousCopies(*queue.context, target);
  if (form == CallForm::Synchronous && hostSeesIt) queue.waitFor(task);
}

}  // namespace nogpu::driver
