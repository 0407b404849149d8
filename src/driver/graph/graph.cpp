#include "driver/graph/graph.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "driver/graph/memory.hpp"

namespace nogpu::driver {
namespace {

void checkEdgeData(const CUgraphEdgeData& data, CUgraphNodeType from, CUgraphNodeType to) {
  require(std::ranges::all_of(data.reserved, [](unsigned char byte) { return byte == 0; }));
  if (isPlain(data)) return;
  const bool programmatic = data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  const bool portFits = data.from_port == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER ||
                        (programmatic && data.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
  if (!portFits || data.to_port != 0 || data.type > CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC ||
      from != CU_GRAPH_NODE_TYPE_KERNEL || (programmatic && to != CU_GRAPH_NODE_TYPE_KERNEL)) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "only an edge from a kernel can have a port, and a programmatic edge joins two "
         "kernels from the programmatic or launch-order port");
  }
}

// Two nodes may be joined more than once, by different ports.
auto matches(const Edge& edge) {
  return [edge](const Edge& other) {
    return other.from == edge.from && other.to == edge.to && isSame(other.data, edge.data);
  };
}

void checkCanBeCloned(const Graph& graph) {
  if (graph.hasMemoryNodes() || graph.contains(CU_GRAPH_NODE_TYPE_CONDITIONAL)) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "a graph with allocation, free or conditional nodes cannot be cloned");
  }
}

}  // namespace

std::recursive_mutex& graphMutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

unsigned newGraphId() {
  static std::atomic<unsigned> last = 0;
  return ++last;
}

CUgraphNodeParams Node::parameters() {
  CUgraphNodeParams result = operation.parameters;
  if (result.type == CU_GRAPH_NODE_TYPE_GRAPH)
    result.graph = {bodies.front(), CU_GRAPH_CHILD_GRAPH_OWNERSHIP_INVALID};
  if (result.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) result.conditional.phGraph_out = bodies.data();
  return result;
}

Graph& Graph::create() {
  const auto graph = std::make_shared<Graph>();
  state().graphs.add(graph, graph->handle);
  return *graph;
}

void Graph::destroy() {
  for (const auto& node : nodes_) {
    for (CUgraph body : node->bodies) get(body).destroy();
    state().nodes.remove(node->handle);
  }
  state().graphs.remove(handle);
}

Graph& Graph::clone() const {
  checkCanBeCloned(*this);
  Graph& copy = create();
  copy.userObjects = userObjects;
  std::unordered_map<const Node*, Node*> copies;
  for (const auto& node : nodes_) {
    Node& added = *(copies[node.get()] = &copy.add(node->operation, {}));
    added.clonedFrom = node->handle;
    for (CUgraph body : node->bodies) added.bodies.push_back(copy.takeChild({body}).handle);
  }
  for (const Edge& edge : edges_) copy.link({copies[edge.from], copies[edge.to], edge.data});
  return copy;
}

std::vector<Edge> Graph::resolveDependencies(const CUgraphNode* from, const CUgraphEdgeData* data,
                                             std::size_t count) const {
  require(count == 0 || from != nullptr);
  std::vector<Edge> edges;
  for (std::size_t i = 0; i < count; ++i) {
    const Edge edge{&getNode(from[i]), nullptr, data != nullptr ? data[i] : CUgraphEdgeData{}};
    if (&edge.from->graph != this || std::ranges::any_of(edges, matches(edge))) {
      fail(CUDA_ERROR_INVALID_VALUE, "a node's dependencies must be distinct nodes of its own graph");
    }
    edges.push_back(edge);
  }
  return edges;
}

