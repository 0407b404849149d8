// The parameters of graph nodes.
#include <map>
#include <mutex>

#include "driver/undated.hpp"
#include "runtime/contexts.hpp"
#include "runtime/copies.hpp"
#include "runtime/registry.hpp"

using namespace nogpu::runtime;

namespace {

CUDA_KERNEL_NODE_PARAMS_v3 driverKernel(const cudaKernelNodeParamsV2& p) {
  return {findFunction(p.func), p.gridDim.x,  p.gridDim.y,  p.gridDim.z,
          p.blockDim.x,         p.blockDim.y, p.blockDim.z, p.sharedMemBytes,
          p.kernelParams,       p.extra,      nullptr,      contextOf(p.ctx)};
}

// The other types of node are laid out alike in both APIs, and a null context is the current one in both.
CUgraphNodeParams toDriver(const cudaGraphNodeParams& node) {
  auto result = std::bit_cast<CUgraphNodeParams>(node);
  if (node.type == cudaGraphNodeTypeKernel) result.kernel = driverKernel(node.kernel);
  if (node.type == cudaGraphNodeTypeMemcpy) result.memcpy.copyParams = describeCopy(node.memcpy.copyParams);
  return result;
}

cudaGraphNodeParams fromDriver(const CUgraphNodeParams& node) {
  auto result = std::bit_cast<cudaGraphNodeParams>(node);
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) result.memcpy.copyParams = runtimeCopy(node.memcpy.copyParams);
  if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    const CUDA_KERNEL_NODE_PARAMS_v3& k = node.kernel;
    const void* hostFunction = hostFunctionOf(k.kern);
    result.kernel = {
        {hostFunction != nullptr ? as<void*>(hostFunction) : k.func},
        {k.gridDimX, k.gridDimY, k.gridDimZ},
        {k.blockDimX, k.blockDimY, k.blockDimZ},
        k.sharedMemBytes,
        k.kernelParams,
        k.extra,
        as<cudaExecutionContext_t>(k.ctx),
        hostFunction != nullptr ? cudaKernelFunctionTypeDeviceEntry : cudaKernelFunctionTypeFunction};
  }
  return result;
}

CUgraphNodeParams anyNode(const cudaKernelNodeParams& p) {
  return {
      .type = CU_GRAPH_NODE_TYPE_KERNEL,
      .kernel = driverKernel({{p.func}, p.gridDim, p.blockDim, p.sharedMemBytes, p.kernelParams, p.extra})};
}

CUgraphNodeParams anyNode(const CUDA_MEMCPY3D& copy) {
  return {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .memcpy = {.copyParams = copy}};
}

// Each takes a function that gives the node's parameters, or throws.
cudaError_t add(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies, size_t count,
                const auto& describe) {
  return entry([&] {
    CUgraphNodeParams parameters = anyNode(describe());
    return cuGraphAddNode(node, graph, dependencies, nullptr, count, &parameters);
  });
}

cudaError_t set(cudaGraphNode_t node, const auto& describe) {
  return entry([&] {
    CUgraphNodeParams parameters = anyNode(describe());
    return cuGraphNodeSetParams(node, &parameters);
  });
}

cudaError_t setIn(cudaGraphExec_t executable, cudaGraphNode_t node, const auto& describe) {
  return entry([&] {
    CUgraphNodeParams parameters = anyNode(describe());
    return cuGraphExecNodeSetParams(executable, node, &parameters);
  });
}

CUresult callBackOnRecapture(void* data, CUgraphNode node, const CUgraphNodeParams* original,
                             const CUgraphNodeParams* recaptured, CUgraphRecaptureStatus status) {
  return as<CUresult>(entryBeforeInit([&] {
    const auto& program = *static_cast<const cudaGraphRecaptureCallbackData*>(data);
    const cudaGraphNodeParams before = fromDriver(*original);
    const cudaGraphNodeParams after = fromDriver(*recaptured);
    return program.callbackFunc(program.userData, node, &before, &after,
                                as<cudaGraphRecaptureStatus>(status));
  }));
}

