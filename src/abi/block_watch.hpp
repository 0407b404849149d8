#pragma once

// What a running block tells the checkers. Code that is compiled for them runs on the exact engine, so the
// caller is always the thread KernelContext::group.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "abi/event_sink.hpp"
#include "abi/kernel_context.hpp"

namespace nogpu::abi {

// Two accesses do not race if each is strong at a scope that holds the other's thread.
enum class Strength : std::uint8_t { Weak, Block, Cluster, Gpu, System, Volatile, SmallCopy };

enum class SiteRole : std::uint8_t { Data, MbarrierInit, MbarrierChange, MbarrierTest, MbarrierInvalidate };

// What an instruction's spelling says about ordering. A fence's strength is its scope.
struct SiteFacts {
  Strength strength : 3;
  SiteRole role : 3;
  std::uint8_t acquires : 1;
  std::uint8_t releases : 1;
  std::uint8_t aligned : 1;  // a barrier that all threads must reach at the same instruction
  std::uint8_t alias : 1;    // an access through a multicast address, or the fence that orders such
  // The rest is set for accesses only.
  Space space : 2;
  std::uint8_t reads : 1;
  std::uint8_t writes : 1;
  std::uint8_t observes : 1;  // the thread waits on the value, or uses an atomic's result
  std::uint8_t counts : 1;    // an atomic that takes a ticket
};

struct WatchedAccess {
  std::uint32_t site;
  std::uint8_t elementBytes;
  std::uint8_t elements : 7;
  std::uint8_t stores : 1;  // it writes WatchHooks::stored
  SiteFacts facts;

  unsigned size() const { return unsigned{elementBytes} * elements; }
};

// The comments give the two operands.
enum class WatchedEvent : std::uint8_t {
  AfterAtomic,  // address
  Fence,        //
  Barrier,      // id, threads
  Epilogue,     // (a side effect that no barrier can follow)
  ClusterArrive,
  ClusterWait,
  WarpArrive,    // members
  WarpLeave,     // members
  OutsideMask,   // members
  Await,         // (griddepcontrol.wait)
  Routine,       // (the facts are those of the routine that follows)
  Frame,         // local address, bytes: ends the thread's variables from there on, and starts one
  UseUnwritten,  // what `access` gave, and whether the value is only copied
};

// The part that generated code reads.
struct WatchHooks {
  struct Range {
    std::uint64_t address = 0;
    std::uint64_t starts = 0;  // how many addresses, from there on, an access may start at
  };
  static constexpr std::size_t kRanges = 256;
  static constexpr unsigned kElementBits = 8;

  // A strong load reports after it has read, and everything else before. A load gives 0, or else a token
  // whose low kElementBits mark the elements that nothing has written.
  std::uint32_t (*access)(WatchHooks*, std::uint64_t watchedAccess, std::uint64_t address);
  void (*event)(WatchHooks*, std::uint32_t watchedEvent, std::uint64_t watchedAccess, std::uint64_t first,
                std::uint64_t second);
  alignas(32) std::array<std::byte, 64> stored;  // the value of the store being reported
  // Where only bounds are checked, an access inside the range of its site, modulo kRanges, is not reported.
  std::array<Range, kRanges> ranges;
};

// One side of an asynchronous copy, where nogpu itself reaches it.
using CopyRuns = std::span<const std::span<const std::byte>>;

struct WatchedCopy {
  CopyRuns from;
  CopyRuns to;
  bool isAtomic = false;
  bool isBulk = false;
  const std::uint64_t* mbarrier = nullptr;  // or else it joins the thread's open group
};

class BlockWatch : public WatchHooks {
 public:
  virtual ~BlockWatch() = default;

  // `cluster` counts in the grid.
  virtual void beginBlock(std::uint64_t cluster) = 0;
  virtual void endBlock() = 0;

  // Only at a barrier that counts its threads. Any other `isWhole`.
  virtual void warpArrived(unsigned barrier, unsigned warp) = 0;
  virtual void barrierCompleted(unsigned barrier, std::uint32_t waitingWarps, bool isWhole) = 0;
  // Before and after a matrix instruction.
  virtual void joinWarp() = 0;
  // Bytes that the warp, or a Tile kernel, touches as one.
  virtual void touch(unsigned site, Space space, bool writes, std::uint64_t address, std::uint64_t size) = 0;

  // It may change the arguments.
  virtual void beginRoutine(unsigned site, Routine routine, RoutineArguments& arguments) = 0;
  virtual void issueCopy(const WatchedCopy& copy) = 0;
  // One member's part of a multimem operation. A write reports before it happens, and a read after.
  virtual void touchMember(PlaceInFile place, std::uint64_t size, bool writes) = 0;
  virtual void endRoutine(Routine routine, std::uint64_t result) = 0;

  // The kernel is about to end with this CUDA error. `address` is the global one at fault, or 0.
  virtual void fault(unsigned site, int code, std::string_view what, std::uint64_t address) = 0;
};

}  // namespace nogpu::abi