Node& Graph::add(const CUgraphNodeParams& parameters, std::vector<Edge> dependencies) {
  // First, because making these operations has effects.
  for (const Edge& edge : dependencies)
    checkEdgeData(edge.data, edge.from->operation.type(), parameters.type);
  const bool isMemoryNode =
      parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || parameters.type == CU_GRAPH_NODE_TYPE_MEM_FREE;
  if (isMemoryNode && parent != nullptr) {
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "allocation and free nodes cannot be added to a child graph or a conditional body");
  }
  switch (parameters.type) {
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: {
      Operation allocation = makeAllocation(parameters, dependencies);
      return add(std::move(allocation), std::move(dependencies));
    }
    case CU_GRAPH_NODE_TYPE_MEM_FREE: {
      const auto memory = GraphMemory::at(parameters.free.dptr);
      memory->declareFree(id);
      return add({.parameters = parameters, .memory = memory}, std::move(dependencies));
    }
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      const Graph& child = takeChild(parameters.graph);
      Node& node = add(Operation{parameters}, std::move(dependencies));
      node.bodies = {child.handle};
      return node;
    }
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: {
      Node& node = add(makeConditional(parameters), std::move(dependencies));
      node.operation.condition->user = node.handle;
      while (node.bodies.size() < parameters.conditional.size) {
        node.bodies.push_back(takeChild({create().handle, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE}).handle);
      }
      return node;
    }
    default:
      return add(makeOperation(parameters), std::move(dependencies));
  }
}

Node& Graph::add(Operation operation, std::vector<Edge> dependencies) {
  for (const Edge& edge : dependencies)
    checkEdgeData(edge.data, edge.from->operation.type(), operation.type());
  const auto& node = nodes_.emplace_back(std::make_shared<Node>(*this, nextNodeId_++, std::move(operation)));
  state().nodes.add(node, node->handle);
  for (Edge& edge : dependencies) {
    edge.to = node.get();
    link(edge);
  }
  return *node;
}

// Addresses that an earlier node has freed are used again, as on a GPU.
Operation Graph::makeAllocation(const CUgraphNodeParams& parameters, std::span<const Edge> dependencies) {
  Operation operation{parameters};
  CUDA_MEM_ALLOC_NODE_PARAMS_v2& request = operation.parameters.alloc;
  operation.keep(request.accessDescs, request.accessDescCount);
  // Only an address's latest node counts: an earlier free has been followed by another allocation.
  std::unordered_map<const GraphMemory*, const Node*> latest;
  for (const auto& node : nodes_) latest[node->operation.memory.get()] = node.get();
  for (const Node* node : ancestorsThrough(dependencies)) {
    const auto& memory = node->operation.memory;
    if (node->operation.type() != CU_GRAPH_NODE_TYPE_MEM_FREE || latest[memory.get()] != node) continue;
    if (!memory->reuseFor(request, id)) continue;
    operation.memory = memory;
    break;
  }
  if (!operation.memory) operation.memory = GraphMemory::create(request, id);
  request.dptr = operation.memory->address();
  return operation;
}

Operation Graph::makeConditional(const CUgraphNodeParams& parameters) const {
  const CUDA_CONDITIONAL_NODE_PARAMS& node = parameters.conditional;
  require(node.type <= CU_GRAPH_COND_TYPE_SWITCH && node.size > 0);
  require(node.type == CU_GRAPH_COND_TYPE_SWITCH ||
          node.size <= (node.type == CU_GRAPH_COND_TYPE_IF ? 2 : 1));
  for (const Graph* graph = this; graph != nullptr; graph = graph->parent) {
    const auto found = std::ranges::find(graph->conditions, node.handle, &Condition::handle);
    if (found == graph->conditions.end()) continue;
    if (state().nodes.find((*found)->user))
      fail(CUDA_ERROR_INVALID_VALUE, "a conditional handle can decide only one node");
    require(resolveContext(node.ctx)->id() == (*found)->owner.id(), CUDA_ERROR_INVALID_CONTEXT);
    return {.parameters = parameters, .owner = (*found)->owner, .condition = *found};
  }
  fail(CUDA_ERROR_INVALID_VALUE,
       "a conditional node's handle must be created for its graph, or for one around it");
}

