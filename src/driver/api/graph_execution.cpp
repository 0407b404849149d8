// Executable graphs, and the memory of their allocation nodes.
#include "driver/graph/capture.hpp"
#include "driver/graph/executable.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

Queue streamForGraph(CUstream stream) {
  Queue queue = healthyStream(stream);
  if (queue.capturing()) refuseCapture(queue, "launching or uploading a graph");
  return queue;
}

}  // namespace

CUresult cuGraphInstantiateWithParams(CUgraphExec* handle, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return graphEntry([&] {
    deref(parameters).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
    parameters->hErrNode_out = nullptr;
    require(handle != nullptr);
    constexpr std::uint64_t kUpload = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
    try {
      const auto executable = Executable::create(Graph::get(graph), parameters->flags & ~kUpload);
      if ((parameters->flags & kUpload) != 0) executable->upload(streamForGraph(parameters->hUploadStream));
      *handle = state().executables.add(executable, executable->handle);
    } catch (const InstantiateRefusal& refusal) {
      parameters->result_out = refusal.result;
      parameters->hErrNode_out = refusal.node;
      throw;
    }
    parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  return graphEntry([&] {
    require(handle != nullptr);
    const auto executable = Executable::create(Graph::get(graph), flags);
    *handle = state().executables.add(executable, executable->handle);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return entry([&] { state().executables.remove(executable); });
}

CUresult cuGraphExecGetFlags(CUgraphExec executable, cuuint64_t* flags) {
  return entry([&] { deref(flags) = state().executables.get(executable)->flags; });
}

CUresult cuGraphExecGetId(CUgraphExec executable, unsigned* id) {
  return entry([&] { deref(id) = state().executables.get(executable)->id; });
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return entry([&] { state().executables.get(executable)->upload(streamForGraph(stream)); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return entry([&] { state().executables.get(executable)->launch(streamForGraph(stream)); });
}

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return graphEntry([&] {
    deref(info) = {CU_GRAPH_EXEC_UPDATE_ERROR};
    const auto refusal = state().executables.get(executable)->update(Graph::get(graph));
    *info = refusal ? refusal->info : CUgraphExecUpdateResultInfo{};
    return refusal ? CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE : CUDA_SUCCESS;
  });
}

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams* parameters) {
  return graphEntry(
      [&] { state().executables.get(executable)->setParameters(getNode(node), deref(parameters)); });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  return graphEntry([&] { state().executables.get(executable)->setEnabled(getNode(node), enabled != 0); });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode node, unsigned* enabled) {
  return graphEntry(
      [&] { deref(enabled) = state().executables.get(executable)->isEnabled(getNode(node)) ? 1 : 0; });
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
  return entry([&] {
    state().device(device);
    GraphMemory::trim(device);
  });
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  return entry(
      [&] { deref(static_cast<std::uint64_t*>(value)) = GraphMemory::attribute(device, attribute); });
}

CUresult cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  return entry([&] {
    require(deref(static_cast<std::uint64_t*>(value)) == 0);
    GraphMemory::resetHigh(device, attribute);
  });
}
