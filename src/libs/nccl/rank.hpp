#pragma once

#include <atomic>

#include "driver/background_work.hpp"
#include "libs/nccl/operations.hpp"
#include "libs/nccl/status.hpp"

namespace nogpu::libs::nccl {

// One member of a communicator, with the thread that connects it and then runs its operations in turn.
// Queued work and graphs keep it alive. Thread-safe.
class Rank : public std::enable_shared_from_this<Rank> {
 public:
  using Connect = std::function<std::unique_ptr<Mesh>(const Watch&)>;

  // `connect` may give null, for a rank that only helps others to connect.
  static std::shared_ptr<Rank> start(Connect connect);

  // An ncclResult_t: in progress until it has connected, and then success or its first error.
  int status() const { return status_; }
  int awaitConnection() const;
  // Only once it has connected.
  const Mesh& mesh() const { return *mesh_; }
  bool hasMesh() const;

  // Queues one group's calls.
  void launch(CUstream stream, std::vector<Call> calls);

  // Ends the connections and the thread. If `aborts`, work that is still queued ends at once and with no
  // error; otherwise such work is a fault.
  void close(bool aborts);

 private:
  struct Work;
  enum class State : std::uint8_t { Open, Aborted, Destroyed };

  void serve(Connect connect);
  void post(const std::shared_ptr<const Work>& work, NogpuRun* run);
  CUresult execute(const Work& work, NogpuRun* run);
  CUresult resultAfterClosing() const;

  std::atomic<int> status_ = kInProgress;
  std::atomic<State> state_ = State::Open;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::unique_ptr<Mesh> mesh_;
  std::deque<std::pair<std::shared_ptr<const Work>, NogpuRun*>> runs_;
  bool serving_ = true;
};

}  // namespace nogpu::libs::nccl
