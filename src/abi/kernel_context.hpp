#pragma once

// What generated code and the device layer share. Code runs for one *group* of adjacent threads at a time: a
// single thread on the exact engine, one per vector lane on the vector engine. Lane masks count from the
// group's first thread.

#include <array>
#include <cstddef>
#include <cstdint>

#include "abi/routines.hpp"
#include "abi/warp_routines.hpp"
#include "support/numbers.hpp"

namespace nogpu::abi {

inline constexpr unsigned kWarpSize = 32;
// After the program's own 16 barriers comes one for each group of four warps.
inline constexpr unsigned kFirstGroupBarrier = 16;
inline constexpr unsigned kBarrierCount = 24;
// Vector code may read this far outside shared or local memory, for lanes that are switched off.
inline constexpr std::uint32_t kBlockMemorySlackBytes = 4096;
// Generic addresses set aside for each block's shared memory.
inline constexpr std::uint32_t kSharedWindowBytes = 512 * 1024;

// Global takes a 64-bit generic address, so it also serves generic, constant and indexed parameter accesses.
// Shared and Local take 32-bit addresses.
enum class Space : std::uint8_t { Global, Shared, Local };

enum class BarrierOp : std::uint8_t { Sync, Arrive, Count, And, Or, ClusterArrive, ClusterWait };
enum class ReduceOp : std::uint8_t { Add, Min, Max, UMin, UMax, And, Or, Xor };
enum class WarpOp : std::uint8_t { Sync, Shuffle, Ballot, Match, Reduce };
enum class TrapCause : std::uint8_t { Trap, Breakpoint, StackOverflow, BadCallTarget };

// How the addresses of an access follow from AccessRecord.
enum class AddressForm : std::uint8_t {
  Uniform,        // base
  Contiguous,     // base + lane * size
  SignedIndex,    // base + (indexes[lane] << scaleLog2)
  UnsignedIndex,  // likewise
  PerLane,        // addresses[lane]
};

struct AccessTag {
  std::uint32_t site : 20;
  std::uint32_t sizeLog2 : 3;
  std::uint32_t scaleLog2 : 3;
  std::uint32_t space : 2;
  std::uint32_t form : 3;
  std::uint32_t writes : 1;
};

// Written before each access that can fault, so that the fault can name the thread and the line.
struct AccessRecord {
  AccessTag tag;
  std::uint32_t lanes;  // where a group is one thread, this stays 1
  std::uint64_t base;
  alignas(64) std::array<std::uint32_t, kWarpSize> indexes;
  std::array<std::uint64_t, kWarpSize> addresses;
};

// Operands and results of Calls::warpOperation, by lane.
struct WarpExchange {
  std::array<std::uint32_t, kWarpSize> members;
  std::array<std::uint64_t, kWarpSize> values;
  std::array<std::uint32_t, kWarpSize> sources;
  std::array<std::uint32_t, kWarpSize> results;
};

struct KernelContext;
struct WatchHooks;
struct TileAxis;

// All parameters are 32 or 64 bits wide. Where a call takes `live`, the group's other lanes have exited.
struct Calls {
  // `op` is a BarrierOp. `truths` has a bit for each lane whose predicate holds.
  std::uint32_t (*barrier)(KernelContext*, std::uint32_t site, std::uint32_t live, std::uint32_t op,
                           std::uint32_t id, std::uint32_t threads, std::uint32_t truths);
  // `op` is a WarpOp and `reduction` a ReduceOp.
  void (*warpOperation)(KernelContext*, std::uint32_t site, std::uint32_t live, std::uint32_t op,
                        std::uint32_t reduction);
  // Lets the warp's other lanes catch up, and gives the lanes of the warp that are then at this site.
  std::uint32_t (*converge)(KernelContext*, std::uint32_t site, std::uint32_t lanes);
  // Returns twice, like fork: 1 for `lanes`, and 0 for the rest of `live`. Each part then runs on its own.
  std::uint32_t (*separate)(KernelContext*, std::uint32_t lanes, std::uint32_t live);
  // From a loop that waits for memory or time. `futile`: it cannot end unless someone else writes.
  void (*poll)(KernelContext*, std::uint32_t site, std::uint32_t live, std::uint32_t iteration,
               std::uint32_t futile);
  void (*sleep)(KernelContext*, std::uint32_t site, std::uint32_t live, std::uint32_t nanoseconds);
  // Returns once the grids that this one was allowed to overlap have ended.
  void (*awaitPrerequisites)(KernelContext*, std::uint32_t site);
  // When `budget` runs out.
  void (*yield)(KernelContext*);
  std::uint64_t (*time)(KernelContext*, std::uint32_t inCycles);
  // Takes KernelContext::routineArguments.
  std::uint64_t (*routine)(KernelContext*, std::uint32_t site, std::uint32_t lane, std::uint32_t routine);
  // The warp's lanes meet, and the routine runs once. `words` holds [word][lane of the group], so for a
  // whole warp it is a WarpWords.
  void (*warpRoutine)(KernelContext*, std::uint32_t site, std::uint32_t live, std::uint32_t routine,
                      std::uint32_t detail, std::uint32_t* words, std::uint32_t inputCount,
                      std::uint32_t outputCount);
  // `access` is a TextureAccess, and `words` are as abi/textures.hpp lays them out.
  void (*texture)(KernelContext*, std::uint32_t site, std::uint32_t lanes, std::uint32_t access,
                  std::uint32_t* words);
  // Performs KernelContext::access lane by lane. `data` holds [element][lane of the group].
  void (*accessLanes)(KernelContext*, std::byte* data, std::uint32_t elementBytes, std::uint32_t groupSize);
  // Between a tile and global memory: a box of elements, or each at its own address where `mask` is null or
  // not 0. `tag` is an AccessTag. `step` is the distance from the site's previous box, or else 0.
  void (*copyTileBox)(KernelContext*, std::uint32_t tag, std::byte* tile, std::uint64_t address,
                      const TileAxis* axes, std::uint32_t axisCount, std::uint64_t step);
  void (*copyTileElements)(KernelContext*, std::uint32_t tag, std::byte* tile, const std::uint64_t* addresses,
                           const std::uint8_t* mask, std::uint32_t count);
  // For addresses outside the unified range. Gives `unmapped` unless the bytes are registered host memory.
  std::byte* (*translateHost)(KernelContext*, std::uint64_t address, std::uint32_t size);
  // These two do not return.
  void (*trap)(KernelContext*, std::uint32_t site, std::uint32_t lanes, std::uint32_t cause);
  void (*exit)(KernelContext*);
};

// One for each running block.
struct KernelContext {
  // These change while the block runs.
  std::uint32_t group;
  std::int32_t budget;
  std::uint32_t separatedLanes;  // lanes of this warp that still run, apart from the caller
  std::uint32_t hasSignalledDependents;
  std::uint32_t hasPrerequisites;
  std::uintptr_t hostStackFloor;
  std::uint64_t instructions;