Graph& Graph::takeChild(const CUDA_CHILD_GRAPH_NODE_PARAMS& child) {
  Graph* graph = &get(child.graph);
  if (child.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
    require(graph->parent == nullptr && graph->captures == 0);
    for (const Graph* outer = this; outer != nullptr; outer = outer->parent) require(outer != graph);
  } else {
    require(child.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE && graph != this);
    graph = &graph->clone();
  }
  graph->parent = this;
  return *graph;
}

void Graph::setParameters(Node& node, const CUgraphNodeParams& parameters) {
  require(parameters.type == node.operation.type());
  if (node.operation.memory || node.operation.condition) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the parameters of allocation, free and conditional nodes cannot change");
  }
  if (parameters.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    get(std::exchange(node.bodies.front(), takeChild(parameters.graph).handle)).destroy();
  } else {
    node.operation = makeOperation(parameters, node.operation.attributes);
  }
}

void Graph::remove(Node& node) {
  checkMayDelete();
  if (captures > 0)
    fail(CUDA_ERROR_ILLEGAL_STATE, "a node cannot be removed from a graph that is being captured");
  for (CUgraph body : node.bodies) require(get(body).captures == 0, CUDA_ERROR_ILLEGAL_STATE);
  for (const auto& edges : {node.incoming, node.outgoing}) {
    for (const Edge& edge : edges) unlink(edge);
  }
  for (CUgraph body : node.bodies) get(body).destroy();
  state().nodes.remove(node.handle);
  std::erase_if(nodes_, [removed = &node](const auto& other) { return other.get() == removed; });
}

// A cycle is found when the graph is instantiated.
void Graph::connect(std::span<const Edge> edges) {
  for (std::size_t i = 0; i < edges.size(); ++i) {
    const Edge& edge = edges[i];
    require(&edge.from->graph == this && &edge.to->graph == this && edge.from != edge.to);
    checkEdgeData(edge.data, edge.from->operation.type(), edge.to->operation.type());
    if (std::ranges::any_of(edge.to->incoming, matches(edge)) ||
        std::ranges::any_of(edges.first(i), matches(edge))) {
      fail(CUDA_ERROR_INVALID_VALUE, "the graph already has that edge");
    }
  }
  for (const Edge& edge : edges) link(edge);
}

void Graph::disconnect(std::span<const Edge> edges) {
  if (!edges.empty()) checkMayDelete();
  for (const Edge& edge : edges) {
    if (&edge.to->graph != this || std::ranges::none_of(edge.to->incoming, matches(edge))) {
      fail(CUDA_ERROR_INVALID_VALUE, "the graph has no such edge");
    }
  }
  for (const Edge& edge : edges) unlink(edge);
}

bool Graph::contains(CUgraphNodeType type) const {
  return std::ranges::any_of(nodes_, [type](const auto& node) {
    return node->operation.type() == type ||
           std::ranges::any_of(node->bodies, [type](CUgraph body) { return get(body).contains(type); });
  });
}

void Graph::link(const Edge& edge) {
  for (auto* list : {&edges_, &edge.from->outgoing, &edge.to->incoming}) list->push_back(edge);
}

void Graph::unlink(const Edge& edge) {
  for (auto* list : {&edges_, &edge.from->outgoing, &edge.to->incoming}) std::erase_if(*list, matches(edge));
}

void Graph::checkMayDelete() const {
  if (hasMemoryNodes()) {
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "nodes and edges cannot be removed from a graph with allocation or free nodes");
  }
}

std::vector<Node*> ancestorsThrough(std::span<const Edge> edges) {
  std::vector<Node*> found;
  std::unordered_set<const Node*> seen;
  const auto follow = [&](std::span<const Edge> incoming) {
    for (const Edge& edge : incoming) {
      if (seen.insert(edge.from).second) found.push_back(edge.from);
    }
  };
  follow(edges);
  for (std::size_t next = 0; next < found.size();) follow(found[next++]->incoming);
  return found;
}

}  // namespace nogpu::driver
