#include "driver/graph/operation.hpp"

#include <algorithm>

#include "abi/routines.hpp"
#include "device/queue/commands.hpp"
#include "driver/batches.hpp"
#include "driver/exported_call.hpp"
#include "driver/graph/memory.hpp"
#include "driver/green_context.hpp"
#include "driver/launch.hpp"
#include "driver/transfer.hpp"
#include "machine/features.hpp"

namespace nogpu::driver {
namespace {

// Sets the owner from `handle`, which may be null for the current context, and fills that in.
std::shared_ptr<Context> adoptContext(Operation& operation, CUcontext& handle) {
  auto context = resolveContext(asContextHandle(handle));
  operation.owner.emplace(*context);
  if (handle == nullptr) handle = context->handle();
  return context;
}

void completeKernel(Operation& operation, std::span<const CUlaunchAttribute> attributes) {
  CUDA_KERNEL_NODE_PARAMS_v3& node = operation.parameters.kernel;
  require(node.func != nullptr || node.kern != nullptr);
  const auto named = node.ctx != nullptr ? resolveContext(node.ctx) : nullptr;
  const auto function = resolveFunction(
      node.func != nullptr ? node.func : reinterpret_cast<CUfunction>(node.kern), named.get());
  const auto context = function->module().owner.context();
  Kernel& kernel = function->kernel();
  LaunchRequest request{{node.gridDimX, node.gridDimY, node.gridDimZ},
                        {node.blockDimX, node.blockDimY, node.blockDimZ},
                        node.sharedMemBytes,
                        packParameters(kernel.info(), node.kernelParams, node.extra)};
  const auto green = findGreenContext(node.ctx);
  node.ctx = green && green->owner.id() == context->id() ? green->contextHandle : context->handle();
  request.policy = policyOf(node.ctx);
  for (const CUlaunchAttribute& attribute : attributes) applyAttribute(request, attribute, *context);

  // The program reads the arguments back through pointers to them.
  std::byte* arguments = request.parameters.data();
  operation.keep(arguments, request.parameters.size());
  std::vector<void*> pointers;
  pointers.reserve(kernel.info().parameters.size());
  for (const ptx::Parameter& parameter : kernel.info().parameters)
    pointers.push_back(arguments + parameter.offset);
  node.kernelParams = pointers.data();
  operation.keep(node.kernelParams, pointers.size());
  node.extra = nullptr;
  node.func = function->handle();
  node.kern = kernel.library().handle() != nullptr ? kernel.handle() : nullptr;

  operation.owner.emplace(*context);
  operation.name = kernel.info().name;
  operation.attributes.assign(attributes.begin(), attributes.end());
  operation.launch = std::make_shared<device::Launch>(checkLaunch(*context, function, std::move(request)));
}

void completeCopyBatch(Operation& operation) {
  CUDA_MEMCPY_BATCH_NODE_PARAMS_V1& batch = operation.parameters.memcpyBatch;
  requireDriverFrom(machine::firstCudaFor(CU_GRAPH_NODE_TYPE_MEMCPY_BATCH), "a node for a batch of copies");
  adoptContext(operation, batch.ctx);
  operation.keep(batch.dsts, batch.count);
  operation.keep(batch.srcs, batch.count);
  operation.keep(batch.sizes, batch.count);
  operation.keep(batch.attrs, batch.numAttrs);
  operation.keep(batch.attrsIdxs, batch.numAttrs);
  for (const CUmemcpyAttributes& attributes : std::span(batch.attrs, batch.numAttrs)) {
    if (attributes.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "a graph cannot hold a copy whose source must be read during the API call");
    }
  }
}

}  // namespace

Condition::Condition(Context& context, std::uint32_t launchValue, bool assignsAtLaunch)
    : owner(context),
      valueAtLaunch(assignsAtLaunch ? std::optional(launchValue) : std::nullopt),
      memory_(state().heap.allocate(
          {device::MemoryKind::Internal, sizeof(abi::ConditionWords), context.device()})) {
  new (memory_->bytes) abi::ConditionWords{.value = launchValue};
}

