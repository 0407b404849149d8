#pragma once

// The pieces of work that have touched memory, and the actors of each. They are kept for the whole run, since
// any history may name them. Thread-safe.

#include "abi/event_sink.hpp"
#include "check/call_site.hpp"
#include "check/finding.hpp"
#include "check/history.hpp"

namespace nogpu::check {

// A thread's asynchronous copies are actors of their own, one for each way of waiting for them.
enum class Plane : std::uint8_t { Thread, SmallCopies, BulkReads, BulkWrites, FirstSignalled };
inline constexpr unsigned kSignalledPlanes = 4;
inline constexpr unsigned kPlanes = static_cast<unsigned>(Plane::FirstSignalled) + kSignalledPlanes;

struct Operation {
  enum class Kind : std::uint8_t { Kernel, Transfer, Batch, Library, Allocation, Free };

  Kind kind{};
  bool overlaps = false;  // a kernel that may start before the one before it ends
  CallSite call;
  std::string library;
  abi::KernelRun run;
  Actors actors;

  // A kernel's actors go by cluster, then plane, then block, then thread.
  std::uint64_t threadsPerCluster() const { return run.block.count() * run.cluster.count(); }
  std::uint64_t actorsPerCluster() const {
    return threadsPerCluster() * (run.kernel->copiesAsynchronously ? kPlanes : 1);
  }
  struct Position {
    std::uint64_t cluster;
    Plane plane;
    unsigned rank;
    unsigned thread;
  };
  Position locate(Actor actor) const;
};

// Gives it `actors` new ones.
const Operation& addOperation(Operation operation, std::uint64_t actors);
const Operation& operationOf(Actor actor);

// One access, and the work that made it.
struct Party {
  const Operation* operation = nullptr;
  Access access;

  Actor actor() const { return access.stamp.actor(); }
  bool isKernel() const { return operation->kind == Operation::Kind::Kernel; }
  Operation::Position position() const { return operation->locate(actor()); }
};

// "a write by kernel k, block (0,0,0), thread (1,0,0)". A `deed` takes the place of "a write".
Side describe(const Party& party, std::string_view deed = {});
Side describeLaunch(const Operation& kernel);
Side describeCall(const CallSite& call, std::string_view deed);

}  // namespace nogpu::check
