#pragma once

#include <functional>
#include <optional>

#include "abi/routines.hpp"
#include "device/async/cluster_memory.hpp"
#include "device/async/pending_copies.hpp"
#include "device/async/pending_fabric.hpp"

namespace nogpu::device {

struct AsyncCaller {
  ClusterMemory memory;
  unsigned thread;
  unsigned site;
  PendingCopies& pending;
  PendingFabric& fabric;
  // Gives the first block of a cluster that will now never start.
  std::function<std::optional<Dim3>()> cancelCluster;
};

// Routine::Asynchronous. An Error thrown here is the kernel's fault.
void runAsyncOperation(const abi::RoutineArguments& arguments, const AsyncCaller& caller);

}  // namespace nogpu::device
