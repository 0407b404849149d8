#pragma once

// What the device layer tells the checkers about memory and queued work. Any thread may call these.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/numbers.hpp"

namespace nogpu::abi {

class BlockWatch;
struct KernelContext;

// Rows of bytes, where nogpu itself reaches them.
struct Box {
  const std::byte* first = nullptr;
  std::uint64_t width = 0;
  std::uint64_t height = 1;
  std::uint64_t depth = 1;
  std::uint64_t rowPitch = 0;
  std::uint64_t slicePitch = 0;
};

struct BoxCopy {
  Box to;
  Box from;  // empty for a fill
};

struct NamedRange {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::string name;
};

struct KernelFacts {
  std::string name;
  std::vector<std::string> sites;
  std::vector<NamedRange> sharedVariables;
  std::uint32_t reservedSharedBytes = 0;  // if the kernel uses them
  std::uint32_t dynamicSharedAddress = 0;
  std::uint32_t parameterBytes = 0;
  bool copiesAsynchronously = false;
  bool isTile = false;  // its shared and local memory are nogpu's own
};

struct KernelRun {
  std::shared_ptr<const KernelFacts> kernel;
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  const std::byte* window = nullptr;  // of its device
};

class KernelWatch {
 public:
  virtual ~KernelWatch() = default;
  // The blocks of a cluster pass the same `cluster`, which is null at first.
  virtual std::unique_ptr<BlockWatch> watchBlock(KernelContext& context, std::shared_ptr<void>& cluster) = 0;
  virtual void deadlock(std::string_view who) = 0;
};

class LibraryWatch {
 public:
  virtual ~LibraryWatch() = default;
  // Around each chunk, on its worker.
  virtual void enter() = 0;
  virtual void leave() = 0;
  virtual void finish() = 0;
};

class Order;
using OrderPtr = std::shared_ptr<Order>;

// The place of one piece of work among all the others, whichever happens to run first.
class Order {
 public:
  enum class Edge : std::uint8_t { End, Signal, Prerequisite };
  virtual ~Order() = default;

  // Before begin().
  virtual void follow(const OrderPtr& earlier, Edge edge) = 0;
  // The calling host thread, or kernel thread, queues it.
  virtual void submit() = 0;
  virtual void begin() = 0;
  // A step of this work, which follows what it has done so far.
  virtual OrderPtr makePart() = 0;
  // What follows this work also follows `other`, which has ended.
  virtual void absorb(const Order& other) = 0;
  virtual void showToHost() = 0;
  virtual void followHost() = 0;
  virtual bool hostHasSeen() const = 0;

  // What it does. The copies of one call have no order among themselves.
  virtual void copy(std::span<const BoxCopy> copies) = 0;
  virtual void writeFlag(const std::byte* word, unsigned size) = 0;  // before the write
  virtual void readFlag(const std::byte* word) = 0;
  virtual std::shared_ptr<KernelWatch> runKernel(const KernelRun& run) = 0;
  virtual std::shared_ptr<LibraryWatch> runLibrary(std::string_view name) = 0;
};

// The same for all mappings of the same bytes.
struct PlaceInFile {
  std::uint64_t inode = 0;
  std::uint64_t offset = 0;
  auto operator<=>(const PlaceInFile&) const = default;
};

struct MemoryFacts {
  enum class Kind : std::uint8_t { Device, HostVisible, Mapped, Internal };
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  Kind kind = Kind::Device;
  bool mustBeFreed = false;
  bool beginsInStream = false;
  PlaceInFile pages;  // only for memory from cuMemMap
};

class MemoryWatch {
 public:
  virtual ~MemoryWatch() = default;
  virtual void beginIn(Order& order) = 0;
  // The program has asked for a free, which endIn() will carry out.
  virtual void expectEnd() = 0;
  virtual void endIn(Order& order) = 0;
  virtual void end() = 0;
  // Its context ends, and takes it along.
  virtual void abandon() = 0;
  // Something may write it that the checkers cannot see.
  virtual void assumeWritten() = 0;
  // Only these parts may be touched.
  virtual void holdVariables(std::vector<NamedRange> variables) = 0;
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual OrderPtr makeOrder() = 0;
  // That of the kernel whose thread is calling the device runtime.
  virtual OrderPtr callingKernel() = 0;
  // The block for which the calling worker runs a routine, or null.
  virtual BlockWatch* callingBlock() = 0;
  virtual std::shared_ptr<MemoryWatch> watchMemory(const MemoryFacts& memory) = 0;
  // An API call is refused because of this address.
  virtual void badAddress(std::uint64_t address, std::string_view why) = 0;
  // A library reaches these bytes, in a chunk or else outside any stream.
  virtual void libraryReaches(const Box& bytes) = 0;
  // A fault has ended a context, so the program could not clean up.
  virtual void contextFailed() = 0;
};

// Null without --check. It is set before any work or memory exists.
inline EventSink* eventSink = nullptr;

}  // namespace nogpu::abi
