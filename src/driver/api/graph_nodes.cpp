// The parameters of nodes. The calls for one type of node go through those for any type.
#include <bit>

#include "driver/graph/graph.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

CUgraphNodeParams anyNode(const CUDA_KERNEL_NODE_PARAMS& p) {
  return {.type = CU_GRAPH_NODE_TYPE_KERNEL,
          .kernel = {p.func, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX, p.blockDimY, p.blockDimZ,
                     p.sharedMemBytes, p.kernelParams, p.extra, p.func == nullptr ? p.kern : nullptr,
                     p.func == nullptr ? p.ctx : nullptr}};
}

CUgraphNodeParams anyNode(const CUDA_MEMCPY3D& copy, CUcontext context) {
  return {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .memcpy = {.copyCtx = context, .copyParams = copy}};
}

CUgraphNodeParams anyNode(const CUDA_MEMSET_NODE_PARAMS& p, CUcontext context) {
  return {.type = CU_GRAPH_NODE_TYPE_MEMSET,
          .memset = {p.dst, p.pitch, p.value, p.elementSize, p.width, p.height, context}};
}

CUgraphNodeParams anyNode(const CUDA_HOST_NODE_PARAMS& p, CUcontext context = nullptr) {
  return {.type = CU_GRAPH_NODE_TYPE_HOST, .host = {p.fn, p.userData, 0, {context}}};
}

CUgraphNodeParams anyNode(const CUDA_BATCH_MEM_OP_NODE_PARAMS& p) {
  return {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, .memOp = {p.ctx, p.count, p.paramArray, p.flags}};
}

CUgraphNodeParams childNode(CUgraph child) { return {.type = CU_GRAPH_NODE_TYPE_GRAPH, .graph = {child}}; }
CUgraphNodeParams recordNode(CUevent event) {
  return {.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD, .eventRecord = {event}};
}
CUgraphNodeParams waitNode(CUevent event) {
  return {.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT, .eventWait = {event}};
}

CUresult add(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, std::size_t count,
             CUgraphNodeParams parameters) {
  return cuGraphAddNode_v2(node, graph, dependencies, nullptr, count, &parameters);
}

CUresult set(CUgraphNode node, CUgraphNodeParams parameters) {
  return cuGraphNodeSetParams(node, &parameters);
}

CUresult setIn(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams parameters) {
  return cuGraphExecNodeSetParams(executable, node, &parameters);
}

CUgraphNodeParams parametersOf(CUgraphNode handle, CUgraphNodeType type) {
  Node& node = getNode(handle);
  require(node.operation.type() == type);
  if (node.operation.libraryWork) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the node stands for {}, which has no kernel parameters",
         node.operation.name);
  }
  return node.parameters();
}

// The launch is checked again with its new attributes.
void setAttributes(Node& node, std::span<const CUlaunchAttribute> attributes) {
  Operation changed = makeOperation(parametersOf(node.handle, CU_GRAPH_NODE_TYPE_KERNEL), attributes);
  // Pointers to the arguments that the program has read stay valid.
  changed.parameters = node.operation.parameters;
  changed.storage = node.operation.storage;
  node.operation = std::move(changed);
}

void checkNodeAttribute(CUkernelNodeAttrID id) {
  require(id > CU_LAUNCH_ATTRIBUTE_IGNORE && id <= CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE);
  for (const auto other :
       {CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT, CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT}) {
    require(id != other);
  }
}

void checkFunctionContext(const CUgraphNodeParams& parameters) {
  if (parameters.type != CU_GRAPH_NODE_TYPE_KERNEL || parameters.kernel.ctx == nullptr) return;
  const auto function = state().functions.find(parameters.kernel.func);
  require(!function || function->module().owner.id() == resolveContext(parameters.kernel.ctx)->id(),
          CUDA_ERROR_INVALID_CONTEXT);
}

}  // namespace

