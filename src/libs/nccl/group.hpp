#pragma once

// Every call joins the thread's group. Outside ncclGroupStart it is a group of its own.

#include "libs/nccl/communicator.hpp"

namespace nogpu::libs::nccl {

class Group {
 public:
  void add(ncclComm& comm, CUstream stream, const Call& call);
  // `wait` runs at the group's end, and may refuse.
  void addWait(std::function<void()> wait) { waits_.push_back(std::move(wait)); }
  void run();

 private:
  struct Batch {
    ncclComm* comm;
    std::vector<CUstream> streams;
    std::vector<Call> calls;
  };

  static void checkBatch(const Batch& batch);
  static void launch(Batch& batch);

  std::vector<Batch> batches_;
  std::vector<std::function<void()>> waits_;
};

// If `body` refuses, so does the end of the group, and none of its operations runs.
void inGroup(const std::function<void(Group&)>& body);

}  // namespace nogpu::libs::nccl
