#pragma once

#include <optional>
#include <vector>

#include "driver/graph/graph.hpp"

// A graph as an executable graph holds it, and the rules for updating one.
namespace nogpu::driver {

struct Snapshot;

struct SnapshotNode {
  struct Dependency {
    std::uint32_t index;
    CUgraphEdgeData data;
  };

  CUgraphNode source = nullptr;
  Operation operation;
  std::vector<Dependency> after;
  std::vector<Snapshot> bodies;
  bool enabled = true;
  device::CommandPtr command;  // made when it is first needed
};

struct Snapshot {
  explicit Snapshot(const Graph& graph);

  // Calls `visit` for each node at any depth, in an order in which they can run.
  template <typename Visit>
  void forEachNode(const Visit& visit) {
    for (const std::uint32_t index : order) {
      visit(nodes[index]);
      for (Snapshot& body : nodes[index].bodies) body.forEachNode(visit);
    }
  }

  std::vector<SnapshotNode> nodes;   // in the order of their creation
  std::vector<std::uint32_t> order;  // each after its dependencies
  std::vector<std::shared_ptr<Condition>> conditions;
  std::vector<std::shared_ptr<const void>> userObjects;
};

// Why a graph cannot be instantiated.
struct InstantiateRefusal : Error {
  InstantiateRefusal(CUgraphInstantiateResult why, CUgraphNode where, const std::string& reason)
      : Error(CUDA_ERROR_INVALID_VALUE, "cannot instantiate the graph: " + reason),
        result(why),
        node(where) {}
  CUgraphInstantiateResult result;
  CUgraphNode node;
};

// Why an executable graph cannot be updated. Programs try and then instantiate anew, so it is not an error to
// show.
struct UpdateRefusal {
  CUgraphExecUpdateResultInfo info;
  const char* reason;
};

struct UpdateRules {
  bool usesNodePriority = false;
  bool singleNode = false;  // the calls for one node allow less
};

// Empty if `next` may take the place of `current`, which is of the same type.
std::optional<UpdateRefusal> checkUpdate(const Operation& current, const Operation& next, UpdateRules rules);

// Gives the nodes of `current` the operations of their partners in `next`, or changes nothing.
std::optional<UpdateRefusal> update(Snapshot& current, Snapshot next, UpdateRules rules);

}  // namespace nogpu::driver
