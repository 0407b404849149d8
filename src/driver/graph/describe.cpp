#include "driver/graph/describe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace nogpu::driver {
namespace {

struct NodeKind {
  CUgraphNodeType type;
  const char* name;
  unsigned detailFlag;
};

constexpr auto kKinds = std::to_array<NodeKind>({
    {CU_GRAPH_NODE_TYPE_KERNEL, "KERNEL",
     CU_GRAPH_DEBUG_DOT_FLAGS_KERNEL_NODE_PARAMS | CU_GRAPH_DEBUG_DOT_FLAGS_KERNEL_NODE_ATTRIBUTES},
    {CU_GRAPH_NODE_TYPE_MEMCPY, "MEMCPY", CU_GRAPH_DEBUG_DOT_FLAGS_MEMCPY_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_MEMSET, "MEMSET", CU_GRAPH_DEBUG_DOT_FLAGS_MEMSET_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_HOST, "HOST", CU_GRAPH_DEBUG_DOT_FLAGS_HOST_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_GRAPH, "GRAPH", 0},
    {CU_GRAPH_NODE_TYPE_EMPTY, "EMPTY", 0},
    {CU_GRAPH_NODE_TYPE_WAIT_EVENT, "EVENT_WAIT", CU_GRAPH_DEBUG_DOT_FLAGS_EVENT_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_EVENT_RECORD, "EVENT_RECORD", CU_GRAPH_DEBUG_DOT_FLAGS_EVENT_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_MEM_ALLOC, "MEM_ALLOC", CU_GRAPH_DEBUG_DOT_FLAGS_MEM_ALLOC_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_MEM_FREE, "MEM_FREE", CU_GRAPH_DEBUG_DOT_FLAGS_MEM_FREE_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, "BATCH_MEM_OP", CU_GRAPH_DEBUG_DOT_FLAGS_BATCH_MEM_OP_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_CONDITIONAL, "CONDITIONAL", CU_GRAPH_DEBUG_DOT_FLAGS_CONDITIONAL_NODE_PARAMS},
    {CU_GRAPH_NODE_TYPE_MEMCPY_BATCH, "MEMCPY_BATCH", CU_GRAPH_DEBUG_DOT_FLAGS_MEMCPY_BATCH_NODE_PARAMS},
});

std::string hexadecimal(std::span<const std::byte> bytes) {
  std::string text;
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", std::to_integer<int>(byte));
  return text;
}

std::string describeKernel(const Operation& operation) {
  if (!operation.launch) return fmt::format("library work {}", fmt::ptr(operation.libraryWork.get()));
  const CUDA_KERNEL_NODE_PARAMS_v3& k = operation.parameters.kernel;
  std::string text =
      fmt::format("function {}\n<<<({},{},{}), ({},{},{}), {}>>>\narguments {}", fmt::ptr(k.func), k.gridDimX,
                  k.gridDimY, k.gridDimZ, k.blockDimX, k.blockDimY, k.blockDimZ, k.sharedMemBytes,
                  hexadecimal(operation.launch->parameters));
  const auto cluster = kernelAttribute(operation, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim;
  return text + fmt::format("\ncooperative {}, priority {}, cluster ({},{},{})",
                            operation.launch->cooperative,
                            kernelAttribute(operation, CU_LAUNCH_ATTRIBUTE_PRIORITY).priority, cluster.x,
                            cluster.y, cluster.z);
}

std::string describeCopy(const CUDA_MEMCPY3D& c) {
  const auto base = [](CUmemorytype type, const void* host, CUdeviceptr address, CUarray array) {
    if (type == CU_MEMORYTYPE_ARRAY) return device::toAddress(array);
    return type == CU_MEMORYTYPE_HOST ? device::toAddress(host) : std::uint64_t{address};
  };
  return fmt::format(
      "from {:#x} + ({},{},{}), pitch {}, height {}\nto {:#x} + ({},{},{}), pitch {}, height {}\nextent "
      "({},{},{})",
      base(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray), c.srcXInBytes, c.srcY, c.srcZ, c.srcPitch,
      c.srcHeight, base(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray), c.dstXInBytes, c.dstY, c.dstZ,
      c.dstPitch, c.dstHeight, c.WidthInBytes, c.Height, c.Depth);
}

// Kernel names and the like stay text.
std::string dotString(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '\n' ? "\\n" : std::string(1, c);
  }
  return result + '"';
}

std::string nameOf(const Node& node) {
  return fmt::format("\"graph_{}_node_{}\"", node.graph.id, node.localId);
}

void writeGraph(const Graph& graph, unsigned flags, std::string& out) {
  out += fmt::format("subgraph cluster_{0} {{\nlabel=\"graph_{0}\" graph[style=\"dashed\"];\n", graph.id);
  for (const auto& node : graph.nodes()) {
    const Operation& operation = node->operation;
    const NodeKind& kind = *std::ranges::find(kKinds, operation.type(), &NodeKind::type);
    std::string label = fmt::format("{}\n{}", node->localId, kind.name);
    if (!operation.name.empty()) label += '\n' + operation.name;
    if ((flags & (kind.detailFlag | CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE)) != 0)
      label += '\n' + describeParameters(operation);
    if ((flags & (CU_GRAPH_DEBUG_DOT_FLAGS_HANDLES | CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE)) != 0) {
      label += fmt::format("\nhandle {}", fmt::ptr(node->handle));
    }
    for (CUgraph body : node->bodies) label += fmt::format("\ngraph_{}", Graph::get(body).id);
    out += fmt::format("{}[shape=\"rectangle\" label={}];\n", nameOf(*node), dotString(label));
  }
  for (const Edge& edge : graph.edges()) {
    const bool programmatic = edge.data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    const std::string label =
        fmt::format(" [label=\"{}port {}\"]", programmatic ? "programmatic, " : "", edge.data.from_port);
    out +=
        fmt::format("{} -> {}{};\n", nameOf(*edge.from), nameOf(*edge.to), isPlain(edge.data) ? "" : label);
  }
  out += "}\n";
  for (const auto& node : graph.nodes()) {
    for (CUgraph body : node->bodies) writeGraph(Graph::get(body), flags, out);
  }
}

}  // namespace

