#pragma once

// Runs a library's work on the device's workers, in stream order. Work must own what it uses, since it
// outlives the call and a graph may replay it. A refusal inside it becomes the context's sticky error, as a
// kernel's fault would.

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <thread>

#include "libs/common/memory.hpp"

namespace nogpu::libs {

Index workerCount();

constexpr Index piecesOf(Index total, Index piece) { return (total + piece - 1) / piece; }

struct Range {
  Index begin;
  Index end;
  Index size() const { return end - begin; }
};

// Cuts [0, total) into equal pieces; the last may be shorter.
struct Split {
  Index total;
  Index length;
  Index count() const { return piecesOf(total, length); }
  Range operator[](Index piece) const { return {piece * length, std::min(total, (piece + 1) * length)}; }
};

// Independent chunks.
void launch(CUstream stream, Index count, std::function<void(const Memory&, Index)> chunk);

// The workers that run one piece of work with several phases. One of them runs the work itself, and the
// others join its loops as they become free. Nobody waits for a worker that has not arrived.
class Team {
 public:
  explicit Team(Index size) : size_(size) {}
  Index size() const { return size_; }

  // Calls body(0) to body(count - 1). They start in that order, so one may await() what an earlier one does.
  template <typename Body>
  void forEach(Index count, const Body& body) {
    runLoop(count, &body, [](const void* target, Index item) { (*static_cast<const Body*>(target))(item); });
  }
  template <typename Body>
  void forRanges(Split split, const Body& body) {
    forEach(split.count(), [&](Index piece) { body(split[piece]); });
  }

  // Throws if another member has failed, since the wait might then never end.
  template <typename Condition>
  void await(const Condition& holds) const {
    for (unsigned round = 0; !holds(); ++round) {
      if (failed_.load(std::memory_order_relaxed)) throw Abandoned{};
      relax(round);
    }
  }

  // What each of the size() chunks of a launch runs.
  void join(const std::function<void(Team&)>& work);

 private:
  struct Abandoned {};
  using Invoke = void (*)(const void*, Index);

  static void relax(unsigned round);
  void runLoop(Index count, const void* body, Invoke invoke);
  bool runOneItem();

  Index size_;
  const void* body_ = nullptr;
  Invoke invoke_ = nullptr;
  Index first_ = 0;
  std::exception_ptr error_;
  std::atomic<bool> failed_ = false;
  std::atomic<Index> arrivals_ = 0;
  std::atomic<Index> finishedRuns_ = 0;
  // Items are numbered on through all loops, so a late member cannot claim one of a loop that has ended.
  std::atomic<Index> offered_ = 0;
  alignas(64) std::atomic<Index> claimed_ = 0;
  std::atomic<Index> done_ = 0;
};

// `effort` is roughly the number of elements touched: small work gets one worker.
void launchTeam(CUstream stream, Index effort, std::function<void(const Memory&, Team&)> work);

// As launchTeam, but waits. A refusal inside is thrown here, and leaves the context healthy.
void runTeam(CUstream stream, Index effort, const std::function<void(const Memory&, Team&)>& work);

bool isCapturing(CUstream stream);

// A scalar argument. One on the host is read at once, and one on the device when the work runs.
class Scalar {
 public:
  explicit Scalar(Number value = {}) : value_(value) {}
  Scalar(bool onDevice, Type type, const void* pointer, const char* name);
  Number operator()(const Memory& memory) const;

 private:
  Number value_;
  const void* device_ = nullptr;
  Type type_ = CUDA_C_64F;
  const char* name_ = "";
};

// What the handles of cuBLAS and cuSPARSE share.
struct Session {
  CUstream stream = nullptr;
  bool scalarsOnDevice = false;

  Scalar scalar(Type type, const void* pointer, const char* name) const {
    return {scalarsOnDevice, type, pointer, name};
  }
  // Runs work that leaves a scalar at the address it is given, and waits if that is on the host.
  void reduce(Index effort, void* result, Index bytes,
              const std::function<void(const Memory&, Team&, void*)>& work) const;
};

}  // namespace nogpu::libs