CUresult cuGraphAddNode_v2(CUgraphNode* handle, CUgraph graphHandle, const CUgraphNode* dependencies,
                           const CUgraphEdgeData* data, std::size_t count, CUgraphNodeParams* parameters) {
  return graphEntry([&] {
    require(handle != nullptr);
    Graph& graph = Graph::get(graphHandle);
    Node& node = graph.add(deref(parameters), graph.resolveDependencies(dependencies, data, count));
    if (parameters->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
      parameters->alloc.dptr = node.parameters().alloc.dptr;
    if (parameters->type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
      parameters->conditional.phGraph_out = node.bodies.data();
    *handle = node.handle;
  });
}

CUresult cuGraphAddNode_v3(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                           const CUgraphEdgeData* data, std::size_t count, CUgraphNodeParams* parameters) {
  return entry([&] {
    checkFunctionContext(deref(parameters));
    return cuGraphAddNode_v2(node, graph, dependencies, data, count, parameters);
  });
}

CUresult cuGraphNodeSetParams(CUgraphNode handle, CUgraphNodeParams* parameters) {
  return graphEntry([&] {
    Node& node = getNode(handle);
    node.graph.setParameters(node, deref(parameters));
  });
}

CUresult cuGraphNodeSetParams_v2(CUgraphNode node, CUgraphNodeParams* parameters) {
  return entry([&] {
    checkFunctionContext(deref(parameters));
    return cuGraphNodeSetParams(node, parameters);
  });
}

CUresult cuGraphNodeGetParams(CUgraphNode node, CUgraphNodeParams* parameters) {
  return graphEntry([&] { deref(parameters) = parametersOf(node, getNode(node).operation.type()); });
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    deref(parameters) =
        std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(parametersOf(node, CU_GRAPH_NODE_TYPE_KERNEL).kernel);
  });
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       CUkernelNodeAttrValue* value) {
  return graphEntry([&] {
    checkNodeAttribute(id);
    require(getNode(node).operation.type() == CU_GRAPH_NODE_TYPE_KERNEL);
    deref(value) = kernelAttribute(getNode(node).operation, id);
  });
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode handle, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue* value) {
  return graphEntry([&] {
    checkNodeAttribute(id);
    Node& node = getNode(handle);
    std::vector<CUlaunchAttribute> attributes = node.operation.attributes;
    std::erase_if(attributes, [id](const CUlaunchAttribute& other) { return other.id == id; });
    attributes.push_back({.id = id, .value = deref(value)});
    setAttributes(node, attributes);
  });
}

CUresult cuGraphKernelNodeCopyAttributes(CUgraphNode to, CUgraphNode from) {
  return graphEntry([&] {
    require(parametersOf(to, CU_GRAPH_NODE_TYPE_KERNEL).kernel.ctx ==
            parametersOf(from, CU_GRAPH_NODE_TYPE_KERNEL).kernel.ctx);
    setAttributes(getNode(to), getNode(from).operation.attributes);
  });
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* parameters) {
  return graphEntry(
      [&] { deref(parameters) = parametersOf(node, CU_GRAPH_NODE_TYPE_MEMCPY).memcpy.copyParams; });
}

CUresult cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D* parameters) {
  return graphEntry([&] {
    return set(node,
               anyNode(deref(parameters), parametersOf(node, CU_GRAPH_NODE_TYPE_MEMCPY).memcpy.copyCtx));
  });
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    const auto p = parametersOf(node, CU_GRAPH_NODE_TYPE_MEMSET).memset;
    deref(parameters) = {p.dst, p.pitch, p.value, p.elementSize, p.width, p.height};
  });
}

CUresult cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    return set(node, anyNode(deref(parameters), parametersOf(node, CU_GRAPH_NODE_TYPE_MEMSET).memset.ctx));
  });
}

CUresult cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    const auto p = parametersOf(node, CU_GRAPH_NODE_TYPE_HOST).host;
    deref(parameters) = {p.fn, p.userData};
  });
}

CUresult cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    return set(node, anyNode(deref(parameters), parametersOf(node, CU_GRAPH_NODE_TYPE_HOST).host.ctx));
  });
}

CUresult cuGraphExecHostNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                      const CUDA_HOST_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    return setIn(executable, node,
                 anyNode(deref(parameters), parametersOf(node, CU_GRAPH_NODE_TYPE_HOST).host.ctx));
  });
}

CUresult cuGraphBatchMemOpNodeGetParams(CUgraphNode node, CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    deref(parameters) = std::bit_cast<CUDA_BATCH_MEM_OP_NODE_PARAMS>(
        parametersOf(node, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP).memOp);
  });
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  return graphEntry([&] { deref(graph) = parametersOf(node, CU_GRAPH_NODE_TYPE_GRAPH).graph.graph; });
}