  const Calls* calls;
  WatchHooks* watch;  // a BlockWatch, or null without --check
  const std::byte* parameters;
  Dim3 blockIndex;
  Dim3 blockSize;
  Dim3 gridSize;
  Dim3 clusterSize;
  std::uint32_t clusterRank;
  std::uint32_t isExplicitCluster;
  std::uint32_t smId;
  std::uint32_t smCount;
  std::uint32_t warpsPerSm;
  std::uint32_t dynamicSharedBytes;
  std::uint32_t stackBytes;  // of local memory, for each thread
  std::uint64_t gridId;
  std::uint64_t gridWorkspace;
  std::uint64_t deviceSegment;
  std::uint64_t managedSegment;
  std::uint64_t sharedWindow;
  std::uint64_t clusterWindow;  // the shared window of the cluster's first block; the others follow it
  std::uint64_t localWindow;
  std::uint64_t paramWindow;

  std::uint64_t unifiedBase;
  std::byte* window;
  std::byte* unmapped;  // the middle of a guard: any 32-bit offset from it faults
  std::byte* shared;
  std::byte* local;
  std::uint32_t sharedBytes;
  std::uint32_t localBytes;

  RoutineArguments routineArguments;
  AccessRecord access;
  WarpExchange exchange;
};

using KernelEntry = void (*)(KernelContext*);

}  // namespace nogpu::abi
