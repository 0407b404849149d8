// Graphs and their structure.
#include <algorithm>
#include <fstream>

#include "driver/graph/describe.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

// Fills the array, if there is one, and pads it with zeros.
template <typename Items, typename Value, typename Project>
void report(const Items& items, Value* array, std::size_t capacity, const Project& project) {
  for (std::size_t i = 0; array != nullptr && i < capacity; ++i)
    array[i] = i < items.size() ? project(items[i]) : Value{};
}

void reportNodes(const std::vector<CUgraphNode>& found, CUgraphNode* nodes, std::size_t* count) {
  report(found, nodes, deref(count), std::identity());
  *count = nodes == nullptr ? found.size() : std::min(*count, found.size());
}

void reportEdges(const std::vector<Edge>& edges, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
                 std::size_t* count) {
  const bool counts = from == nullptr && to == nullptr;
  require(count != nullptr && (data == nullptr || !counts));
  if (!counts && data == nullptr) {
    require(std::ranges::all_of(edges, isPlain, &Edge::data), CUDA_ERROR_LOSSY_QUERY);
  }
  report(edges, from, *count, [](const Edge& edge) { return edge.from->handle; });
  report(edges, to, *count, [](const Edge& edge) { return edge.to->handle; });
  report(edges, data, *count, [](const Edge& edge) { return edge.data; });
  *count = counts ? edges.size() : std::min(*count, edges.size());
}

std::vector<CUgraphNode> nodesOf(CUgraph graph, bool onlyRoots) {
  std::vector<CUgraphNode> found;
  for (const auto& node : Graph::get(graph).nodes()) {
    if (!onlyRoots || node->incoming.empty()) found.push_back(node->handle);
  }
  return found;
}

std::vector<Edge> resolveEdges(const CUgraphNode* from, const CUgraphNode* to, const CUgraphEdgeData* data,
                               std::size_t count) {
  require(count == 0 || (from != nullptr && to != nullptr));
  std::vector<Edge> edges(count);
  for (std::size_t i = 0; i < count; ++i)
    edges[i] = {&getNode(from[i]), &getNode(to[i]), data != nullptr ? data[i] : CUgraphEdgeData{}};
  return edges;
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return graphEntry([&] {
    require(graph != nullptr && flags == 0);
    *graph = Graph::create().handle;
  });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return graphEntry([&] {
    Graph& graph = Graph::get(handle);
    if (graph.parent != nullptr)
      fail(CUDA_ERROR_INVALID_VALUE, "a graph that a node owns is destroyed with that node");
    if (graph.captures > 0)
      fail(CUDA_ERROR_ILLEGAL_STATE, "a graph cannot be destroyed before its capture has ended");
    graph.destroy();
  });
}

CUresult cuGraphClone(CUgraph* clone, CUgraph original) {
  return graphEntry([&] {
    require(clone != nullptr);
    *clone = Graph::get(original).clone().handle;
  });
}

CUresult cuGraphNodeFindInClone(CUgraphNode* node, CUgraphNode original, CUgraph clone) {
  return graphEntry([&] {
    const auto& nodes = Graph::get(clone).nodes();
    const auto found = std::ranges::find(nodes, getNode(original).handle, &Node::clonedFrom);
    require(found != nodes.end());
    deref(node) = (*found)->handle;
  });
}

CUresult cuGraphDestroyNode(CUgraphNode handle) {
  return graphEntry([&] {
    Node& node = getNode(handle);
    node.graph.remove(node);
  });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* data, std::size_t count) {
  return graphEntry([&] { Graph::get(graph).connect(resolveEdges(from, to, data, count)); });
}

CUresult cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                      const CUgraphEdgeData* data, std::size_t count) {
  return graphEntry([&] { Graph::get(graph).disconnect(resolveEdges(from, to, data, count)); });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return graphEntry([&] { reportNodes(nodesOf(graph, false), nodes, count); });
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return graphEntry([&] { reportNodes(nodesOf(graph, true), nodes, count); });
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
                            std::size_t* count) {
  return graphEntry([&] {
    require((from == nullptr) == (to == nullptr));
    reportEdges(Graph::get(graph).edges(), from, to, data, count);
  });
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                       std::size_t* count) {
  return graphEntry([&] { reportEdges(getNode(node).incoming, nodes, nullptr, data, count); });
}

CUresult cuGraphNodeGetDependentNodes_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                         std::size_t* count) {
  return graphEntry([&] { reportEdges(getNode(node).outgoing, nullptr, nodes, data, count); });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return graphEntry([&] { deref(type) = getNode(node).operation.type(); });
}

CUresult cuGraphNodeGetContainingGraph(CUgraphNode node, CUgraph* graph) {
  return graphEntry([&] { deref(graph) = getNode(node).graph.handle; });
}

CUresult cuGraphNodeGetLocalId(CUgraphNode node, unsigned* id) {
  return graphEntry([&] { deref(id) = getNode(node).localId; });
}

CUresult cuGraphNodeGetToolsId(CUgraphNode handle, unsigned long long* id) {
  return graphEntry([&] {
    const Node& node = getNode(handle);
    deref(id) = (std::uint64_t{node.graph.id} << 32) | node.localId;
  });
}

CUresult cuGraphGetId(CUgraph graph, unsigned* id) {
  return graphEntry([&] { deref(id) = Graph::get(graph).id; });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graphHandle,
                                        CUcontext context, unsigned launchValue, unsigned flags) {
  return graphEntry([&] {
    requireFlags(flags, CU_GRAPH_COND_ASSIGN_DEFAULT);
    require(handle != nullptr);
    auto& conditions = Graph::get(graphHandle).conditions;
    *handle =
        conditions
            .emplace_back(std::make_shared<Condition>(*resolveContext(context), launchValue, flags != 0))
            ->handle();
  });
}

CUresult cuGraphDebugDotPrint(CUgraph graph, const char* path, unsigned flags) {
  return graphEntry([&] {
    const std::string text = toDot(Graph::get(graph), flags);
    if (!(std::ofstream(&deref(path)) << text << std::flush))
      fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write '{}'", path);
  });
}