CUresult cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent* event) {
  return graphEntry(
      [&] { deref(event) = parametersOf(node, CU_GRAPH_NODE_TYPE_EVENT_RECORD).eventRecord.event; });
}

CUresult cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent* event) {
  return graphEntry(
      [&] { deref(event) = parametersOf(node, CU_GRAPH_NODE_TYPE_WAIT_EVENT).eventWait.event; });
}

CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                std::size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* parameters) {
  return entry([&] {
    CUgraphNodeParams any{.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC,
                          .alloc = std::bit_cast<CUDA_MEM_ALLOC_NODE_PARAMS_v2>(deref(parameters))};
    const CUresult result = cuGraphAddNode_v2(node, graph, dependencies, nullptr, count, &any);
    parameters->dptr = any.alloc.dptr;
    return result;
  });
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* parameters) {
  return graphEntry([&] {
    deref(parameters) =
        std::bit_cast<CUDA_MEM_ALLOC_NODE_PARAMS>(parametersOf(node, CU_GRAPH_NODE_TYPE_MEM_ALLOC).alloc);
  });
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* address) {
  return graphEntry([&] { deref(address) = parametersOf(node, CU_GRAPH_NODE_TYPE_MEM_FREE).free.dptr; });
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 std::size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return entry([&] { return add(node, graph, dependencies, count, anyNode(deref(parameters))); });
}

CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return entry([&] { return set(node, anyNode(deref(parameters))); });
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return entry([&] { return setIn(executable, node, anyNode(deref(parameters))); });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              std::size_t count, const CUDA_MEMCPY3D* parameters, CUcontext context) {
  return entry([&] { return add(node, graph, dependencies, count, anyNode(deref(parameters), context)); });
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMCPY3D* parameters, CUcontext context) {
  return entry([&] { return setIn(executable, node, anyNode(deref(parameters), context)); });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                              std::size_t count, const CUDA_MEMSET_NODE_PARAMS* parameters,
                              CUcontext context) {
  return entry([&] { return add(node, graph, dependencies, count, anyNode(deref(parameters), context)); });
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS* parameters, CUcontext context) {
  return entry([&] { return setIn(executable, node, anyNode(deref(parameters), context)); });
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                            std::size_t count, const CUDA_HOST_NODE_PARAMS* parameters) {
  return entry([&] { return add(node, graph, dependencies, count, anyNode(deref(parameters))); });
}

CUresult cuGraphAddBatchMemOpNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  std::size_t count, const CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
  return entry([&] { return add(node, graph, dependencies, count, anyNode(deref(parameters))); });
}

CUresult cuGraphBatchMemOpNodeSetParams(CUgraphNode node, const CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
  return entry([&] { return set(node, anyNode(deref(parameters))); });
}

CUresult cuGraphExecBatchMemOpNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                            const CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
  return entry([&] { return setIn(executable, node, anyNode(deref(parameters))); });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                  std::size_t count, CUgraph child) {
  return add(node, graph, dependencies, count, childNode(child));
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraph child) {
  return setIn(executable, node, childNode(child));
}

CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                   std::size_t count, CUevent event) {
  return add(node, graph, dependencies, count, recordNode(event));
}

CUresult cuGraphEventRecordNodeSetEvent(CUgraphNode node, CUevent event) {
  return set(node, recordNode(event));
}

CUresult cuGraphExecEventRecordNodeSetEvent(CUgraphExec executable, CUgraphNode node, CUevent event) {
  return setIn(executable, node, recordNode(event));
}

CUresult cuGraphAddEventWaitNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                 std::size_t count, CUevent event) {
  return add(node, graph, dependencies, count, waitNode(event));
}

CUresult cuGraphEventWaitNodeSetEvent(CUgraphNode node, CUevent event) { return set(node, waitNode(event)); }

CUresult cuGraphExecEventWaitNodeSetEvent(CUgraphExec executable, CUgraphNode node, CUevent event) {
  return setIn(executable, node, waitNode(event));
}

CUresult cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                               std::size_t count, CUdeviceptr address) {
  return add(node, graph, dependencies, count, {.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .free = {address}});
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                             std::size_t count) {
  return add(node, graph, dependencies, count, {.type = CU_GRAPH_NODE_TYPE_EMPTY});
}
