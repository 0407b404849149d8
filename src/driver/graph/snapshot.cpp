#include "driver/graph/snapshot.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>

namespace nogpu::driver {
namespace {

using Refusal = std::optional<UpdateRefusal>;

// Where an operand lies: an update may move it only within such a place.
auto placeOf(CUmemorytype type, const void* host, CUdeviceptr address) {
  const auto allocation =
      type == CU_MEMORYTYPE_ARRAY
          ? nullptr
          : state().heap.find(type == CU_MEMORYTYPE_HOST ? device::toAddress(host) : address);
  return allocation && allocation->kind == device::MemoryKind::Device ? allocation->device : device::kHost;
}

// The old operand may have been freed since, and then it says nothing.
bool staysInPlace(CUmemorytype oldType, const void* oldHost, CUdeviceptr oldAddress, CUmemorytype type,
                  const void* host, CUdeviceptr address) {
  if ((oldType == CU_MEMORYTYPE_ARRAY) != (type == CU_MEMORYTYPE_ARRAY)) return false;
  const std::uint64_t old = oldType == CU_MEMORYTYPE_HOST ? device::toAddress(oldHost) : oldAddress;
  const bool freed = state().heap.space().range().holds(old, 1) && !state().heap.find(old);
  return freed || placeOf(oldType, oldHost, oldAddress) == placeOf(type, host, address);
}

const char* copyChange(const CUDA_MEMCPY3D& old, const CUDA_MEMCPY3D& next, bool singleNode) {
  if (singleNode &&
      (std::max({old.Height, old.Depth, next.Height, next.Depth}) > 1 || next.WidthInBytes == 0)) {
    return "only a one-dimensional copy that is not empty can be changed";
  }
  const bool stays = staysInPlace(old.srcMemoryType, old.srcHost, old.srcDevice, next.srcMemoryType,
                                  next.srcHost, next.srcDevice) &&
                     staysInPlace(old.dstMemoryType, old.dstHost, old.dstDevice, next.dstMemoryType,
                                  next.dstHost, next.dstDevice);
  return stays ? nullptr : "a copy's operands must stay in the same kind of memory, on the same device";
}

const char* fillChange(const CUDA_MEMSET_NODE_PARAMS_v2& old, const CUDA_MEMSET_NODE_PARAMS_v2& next) {
  const auto shape = [](const auto& fill) { return std::tuple(fill.width, fill.pitch, fill.elementSize); };
  if (old.height != next.height || next.width == 0 || (old.height > 1 && shape(old) != shape(next))) {
    return "a memset cannot change its height, or its shape if it is two-dimensional";
  }
  const bool stays =
      staysInPlace(CU_MEMORYTYPE_DEVICE, nullptr, old.dst, CU_MEMORYTYPE_DEVICE, nullptr, next.dst);
  return stays ? nullptr : "a memset's destination must stay in the same kind of memory, on the same device";
}

const char* batchChange(const CUDA_MEMCPY_BATCH_NODE_PARAMS_V1& old,
                        const CUDA_MEMCPY_BATCH_NODE_PARAMS_V1& next) {
  const auto same = [&](const auto* a, const auto* b) {
    return std::memcmp(a, b, old.numAttrs * sizeof *a) == 0;
  };
  const bool stays = old.count == next.count && old.numAttrs == next.numAttrs &&
                     same(old.attrs, next.attrs) && same(old.attrsIdxs, next.attrsIdxs);
  return stays ? nullptr : "a batch of copies can change only its addresses and sizes";
}

const char* parameterChange(const Operation& current, const Operation& next, bool singleNode) {
  const CUgraphNodeParams& a = current.parameters;
  const CUgraphNodeParams& b = next.parameters;
  switch (a.type) {
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return copyChange(a.memcpy.copyParams, b.memcpy.copyParams, singleNode);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return fillChange(a.memset, b.memset);
    case CU_GRAPH_NODE_TYPE_MEMCPY_BATCH:
      return batchChange(a.memcpyBatch, b.memcpyBatch);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: {
      constexpr auto kKind = &CUstreamBatchMemOpParams::operation;
      const bool stays = std::ranges::equal(std::span(a.memOp.paramArray, a.memOp.count),
                                            std::span(b.memOp.paramArray, b.memOp.count), {}, kKind, kKind);
      return stays ? nullptr : "the number and the kinds of memory operations cannot change";
    }
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      return a.conditional.type == b.conditional.type && a.conditional.size == b.conditional.size
                 ? nullptr
                 : "a conditional node cannot change its type or size";
    default:
      return nullptr;
  }
}

std::vector<std::uint32_t> exitsOf(const Snapshot& graph) {
  std::vector<bool> followed(graph.nodes.size());
  for (const SnapshotNode& node : graph.nodes) {
    for (const auto& dependency : node.after) followed[dependency.index] = true;
  }
  std::vector<std::uint32_t> exits;
  for (std::uint32_t i = 0; i < followed.size(); ++i) {
    if (!followed[i]) exits.push_back(i);
  }
  return exits;
}

Refusal topologyChange(CUgraphNode node = nullptr, CUgraphNode from = nullptr) {
  return UpdateRefusal{{CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node, from},
                       "the graphs' nodes or edges differ"};
}

// Nodes are paired as CUDA does it: the exits in the order of their creation, then back along the edges in
// theirs.
Refusal pairNodes(const Snapshot& current, const Snapshot& next, std::vector<std::uint32_t>& partners) {
  constexpr std::uint32_t kNone = ~0U;
  if (current.nodes.size() != next.nodes.size()) return topologyChange();
  const auto oldExits = exitsOf(current);
  std::vector<std::uint32_t> open = exitsOf(next);
  if (open.size() != oldExits.size()) return topologyChange(next.nodes[open.back()].source);
  partners.assign(next.nodes.size(), kNone);
  std::vector<bool> taken(next.nodes.size());
  for (std::size_t i = 0; i < open.size(); ++i) taken[partners[open[i]] = oldExits[i]] = true;
  for (std::size_t done = 0; done < open.size(); ++done) {
    const SnapshotNode& node = next.nodes[open[done]];
    const SnapshotNode& old = current.nodes[partners[open[done]]];
    if (node.after.size() != old.after.size()) return topologyChange(node.source);
    for (std::size_t i = 0; i < node.after.size(); ++i) {
      const std::uint32_t from = node.after[i].index;
      if (partners[from] == kNone && !taken[old.after[i].index]) {
        taken[partners[from] = old.after[i].index] = true;
        open.push_back(from);
      }
      if (partners[from] != old.after[i].index || !isSame(node.after[i].data, old.after[i].data)) {
        return topologyChange(node.source, next.nodes[from].source);
      }
    }
  }
  return std::nullopt;
}

struct Changes {
  std::vector<std::pair<SnapshotNode*, SnapshotNode*>> nodes;
  std::vector<std::pair<Snapshot*, Snapshot*>> graphs;
};

Refusal planUpdate(Snapshot& current, Snapshot& next, UpdateRules rules, Changes& changes) {
  std::vector<std::uint32_t> partners;
  if (auto refusal = pairNodes(current, next, partners)) return refusal;
  changes.graphs.emplace_back(&current, &next);
  for (std::size_t i = 0; i < partners.size(); ++i) {
    SnapshotNode& old = current.nodes[partners[i]];
    SnapshotNode& node = next.nodes[i];
    if (old.operation.type() != node.operation.type()) {
      return UpdateRefusal{{CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, node.source},
                           "a node's type differs"};
    }
    if (auto refusal = checkUpdate(old.operation, node.operation, rules)) {
      refusal->info.errorNode = node.source;
      return refusal;
    }
    changes.nodes.emplace_back(&old, &node);
    for (std::size_t body = 0; body < node.bodies.size(); ++body) {
      if (auto refusal = planUpdate(old.bodies[body], node.bodies[body], rules, changes)) return refusal;
    }
  }
  return std::nullopt;
}

}  // namespace

Snapshot::Snapshot(const Graph& graph) : conditions(graph.conditions) {
  if (graph.captures > 0)
    fail(CUDA_ERROR_ILLEGAL_STATE, "a graph cannot be used before its capture has ended");
  for (const auto& [handle, references] : graph.userObjects) userObjects.push_back(references.object);
  std::unordered_map<const Node*, std::uint32_t> indexes;
  for (const auto& node : graph.nodes()) indexes.emplace(node.get(), indexes.size());

  std::vector<std::size_t> blockers;
  for (const auto& node : graph.nodes()) {
    if (node->incoming.empty()) order.push_back(nodes.size());
    blockers.push_back(node->incoming.size());
    SnapshotNode& copy = nodes.emplace_back(node->handle, node->operation);
    for (const Edge& edge : node->incoming) copy.after.push_back({indexes[edge.from], edge.data});
    for (CUgraph body : node->bodies) copy.bodies.emplace_back(Graph::get(body));
  }
  for (std::size_t done = 0; done < order.size(); ++done) {
    for (const Edge& edge : graph.nodes()[order[done]]->outgoing) {
      if (--blockers[indexes[edge.to]] == 0) order.push_back(indexes[edge.to]);
    }
  }
  if (const auto stuck = std::ranges::max_element(blockers); order.size() < nodes.size()) {
    throw InstantiateRefusal(CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE, nodes[stuck - blockers.begin()].source,
                             "it has a cycle");
  }
}

Refusal checkUpdate(const Operation& current, const Operation& next, UpdateRules rules) {
  const bool isKernel = current.type() == CU_GRAPH_NODE_TYPE_KERNEL;
  if (current.owner && current.owner->id() != next.owner->id()) {
    return UpdateRefusal{{isKernel ? CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE
                                   : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED},
                         "a node cannot move to another context"};
  }
  const auto fixedAttributes = [&](const Operation& kernel) {
    return std::pair(
        kernelAttribute(kernel, CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0,
        rules.usesNodePriority ? kernelAttribute(kernel, CU_LAUNCH_ATTRIBUTE_PRIORITY).priority : 0);
  };
  if (fixedAttributes(current) != fixedAttributes(next)) {
    return UpdateRefusal{
        {CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED},
        "a kernel cannot change whether it is cooperative, or a priority that the graph uses"};
  }
  if (const char* reason = parameterChange(current, next, rules.singleNode)) {
    return UpdateRefusal{{CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED}, reason};
  }
  return std::nullopt;
}

Refusal update(Snapshot& current, Snapshot next, UpdateRules rules) {
  Changes changes;
  if (auto refusal = planUpdate(current, next, rules, changes)) return refusal;
  next.forEachNode([](SnapshotNode& node) { node.command = makeCommand(node.operation); });
  for (const auto& [old, node] : changes.nodes) {
    old->operation = std::move(node->operation);
    old->command = std::move(node->command);
  }
  for (const auto& [old, graph] : changes.graphs) {
    old->conditions = std::move(graph->conditions);
    old->userObjects = std::move(graph->userObjects);
  }
  return std::nullopt;
}

}  // namespace nogpu::driver