// A copy that lasts. Programs have few distinct callbacks.
cudaGraphRecaptureCallbackData* keep(const cudaGraphRecaptureCallbackData& callback) {
  static std::mutex mutex;
  static auto* const kept =
      new std::map<std::pair<cudaGraphRecaptureCallback_t, void*>, cudaGraphRecaptureCallbackData>;
  const std::scoped_lock lock(mutex);
  return &kept->try_emplace({callback.callbackFunc, callback.userData}, callback).first->second;
}

}  // namespace

cudaError_t cudaStreamBeginRecaptureToGraph(cudaStream_t stream, cudaStreamCaptureMode mode,
                                            cudaGraph_t graph, cudaGraphRecaptureCallbackData* callback) {
  return entry([&] {
    const bool callsBack = callback != nullptr && callback->callbackFunc != nullptr;
    return call(cuStreamBeginRecaptureToGraph, stream, mode, graph, callsBack ? callBackOnRecapture : nullptr,
                callsBack ? keep(*callback) : nullptr);
  });
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                             const cudaGraphEdgeData* data, size_t count, cudaGraphNodeParams* parameters) {
  return entry([&] {
    CUgraphNodeParams own = toDriver(deref(parameters));
    check(call(cuGraphAddNode, node, graph, dependencies, data, count, &own));
    if (own.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || own.type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
      *parameters = fromDriver(own);
  });
}

cudaError_t cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* parameters) {
  return entry([&] {
    CUgraphNodeParams own = toDriver(deref(parameters));
    return cuGraphNodeSetParams(node, &own);
  });
}

cudaError_t cudaGraphExecNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                       cudaGraphNodeParams* parameters) {
  return entry([&] {
    CUgraphNodeParams own = toDriver(deref(parameters));
    return cuGraphExecNodeSetParams(executable, node, &own);
  });
}

cudaError_t cudaGraphNodeGetParams(cudaGraphNode_t node, cudaGraphNodeParams* parameters) {
  return entry([&] {
    CUgraphNodeParams own{};
    check(cuGraphNodeGetParams(node, &own));
    deref(parameters) = fromDriver(own);
  });
}

// A node for a library's work has no function that the runtime knows, as on a GPU.
cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* parameters) {
  return entry([&] {
    CUgraphNodeParams own{};
    const CUresult result = nogpuGraphNodeGetParams(node, &own);
    require(result != CUDA_ERROR_NOT_SUPPORTED, cudaErrorInvalidDeviceFunction);
    check(result);
    require(own.type == CU_GRAPH_NODE_TYPE_KERNEL);
    const cudaKernelNodeParamsV2 p = fromDriver(own).kernel;
    deref(parameters) = {p.func, p.gridDim, p.blockDim, p.sharedMemBytes, p.kernelParams, p.extra};
  });
}

cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* parameters) {
  return entry([&] {
    CUDA_MEMCPY3D copy{};
    check(cuGraphMemcpyNodeGetParams(node, &copy));
    deref(parameters) = runtimeCopy(copy);
  });
}

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count,
                                   const cudaMemsetParams* parameters) {
  return forward(cuGraphAddMemsetNode, node, graph, dependencies, count, parameters, nullptr);
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemsetParams* parameters) {
  return forward(cuGraphExecMemsetNodeSetParams, executable, node, parameters, nullptr);
}

cudaError_t cudaGraphMemFreeNodeGetParams(cudaGraphNode_t node, void* pointer) {
  return forward(cuGraphMemFreeNodeGetParams, node, static_cast<CUdeviceptr*>(pointer));
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count,
                                   const cudaKernelNodeParams* parameters) {
  return add(node, graph, dependencies, count, [&] { return deref(parameters); });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* parameters) {
  return set(node, [&] { return deref(parameters); });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  return setIn(executable, node, [&] { return deref(parameters); });
}

cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count,
                                   const cudaMemcpy3DParms* parameters) {
  return add(node, graph, dependencies, count, [&] { return describeCopy(deref(parameters)); });
}

