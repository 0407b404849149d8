#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <span>

#include "abi/block_watch.hpp"
#include "device/exec/access_faults.hpp"
#include "device/exec/cluster.hpp"
#include "device/exec/grid_task.hpp"
#include "device/exec/sanitized_fibers.hpp"

namespace nogpu::device {

struct BlockPlace {
  Grid& grid;
  Worker& worker;
  const Executable& executable;
  Cluster* cluster = nullptr;  // null for a block on its own
  unsigned rank = 0;
};

// A resident block, and then the next one that it claims. Generated code runs on fibers, whose stacks are
// small: anything that allocates, formats or throws is handed to the worker's own stack.
class BlockTask : public GridTask {
 public:
  BlockTask(const BlockPlace& place, const abi::Calls& calls);
  ~BlockTask() override;
  // Each worker keeps the memory of its last task: so large and aligned a block is slow to get from malloc.
  static void* operator new(std::size_t bytes, std::align_val_t alignment);
  static void operator delete(void* memory, std::size_t bytes, std::align_val_t alignment);

  BlockTask(const BlockTask&) = delete;
  BlockTask& operator=(const BlockTask&) = delete;

  void assign(ClusterRange clusters) final;
  Step runAssigned() final;

 protected:
  using FiberState = boost::context::detail::fcontext_t;

  struct Context : abi::KernelContext {
    BlockTask* task;
  };

  // Until the claimed blocks are done or must give way. Throws Error for a fault.
  virtual Step runBlocks() = 0;
  // What a new fiber runs.
  virtual void fiberMain() = 0;

  // The calls that need nothing from a derived class.
  static abi::Calls commonCalls();
  template <typename Derived>
  static Derived& from(abi::KernelContext* context) {
    return static_cast<Derived&>(*static_cast<Context*>(context)->task);
  }

  // Points the context at the next claimed block. False if there is none.
  bool advanceBlock();

  sanitizer::Stack stackBelow(const std::byte* top) const {
    return {top - stacks_.stackBytes(), stacks_.stackBytes()};
  }
  FiberState makeFiber(std::byte* stackTop);
  // Runs the fiber until it calls suspend(), and gives the state to resume it from.
  FiberState resume(FiberState fiber, std::byte* stackTop);
  void suspend();
  // From a fiber: runs `work` on the worker's stack. If it throws, the fiber is never resumed.
  template <typename Work>
  void onWorkerStack(const Work& work) {
    errand_ = {[](const void* erased) { (*static_cast<const Work*>(erased))(); }, &work};
    suspend();
  }

  // nvcc moves some of a right program's fragment loads into the branch that uses them.
  static bool needsWholeWarp(std::uint32_t routine) {
    return static_cast<abi::WarpRoutine>(routine) != abi::WarpRoutine::LoadFragment;
  }
  void runWarpRoutine(unsigned site, std::uint32_t lanes, std::uint32_t routine, std::uint32_t detail,
                      abi::WarpWords& words);
  void refillBudget();
  // "block (0,0,0), thread (1,0,0), at a.cu:3"
  std::string describeThread(unsigned thread, unsigned site) const;
  [[noreturn]] void faultAt(unsigned lane, unsigned site, CUresult code, std::string_view what,
                            std::uint64_t address = 0) const;

  Context& context() { return context_; }
  const codegen::KernelTraits& traits() const { return executable().object.traits; }
  Cluster& cluster() { return cluster_; }
  // Null without --check.
  abi::BlockWatch* watch() const { return watch_.get(); }
  void callEntry() { entry_(&context_); }
  StackPool::Shelf& stacks() { return stacks_; }

 private:
  struct Errand {
    void (*call)(const void*) = nullptr;
    const void* work = nullptr;
  };

  std::uint64_t runRoutine(unsigned site, unsigned lane, abi::Routine routine);
  void runTexture(unsigned site, std::uint32_t lanes, std::uint32_t access, std::uint32_t* words);
  void trap(unsigned site, std::uint32_t lanes, abi::TrapCause cause);
  void escapeAccessFault();
  void landLeftoverCopies();

  Context context_{};
  std::optional<Cluster> ownCluster_;
  Cluster& cluster_;
  ClusterRange clusters_;
  bool blocksAreAdjacent_ = false;
  std::span<const std::uint32_t> sms_;
  std::size_t sm_ = 0;  // in that list
  std::uint64_t blocksStarted_ = 0;
  std::uint64_t blocksSignalled_ = 0;
  abi::KernelEntry entry_;
  StackPool::Shelf& stacks_;
  std::optional<BlockMemoryPool::Lease> memory_;  // parameters, and then local memory
  std::unique_ptr<abi::BlockWatch> watch_;
  FaultCatcher catcher_;
  FiberState workerState_ = nullptr;
  sanitizer::Stack workerStack_;
  Errand errand_;
  bool accessFaulted_ = false;
};

}  // namespace nogpu::device
