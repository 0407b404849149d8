#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "driver/graph/operation.hpp"

// Graphs as the program builds them. All of it is used under graphMutex().
namespace nogpu::driver {

class Executable;
class Graph;
struct Node;

// One lock for every graph and capture. It is recursive because a recapture calls the program back.
std::recursive_mutex& graphMutex();

template <typename Body>
CUresult graphEntry(const Body& body) noexcept {
  return entry([&] {
    const std::scoped_lock lock(graphMutex());
    return body();
  });
}

// Shared by graphs and executable graphs.
unsigned newGraphId();

inline bool isPlain(const CUgraphEdgeData& data) {
  return data.from_port == 0 && data.to_port == 0 && data.type == 0;
}
inline bool isSame(const CUgraphEdgeData& a, const CUgraphEdgeData& b) {
  return a.from_port == b.from_port && a.to_port == b.to_port && a.type == b.type;
}

struct Edge {
  Node* from = nullptr;
  Node* to = nullptr;
  CUgraphEdgeData data{};
};

struct Node {
  Node(Graph& container, unsigned id, Operation work)
      : graph(container), localId(id), operation(std::move(work)) {}

  // The operation's, with the handles of the bodies.
  CUgraphNodeParams parameters();

  CUgraphNode_st* const handle = newHandle<CUgraphNode>();
  Graph& graph;
  const unsigned localId;
  Operation operation;
  std::vector<CUgraph> bodies;  // of a child graph or conditional node
  std::vector<Edge> incoming;
  std::vector<Edge> outgoing;
  CUgraphNode clonedFrom = nullptr;
};

// References to a user object. Its destructor is called when the last copy of `object` goes.
struct UserReferences {
  std::shared_ptr<void> object;
  std::uint64_t count = 0;
};

class Graph {
 public:
  static Graph& create();
  static Graph& get(CUgraph handle) { return *state().graphs.get(handle); }
  // Ends its handle, and those of its nodes and their bodies.
  void destroy();
  Graph& clone() const;

  const std::vector<std::shared_ptr<Node>>& nodes() const { return nodes_; }
  const std::vector<Edge>& edges() const { return edges_; }

  // Checks that the nodes are in this graph and distinct. The edges' `to` is left null.
  std::vector<Edge> resolveDependencies(const CUgraphNode* from, const CUgraphEdgeData* data,
                                        std::size_t count) const;
  Node& add(const CUgraphNodeParams& parameters, std::vector<Edge> dependencies);
  Node& add(Operation operation, std::vector<Edge> dependencies);
  void setParameters(Node& node, const CUgraphNodeParams& parameters);
  void remove(Node& node);
  // Either changes all the edges or throws.
  void connect(std::span<const Edge> edges);
  void disconnect(std::span<const Edge> edges);

  // Whether it, or a body at any depth, has a node of this type.
  bool contains(CUgraphNodeType type) const;
  bool hasMemoryNodes() const {
    return contains(CU_GRAPH_NODE_TYPE_MEM_ALLOC) || contains(CU_GRAPH_NODE_TYPE_MEM_FREE);
  }

  CUgraph_st* const handle = newHandle<CUgraph>();
  const unsigned id = newGraphId();
  Graph* parent = nullptr;
  int captures = 0;                    // that are adding to it
  std::weak_ptr<Executable> instance;  // the latest
  std::vector<std::shared_ptr<Condition>> conditions;
  std::map<CUuserObject, UserReferences> userObjects;

 private:
  Operation makeAllocation(const CUgraphNodeParams& parameters, std::span<const Edge> dependencies);
  Operation makeConditional(const CUgraphNodeParams& parameters) const;
  Graph& takeChild(const CUDA_CHILD_GRAPH_NODE_PARAMS& child);
  void link(const Edge& edge);
  void unlink(const Edge& edge);
  void checkMayDelete() const;

  std::vector<std::shared_ptr<Node>> nodes_;
  std::vector<Edge> edges_;
  unsigned nextNodeId_ = 0;
};

inline Node& getNode(CUgraphNode handle) { return *state().nodes.get(handle); }

// The nodes that the edges start at, and all that those depend on.
std::vector<Node*> ancestorsThrough(std::span<const Edge> edges);

}  // namespace nogpu::driver