cudaError_t cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* parameters) {
  return set(node, [&] { return describeCopy(deref(parameters)); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemcpy3DParms* parameters) {
  return setIn(executable, node, [&] { return describeCopy(deref(parameters)); });
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                     const cudaGraphNode_t* dependencies, size_t count, void* to,
                                     const void* from, size_t bytes, cudaMemcpyKind kind) {
  return add(node, graph, dependencies, count, [&] { return describeCopy(to, from, bytes, kind); });
}

cudaError_t cudaGraphMemcpyNodeSetParams1D(cudaGraphNode_t node, void* to, const void* from, size_t bytes,
                                           cudaMemcpyKind kind) {
  return set(node, [&] { return describeCopy(to, from, bytes, kind); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, cudaGraphNode_t node, void* to,
                                               const void* from, size_t bytes, cudaMemcpyKind kind) {
  return setIn(executable, node, [&] { return describeCopy(to, from, bytes, kind); });
}

cudaError_t cudaGraphAddMemcpyNodeToSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                           const cudaGraphNode_t* dependencies, size_t count,
                                           const void* symbol, const void* from, size_t bytes, size_t offset,
                                           cudaMemcpyKind kind) {
  return add(node, graph, dependencies, count,
             [&] { return describeCopyToSymbol(symbol, from, bytes, offset, kind); });
}

cudaError_t cudaGraphMemcpyNodeSetParamsToSymbol(cudaGraphNode_t node, const void* symbol, const void* from,
                                                 size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return set(node, [&] { return describeCopyToSymbol(symbol, from, bytes, offset, kind); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsToSymbol(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                     const void* symbol, const void* from, size_t bytes,
                                                     size_t offset, cudaMemcpyKind kind) {
  return setIn(executable, node, [&] { return describeCopyToSymbol(symbol, from, bytes, offset, kind); });
}

cudaError_t cudaGraphAddMemcpyNodeFromSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                             const cudaGraphNode_t* dependencies, size_t count, void* to,
                                             const void* symbol, size_t bytes, size_t offset,
                                             cudaMemcpyKind kind) {
  return add(node, graph, dependencies, count,
             [&] { return describeCopyFromSymbol(to, symbol, bytes, offset, kind); });
}

cudaError_t cudaGraphMemcpyNodeSetParamsFromSymbol(cudaGraphNode_t node, void* to, const void* symbol,
                                                   size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return set(node, [&] { return describeCopyFromSymbol(to, symbol, bytes, offset, kind); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParamsFromSymbol(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                       void* to, const void* symbol, size_t bytes,
                                                       size_t offset, cudaMemcpyKind kind) {
  return setIn(executable, node, [&] { return describeCopyFromSymbol(to, symbol, bytes, offset, kind); });
}

cudaError_t cudaGraphKernelNodeCopyAttributes(cudaGraphNode_t dst, cudaGraphNode_t src) {
  return forward(cuGraphKernelNodeCopyAttributes, dst, src);
}

cudaError_t cudaGraphKernelNodeGetAttribute(cudaGraphNode_t node, cudaKernelNodeAttrID attribute,
                                            cudaKernelNodeAttrValue* value) {
  return forward(cuGraphKernelNodeGetAttribute, node, attribute, value);
}

cudaError_t cudaGraphKernelNodeSetAttribute(cudaGraphNode_t node, cudaKernelNodeAttrID attribute,
                                            const cudaKernelNodeAttrValue* value) {
  return forward(cuGraphKernelNodeSetAttribute, node, attribute, value);
}

cudaError_t cudaGraphMemsetNodeGetParams(cudaGraphNode_t node, cudaMemsetParams* parameters) {
  return forward(cuGraphMemsetNodeGetParams, node, parameters);
}

cudaError_t cudaGraphMemsetNodeSetParams(cudaGraphNode_t node, const cudaMemsetParams* parameters) {
  return forward(cuGraphMemsetNodeSetParams, node, parameters);
}

cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* graphNode, cudaGraph_t graph,
                                 const cudaGraphNode_t* dependencies, size_t count,
                                 const cudaHostNodeParams* parameters) {
  return forward(cuGraphAddHostNode, graphNode, graph, dependencies, count, parameters);
}

cudaError_t cudaGraphHostNodeGetParams(cudaGraphNode_t node, cudaHostNodeParams* parameters) {
  return forward(cuGraphHostNodeGetParams, node, parameters);
}

cudaError_t cudaGraphHostNodeSetParams(cudaGraphNode_t node, const cudaHostNodeParams* parameters) {
  return forward(cuGraphHostNodeSetParams, node, parameters);
}

cudaError_t cudaGraphExecHostNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                           const cudaHostNodeParams* parameters) {
  return forward(cuGraphExecHostNodeSetParams, executable, node, parameters);
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* graphNode, cudaGraph_t graph,
                                       const cudaGraphNode_t* dependencies, size_t count,
                                       cudaGraph_t childGraph) {
  return forward(cuGraphAddChildGraphNode, graphNode, graph, dependencies, count, childGraph);
}

cudaError_t cudaGraphChildGraphNodeGetGraph(cudaGraphNode_t node, cudaGraph_t* graph) {
  return forward(cuGraphChildGraphNodeGetGraph, node, graph);
}

cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                 cudaGraph_t childGraph) {
  return forward(cuGraphExecChildGraphNodeSetParams, executable, node, childGraph);
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* graphNode, cudaGraph_t graph,
                                  const cudaGraphNode_t* dependencies, size_t count) {
  return forward(cuGraphAddEmptyNode, graphNode, graph, dependencies, count);
}

cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* graphNode, cudaGraph_t graph,
                                        const cudaGraphNode_t* dependencies, size_t count,
                                        cudaEvent_t event) {
  return forward(cuGraphAddEventRecordNode, graphNode, graph, dependencies, count, event);
}

cudaError_t cudaGraphAddEventWaitNode(cudaGraphNode_t* graphNode, cudaGraph_t graph,
                                      const cudaGraphNode_t* dependencies, size_t count, cudaEvent_t event) {
  return forward(cuGraphAddEventWaitNode, graphNode, graph, dependencies, count, event);
}

cudaError_t cudaGraphEventRecordNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event) {
  return forward(cuGraphEventRecordNodeGetEvent, node, event);
}

cudaError_t cudaGraphEventRecordNodeSetEvent(cudaGraphNode_t node, cudaEvent_t event) {
  return forward(cuGraphEventRecordNodeSetEvent, node, event);
}

cudaError_t cudaGraphEventWaitNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event) {
  return forward(cuGraphEventWaitNodeGetEvent, node, event);
}

cudaError_t cudaGraphEventWaitNodeSetEvent(cudaGraphNode_t node, cudaEvent_t event) {
  return forward(cuGraphEventWaitNodeSetEvent, node, event);
}

cudaError_t cudaGraphExecEventRecordNodeSetEvent(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                 cudaEvent_t event) {
  return forward(cuGraphExecEventRecordNodeSetEvent, executable, node, event);
}

cudaError_t cudaGraphExecEventWaitNodeSetEvent(cudaGraphExec_t executable, cudaGraphNode_t node,
                                               cudaEvent_t event) {
  return forward(cuGraphExecEventWaitNodeSetEvent, executable, node, event);
}

cudaError_t cudaGraphAddMemAllocNode(cudaGraphNode_t* graphNode, cudaGraph_t graph,
                                     const cudaGraphNode_t* dependencies, size_t count,
                                     cudaMemAllocNodeParams* parameters) {
  return forward(cuGraphAddMemAllocNode, graphNode, graph, dependencies, count, parameters);
}

cudaError_t cudaGraphAddMemFreeNode(cudaGraphNode_t* graphNode, cudaGraph_t graph,
                                    const cudaGraphNode_t* dependencies, size_t count, void* pointer) {
  return forward(cuGraphAddMemFreeNode, graphNode, graph, dependencies, count, pointer);
}

cudaError_t cudaGraphMemAllocNodeGetParams(cudaGraphNode_t node, cudaMemAllocNodeParams* params) {
  return forward(cuGraphMemAllocNodeGetParams, node, params);
}