std::string describeParameters(const Operation& operation) {
  const CUgraphNodeParams& p = operation.parameters;
  std::string text;
  switch (p.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return describeKernel(operation);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return describeCopy(p.memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return fmt::format("to {:#x}, pitch {}\nvalue {:#x}\n{} x {} elements of {} bytes", p.memset.dst,
                         p.memset.pitch, p.memset.value, p.memset.width, p.memset.height,
                         p.memset.elementSize);
    case CU_GRAPH_NODE_TYPE_HOST:
      return fmt::format("function {}\ndata {}", reinterpret_cast<void*>(p.host.fn), p.host.userData);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return fmt::format("event {}", fmt::ptr(p.eventWait.event));
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return fmt::format("event {}", fmt::ptr(p.eventRecord.event));
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return fmt::format("{} bytes at {:#x}", p.alloc.bytesize, p.alloc.dptr);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return fmt::format("address {:#x}", p.free.dptr);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      return fmt::format("{} on {:#x}", std::array{"IF", "WHILE", "SWITCH"}.at(p.conditional.type),
                         p.conditional.handle);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      for (const auto& step : std::span(p.memOp.paramArray, p.memOp.count))
        text += hexadecimal(std::as_bytes(std::span(step.pad))) + '\n';
      return text;
    case CU_GRAPH_NODE_TYPE_MEMCPY_BATCH:
      for (std::size_t i = 0; i < p.memcpyBatch.count; ++i) {
        text += fmt::format("{} bytes from {:#x} to {:#x}\n", p.memcpyBatch.sizes[i], p.memcpyBatch.srcs[i],
                            p.memcpyBatch.dsts[i]);
      }
      return text;
    default:
      return text;
  }
}

std::string toDot(const Graph& graph, unsigned flags) {
  std::string out = "digraph dot {\n";
  writeGraph(graph, flags, out);
  return out + "}\n";
}

}  // namespace nogpu::driver
