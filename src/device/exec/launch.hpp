#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "abi/event_sink.hpp"
#include "abi/scheduling_policy.hpp"
#include "device/device_view.hpp"
#include "device/routines/routines.hpp"
#include "machine/profiles.hpp"
#include "ptx/program.hpp"
#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {

class BlockMemoryPool;
class DeviceRuntime;
class KernelCode;
class LaunchingGraph;
class Grid;

// What the kernels of one context share. It must outlive their launches.
class ExecutionContext {
 public:
  ExecutionContext(const machine::GpuProfile& gpu, DeviceView& memory);
  ~ExecutionContext();
  ExecutionContext(const ExecutionContext&) = delete;
  ExecutionContext& operator=(const ExecutionContext&) = delete;

  // Ends this context's running grids, and those started later, with `cause`. A kernel fault does the same.
  // False if there already was a cause, which then stays.
  bool abort(const Error& cause);
  std::optional<Error> abortCause() const;

  const machine::GpuProfile& gpu() const { return gpu_; }
  DeviceView& memory() const { return memory_; }
  Routines& routines() { return routines_; }
  BlockMemoryPool& blockMemory() const;
  const abi::SmPlaces& allSms() const;
  bool aborted() const;

 private:
  struct State;
  const machine::GpuProfile& gpu_;
  DeviceView& memory_;
  Routines routines_;
  std::unique_ptr<State> state_;
};

// The machine code of one kernel, compiled as its launches need it. Contexts may share it.
std::shared_ptr<KernelCode> makeKernelCode(std::shared_ptr<const ptx::Program> program,
                                           const ptx::KernelInfo& kernel);

// A launch that is within the GPU's limits.
struct Launch {
  std::shared_ptr<KernelCode> code;
  ExecutionContext* context = nullptr;
  Dim3 grid;
  Dim3 block;
  std::optional<Dim3> cluster;  // in blocks; it divides `grid`
  std::uint32_t dynamicSharedBytes = 0;
  std::uint32_t stackLimitBytes = 1024;
  std::vector<std::byte> parameters;
  ptx::SegmentAddresses segments;
  bool cooperative = false;
  int priority = 0;                               // lower runs first, as with streams
  std::shared_ptr<abi::SchedulingPolicy> policy;  // null for the whole GPU
  // How many of these blocks one SM holds. It can be slow, so it is asked only when all started blocks wait.
  std::function<int()> blocksPerSm;
  LaunchingGraph* graph = nullptr;  // that it is a node of, if that launches graphs or a kernel may launch it
  // For dynamic parallelism. It takes this launch, and is called at the first runtime call of each run.
  std::function<std::unique_ptr<DeviceRuntime>(const Launch&)> makeDeviceRuntime;
};

// Chooses the engine and compiles, on the calling thread. Throws Error if the kernel cannot run.
std::shared_ptr<Grid> prepareGrid(Launch launch);

// How a grid overlaps its neighbours in a stream. Both run on a worker, must not block, and may be empty.
struct Overlap {
  // Called at most once, before `done`, when every block has signalled its dependents or ended. It is not
  // called for a kernel that never signals.
  std::function<void()> signalled;
  // Whether the grids before it have ended, for griddepcontrol.wait.
  std::function<bool()> prerequisitesEnded;
  abi::Order* order = nullptr;  // under --check
};

// Runs the grid once on the workers. `done` runs on a worker and must not block; a fault is already logged.
void startGrid(std::shared_ptr<Grid> grid, std::function<void(std::optional<Error> fault)> done,
               Overlap overlap = {});

// Runs chunk(0) to chunk(count - 1) on the workers, then `done`. Neither may block or throw. `count` is not
// 0.
void startChunks(std::size_t count, int priority, std::function<void(std::size_t)> chunk,
                 std::function<void()> done, std::shared_ptr<abi::SchedulingPolicy> policy = nullptr);

// Lives while a host thread blocks on device work. The stall report uses it to
// tell a deadlock from a kernel that waits for the host.
class HostWaitScope {
 public:
  HostWaitScope();
  ~HostWaitScope();
  HostWaitScope(const HostWaitScope&) = delete;
  HostWaitScope& operator=(const HostWaitScope&) = delete;
};

// Writes the --stats lines, if they were asked for. Call it once, at exit.
void printKernelStats();

}  // namespace nogpu::device
