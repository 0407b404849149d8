#pragma once

#include <mutex>
#include <unordered_map>

#include "device/graph/launching_graph.hpp"
#include "driver/graph/memory.hpp"
#include "driver/graph/snapshot.hpp"

namespace nogpu::driver {

// An instantiated graph. A launch holds a plan that never changes, so updates cannot touch queued launches.
// Thread-safe; what takes a graph or a node also needs graphMutex().
class Executable {
 public:
  // Throws InstantiateRefusal, among other errors.
  static std::shared_ptr<Executable> create(Graph& graph, std::uint64_t flags);
  Executable(const Graph& graph, std::uint64_t instantiateFlags);

  void upload(const Queue& queue);
  void launch(const Queue& queue);

  std::optional<UpdateRefusal> update(const Graph& graph);
  void setParameters(const Node& source, const CUgraphNodeParams& parameters);
  bool isEnabled(const Node& source);
  void setEnabled(const Node& source, bool enabled);

  // Null unless it has kernels that launch graphs, or kernels may launch it.
  std::shared_ptr<device::LaunchingGraph> launching() const { return launching_; }

  CUgraphExec_st* const handle = newHandle<CUgraphExec>();
  const unsigned id = newGraphId();
  const std::uint64_t flags;

 private:
  UpdateRules rules(bool singleNode) const;
  SnapshotNode& find(const Node& source);
  SnapshotNode& findSwitchable(const Node& source);
  // Brings all that follows from the nodes up to date.
  void prepare();
  device::CommandPtr newCommand(const Operation& operation) const;
  std::optional<UpdateRefusal> checkGraphLaunches(const Operation& next, CUgraphNode node) const;
  std::optional<UpdateRefusal> updateFrom(const Graph& source, Snapshot& current);
  device::CommandPtr wholePlan();
  device::LaunchingGraph::Upload newUpload();
  device::CommandPtr planOf(Snapshot& graph);
  device::CommandPtr commandOf(SnapshotNode& node);

  std::mutex mutex_;
  Snapshot graph_;
  std::unordered_map<CUgraphNode, SnapshotNode*> nodes_;
  device::TaskPtr lastLaunch_;
  std::shared_ptr<device::LaunchingGraph> launching_;

  bool prepared_ = false;
  std::uint64_t heapGeneration_ = 0;
  bool resolvesAddresses_ = false;
  bool hasEvents_ = false;  // then each launch needs a plan of its own
  std::vector<Owner> owners_;
  std::vector<GraphMemory::Use> memoryUses_;
  device::CommandPtr plan_;
};

}  // namespace nogpu::driver
