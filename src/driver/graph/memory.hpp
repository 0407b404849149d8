#pragma once

#include <memory>
#include <set>
#include <span>

#include "device/memory/pool_allocator.hpp"
#include "driver/locations.hpp"
#include "driver/stream.hpp"

namespace nogpu::driver {

// The addresses of an allocation node. They stay the same for as long as a graph holds them or they are live.
// It counts against the device from a launch until it is trimmed, or another graph takes its place.
class GraphMemory : public std::enable_shared_from_this<GraphMemory> {
 public:
  // What a launch does to it.
  struct Use {
    std::shared_ptr<GraphMemory> memory;
    bool frees = false;
  };

  static std::shared_ptr<GraphMemory> create(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& request, unsigned graphId);
  // Throws Error 1 unless an allocation node gave this address.
  static std::shared_ptr<GraphMemory> at(CUdeviceptr address);
  ~GraphMemory();
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;

  CUdeviceptr address() const { return allocation_->address; }
  const Placement& placement() const { return placement_; }
  // What its allocation node and its free nodes run.
  device::CommandPtr makeBeginning();
  device::CommandPtr makeEnding();

  // Notes a free node. Throws Error 1 if that graph may not have one.
  void declareFree(unsigned graphId);
  // Takes the addresses for a new allocation node of its graph, if that has freed them and they suit it.
  bool reuseFor(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& request, unsigned graphId);

  // Counts the memory against its device. Throws Error 2.
  static void back(std::span<const Use> uses, const Queue& queue);
  // Checks that a launch may do these in this order, then backs the memory and notes what is live after it.
  static void beginLaunch(std::span<const Use> uses, bool autoFree, const Queue& queue);
  static void noteUse(std::span<const Use> uses, const device::TaskPtr& task);
  // Frees live memory from outside a graph. With no queue it is freed at once.
  static void free(CUdeviceptr address, const Queue* queue);

  static void trim(CUdevice device);
  static std::uint64_t attribute(CUdevice device, CUgraphMem_attribute attribute);
  static void resetHigh(CUdevice device, CUgraphMem_attribute attribute);

 private:
  GraphMemory(const CUDA_MEM_ALLOC_NODE_PARAMS_v2& request, unsigned graphId);
  void setBacked(bool backed);
  // Whether no work needs it, apart from any that comes earlier in `stream`.
  bool isSpare(std::optional<std::uint64_t> stream) const;
  static std::vector<std::shared_ptr<GraphMemory>> all();

  const Placement placement_;
  const device::AccessList access_;
  const unsigned graphId_;
  const std::shared_ptr<device::Region> region_;
  std::shared_ptr<device::Allocation> allocation_;
  std::set<unsigned> freeingGraphs_;
  std::unique_ptr<device::Charge> charge_;
  std::shared_ptr<GraphMemory> selfWhileLive_;
  device::TaskPtr lastUse_;
  std::uint64_t lastStream_ = 0;
  int launchesBeginning_ = 0;
};

}  // namespace nogpu::driver