Condition::~Condition() { state().heap.free(*memory_); }

std::uint32_t* Condition::value() const {
  return &reinterpret_cast<abi::ConditionWords*>(memory_->bytes)->value;
}

bool Operation::resolvesAddresses() const {
  return type() == CU_GRAPH_NODE_TYPE_MEMCPY || type() == CU_GRAPH_NODE_TYPE_MEMSET ||
         type() == CU_GRAPH_NODE_TYPE_MEMCPY_BATCH || type() == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
}

Operation makeOperation(const CUgraphNodeParams& parameters, std::span<const CUlaunchAttribute> attributes) {
  Operation operation{parameters};
  CUgraphNodeParams& own = operation.parameters;
  switch (own.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
      break;
    case CU_GRAPH_NODE_TYPE_KERNEL:
      completeKernel(operation, attributes);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      require(own.memcpy.flags == 0);
      adoptContext(operation, own.memcpy.copyCtx);
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      adoptContext(operation, own.memset.ctx);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY_BATCH:
      completeCopyBatch(operation);
      break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      require(own.memOp.flags == 0);
      adoptContext(operation, own.memOp.ctx);
      operation.keep(own.memOp.paramArray, own.memOp.count);
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      require(own.host.fn != nullptr && own.host.syncMode <= CU_HOST_TASK_SPINWAIT);
      adoptContext(operation, own.host.ctx);
      break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      operation.event = state().events.get(own.eventWait.event);
      break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      operation.event = state().events.get(own.eventRecord.event);
      break;
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
    case CU_GRAPH_NODE_TYPE_EXTERNAL_ENGINE:
    case CU_GRAPH_NODE_TYPE_FABRIC_CPY_BATCH:
      fail(CUDA_ERROR_NOT_SUPPORTED,
           "graph nodes for external semaphores, external engines and fabrics are not supported");
    default:
      refuse(CUDA_ERROR_INVALID_VALUE);
  }
  if (operation.resolvesAddresses()) makeCommand(operation);  // for its checks
  return operation;
}

CUlaunchAttributeValue kernelAttribute(const Operation& operation, CUlaunchAttributeID id) {
  const auto found = std::ranges::find(operation.attributes, id, &CUlaunchAttribute::id);
  return found != operation.attributes.end() ? found->value : CUlaunchAttributeValue{};
}

device::CommandPtr makeCommand(const Operation& operation) {
  const CUgraphNodeParams& node = operation.parameters;
  const auto device = [&] { return operation.owner->context()->device(); };
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return operation.launch ? device::makeKernelReplay(*operation.launch) : operation.libraryWork;
    case CU_GRAPH_NODE_TYPE_MEMCPY: {
      Copy copy = resolveCopy(node.memcpy.copyParams, device());
      return device::makeCopy(std::move(copy.to.bytes), std::move(copy.from.bytes), copy.extent);
    }
    case CU_GRAPH_NODE_TYPE_MEMSET: {
      Fill fill = resolveFill(node.memset, device());
      return device::makeFill(std::move(fill.to.bytes), fill.pattern, fill.extent);
    }
    case CU_GRAPH_NODE_TYPE_MEMCPY_BATCH:
      return makeCopyBatch(node.memcpyBatch, device());
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      return makeMemoryOperations({node.memOp.paramArray, node.memOp.count}, device());
    case CU_GRAPH_NODE_TYPE_HOST:
      return operation.owner->context()->hostFunctions().makeCommand([host = node.host](CUresult status) {
        if (status == CUDA_SUCCESS) host.fn(host.userData);
      });
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return operation.memory->makeBeginning();
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return abi::eventSink != nullptr ? operation.memory->makeEnding() : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace nogpu::driver
