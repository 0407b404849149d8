// Batched copies, and stream memory operations.
#include "driver/batches.hpp"

#include "device/graph/plan.hpp"
#include "driver/graph/capture.hpp"
#include "driver/observation.hpp"
#include "driver/transfer.hpp"
#include "machine/features.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

Queue batchStream(CUstream handle) {
  Queue queue = healthyStream(handle);
  if (queue.stream->kind == Stream::Kind::Legacy) {
    fail(CUDA_ERROR_INVALID_VALUE, "a batch of copies cannot go in the legacy default stream");
  }
  return queue;
}

// One side of a 3-D copy, whose widths count the elements of its arrays.
struct BatchOperand {
  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;
  CUdeviceptr address = 0;
  CUarray array = nullptr;
  CUoffset3D offset{};
  std::size_t pitch = 0;
  std::size_t height = 0;

  BatchOperand(const CUmemcpy3DOperand& operand, CUextent3D extent, std::size_t elementBytes) {
    if (operand.type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
      type = CU_MEMORYTYPE_ARRAY;
      array = operand.op.array.array;
      offset = operand.op.array.offset;
      offset.x = multiplyAdd(offset.x, elementBytes, 0);
      return;
    }
    const auto& pointer = operand.op.ptr;
    require(operand.type == CU_MEMCPY_OPERAND_TYPE_POINTER);
    require(pointer.rowLength == 0 || pointer.rowLength >= extent.width);
    require(pointer.layerHeight == 0 || pointer.layerHeight >= extent.height);
    address = pointer.ptr;
    pitch = multiplyAdd(pointer.rowLength, elementBytes, 0);
    height = pointer.layerHeight;
  }
};

std::size_t elementBytesOf(const CUDA_MEMCPY3D_BATCH_OP& operation) {
  std::optional<std::size_t> bytes;
  for (const CUmemcpy3DOperand& operand : {operation.src, operation.dst}) {
    if (operand.type != CU_MEMCPY_OPERAND_TYPE_ARRAY) continue;
    const std::size_t own = arrayElementBytes(operand.op.array.array);
    require(bytes.value_or(own) == own);
    bytes = own;
  }
  return bytes.value_or(1);
}

device::CommandPtr makeBoxCopy(const CUDA_MEMCPY3D_BATCH_OP& operation, const Queue& queue) {
  checkCopyAttributes(operation.srcAccessOrder, operation.flags);
  const CUextent3D extent = operation.extent;
  require(extent.width > 0 && extent.height > 0 && extent.depth > 0);
  const std::size_t elementBytes = elementBytesOf(operation);
  const BatchOperand from(operation.src, extent, elementBytes);
  const BatchOperand to(operation.dst, extent, elementBytes);
  Copy copy = resolveCopy({from.offset.x,
                           from.offset.y,
                           from.offset.z,
                           0,
                           from.type,
                           nullptr,
                           from.address,
                           from.array,
                           nullptr,
                           from.pitch,
                           from.height,
                           to.offset.x,
                           to.offset.y,
                           to.offset.z,
                           0,
                           to.type,
                           nullptr,
                           to.address,
                           to.array,
                           nullptr,
                           to.pitch,
                           to.height,
                           multiplyAdd(extent.width, elementBytes, 0),
                           extent.height,
                           extent.depth},
                          queue.context->device());
  if (operation.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) {
    copy.from.bytes = device::snapshot(copy.from.bytes, copy.extent);
  }
  return observed(queue, device::makeCopy(copy.to.bytes, copy.from.bytes, copy.extent),
                  labelCopy(copy.to, copy.from, copy.extent));
}

CUresult queueOne(CUstream stream, CUstreamBatchMemOpParams operation) {
  return cuStreamBatchMemOp_v2(stream, 1, &operation, 0);
}

}  // namespace

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                               CUmemcpyAttributes* attributes, std::size_t* firstCopies,
                               std::size_t attributeCount, CUstream stream) {
  return entry([&] {
    const Queue queue = batchStream(stream);
    const CUDA_MEMCPY_BATCH_NODE_PARAMS_V1 batch{
        count, to, from, sizes, attributes, firstCopies, attributeCount, {queue.context->handle()}};
    if (!queue.capturing()) {
      auto command = makeCopyBatch(batch, queue.context->device());
      queue.submit({observed(queue, std::move(command), labelBatch(batch))});
    } else if (!driverHas(*state().settings.driver, machine::Feature::BatchCopyInGraph)) {
      refuseCapture(queue, "a batch of copies, before driver 620,");
    } else {
      capture(queue, {.type = CU_GRAPH_NODE_TYPE_MEMCPY_BATCH, .memcpyBatch = batch});
    }
  });
}

CUresult cuMemcpy3DBatchAsync_v2(std::size_t count, CUDA_MEMCPY3D_BATCH_OP* operations,
                                 unsigned long long flags, CUstream stream) {
  return entry([&] {
    const Queue queue = batchStream(stream);
    require(count > 0 && operations != nullptr && flags == 0);
    if (queue.capturing()) refuseCapture(queue, "a batch of 3-D copies");
    std::vector<device::Step> steps;
    for (const auto& operation : std::span(operations, count))
      steps.push_back({makeBoxCopy(operation, queue)});
    queue.submit({device::makePlan(std::move(steps))});
  });
}

CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes,
                                     CUmemcpyAttributes* attributes, CUstream stream) {
  return entry([&] {
    std::size_t first = 0;
    return cuMemcpyBatchAsync_v2(&to, &from, &bytes, 1, attributes, &first, 1, stream);
  });
}

CUresult cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP* operation, unsigned long long flags,
                                       CUstream stream) {
  return entry([&] { return cuMemcpy3DBatchAsync_v2(1, operation, flags, stream); });
}

CUresult cuStreamBatchMemOp_v2(CUstream stream, unsigned count, CUstreamBatchMemOpParams* operations,
                               unsigned flags) {
  return entry([&] {
    require(flags == 0);
    const Queue queue = healthyStream(stream);
    if (queue.capturing()) {
      capture(queue, {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                      .memOp = {queue.context->handle(), count, operations}});
    } else {
      queue.submit({makeMemoryOperations({operations, count}, queue.context->device())});
    }
  });
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return queueOne(stream,
                  {.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, address, {.value64 = value}, flags}});
}

CUresult cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return queueOne(stream,
                  {.waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_64, address, {.value64 = value}, flags}});
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return queueOne(stream,
                  {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, address, {.value64 = value}, flags}});
}

CUresult cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return queueOne(stream,
                  {.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_64, address, {.value64 = value}, flags}});
}
