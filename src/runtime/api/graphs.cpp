// Graphs and their structure, capture, executable graphs and user objects.
#include "runtime/contexts.hpp"

using namespace nogpu::runtime;

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, flags);
}

cudaError_t cudaGraphConditionalHandleCreate_v2(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                                cudaExecutionContext_t context, unsigned launchValue,
                                                unsigned flags) {
  return entry([&] {
    return call(cuGraphConditionalHandleCreate, handle, graph, contextOf(context), launchValue, flags);
  });
}

cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                             unsigned launchValue, unsigned flags) {
  return cudaGraphConditionalHandleCreate_v2(handle, graph, nullptr, launchValue, flags);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return forward(cuStreamBeginCapture, stream, mode);
}

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                          const cudaGraphNode_t* dependencies,
                                          const cudaGraphEdgeData* dependencyData, size_t count,
                                          cudaStreamCaptureMode mode) {
  return forward(cuStreamBeginCaptureToGraph, stream, graph, dependencies, dependencyData, count, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return forward(cuStreamEndCapture, stream, graph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* captureStatus) {
  return forward(cuStreamIsCapturing, stream, captureStatus);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* captureStatus,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies, const cudaGraphEdgeData** edgeData,
                                     size_t* count) {
  return forward(cuStreamGetCaptureInfo, stream, captureStatus, id, graph, dependencies, edgeData, count);
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* dependencies,
                                                const cudaGraphEdgeData* dependencyData, size_t count,
                                                unsigned flags) {
  return forward(cuStreamUpdateCaptureDependencies, stream, dependencies, dependencyData, count, flags);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return forwardWithoutContext(cuThreadExchangeStreamCaptureMode, mode);
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return forward(cuGraphCreate, graph, flags);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return forward(cuGraphDestroy, graph); }

cudaError_t cudaGraphClone(cudaGraph_t* graphClone, cudaGraph_t originalGraph) {
  return forward(cuGraphClone, graphClone, originalGraph);
}

cudaError_t cudaGraphNodeFindInClone(cudaGraphNode_t* node, cudaGraphNode_t originalNode,
                                     cudaGraph_t clonedGraph) {
  return forward(cuGraphNodeFindInClone, node, originalNode, clonedGraph);
}

cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) { return forward(cuGraphDestroyNode, node); }

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, const cudaGraphEdgeData* edgeData,
                                     size_t count) {
  return forward(cuGraphAddDependencies, graph, from, to, edgeData, count);
}

cudaError_t cudaGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                        const cudaGraphNode_t* to, const cudaGraphEdgeData* edgeData,
                                        size_t count) {
  return forward(cuGraphRemoveDependencies, graph, from, to, edgeData, count);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* numNodes) {
  return forward(cuGraphGetNodes, graph, nodes, numNodes);
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* rootNodes, size_t* numRootNodes) {
  return forward(cuGraphGetRootNodes, graph, rootNodes, numRootNodes);
}

cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                              cudaGraphEdgeData* edgeData, size_t* numEdges) {
  return forward(cuGraphGetEdges, graph, from, to, edgeData, numEdges);
}

cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* dependencies,
                                         cudaGraphEdgeData* edgeData, size_t* count) {
  return forward(cuGraphNodeGetDependencies, node, dependencies, edgeData, count);
}

cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t* dependentNodes,
                                           cudaGraphEdgeData* edgeData, size_t* numDependentNodes) {
  return forward(cuGraphNodeGetDependentNodes, node, dependentNodes, edgeData, numDependentNodes);
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return forward(cuGraphNodeGetType, node, type);
}

cudaError_t cudaGraphNodeGetContainingGraph(cudaGraphNode_t node, cudaGraph_t* graph) {
  return forward(cuGraphNodeGetContainingGraph, node, graph);
}

cudaError_t cudaGraphNodeGetLocalId(cudaGraphNode_t node, unsigned* nodeId) {
  return forward(cuGraphNodeGetLocalId, node, nodeId);
}

cudaError_t cudaGraphNodeGetToolsId(cudaGraphNode_t node, unsigned long long* toolsNodeId) {
  return forward(cuGraphNodeGetToolsId, node, toolsNodeId);
}

cudaError_t cudaGraphGetId(cudaGraph_t graph, unsigned* graphID) {
  return forward(cuGraphGetId, graph, graphID);
}

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path, unsigned flags) {
  return forward(cuGraphDebugDotPrint, graph, path, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return forward(cuGraphInstantiateWithFlags, executable, graph, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* instantiateParams) {
  return forward(cuGraphInstantiateWithParams, executable, graph, instantiateParams);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return forward(cuGraphExecDestroy, executable);
}

cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t executable, unsigned long long* flags) {
  return forward(cuGraphExecGetFlags, executable, flags);
}

cudaError_t cudaGraphExecGetId(cudaGraphExec_t executable, unsigned* graphID) {
  return forward(cuGraphExecGetId, executable, graphID);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return forward(cuGraphUpload, executable, stream);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return forward(cuGraphLaunch, executable, stream);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* resultInfo) {
  return forward(cuGraphExecUpdate, executable, graph, resultInfo);
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node, unsigned isEnabled) {
  return forward(cuGraphNodeSetEnabled, executable, node, isEnabled);
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node, unsigned* isEnabled) {
  return forward(cuGraphNodeGetEnabled, executable, node, isEnabled);
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return forward(cuGraphRetainUserObject, graph, object, count, flags);
}

cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count) {
  return forward(cuGraphReleaseUserObject, graph, object, count);
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* pointer, cudaHostFn_t destroy,
                                 unsigned initialRefcount, unsigned flags) {
  return forward(cuUserObjectCreate, object, pointer, destroy, initialRefcount, flags);
}

cudaError_t cudaUserObjectRetain(cudaUserObject_t object, unsigned count) {
  return forward(cuUserObjectRetain, object, count);
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return forward(cuUserObjectRelease, object, count);
}

cudaError_t cudaDeviceGraphMemTrim(int device) { return forward(cuDeviceGraphMemTrim, device); }

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
  return forward(cuDeviceGetGraphMemAttribute, device, attribute, value);
}

cudaError_t cudaDeviceSetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
  return forward(cuDeviceSetGraphMemAttribute, device, attribute, value);
}
