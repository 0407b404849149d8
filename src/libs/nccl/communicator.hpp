#pragma once

#include <nccl.h>

#include "libs/common/objects.hpp"
#include "libs/nccl/rank.hpp"

// The object behind an ncclComm_t.
struct ncclComm {  // NOLINT(readability-identifier-naming): nccl.h names it
  std::shared_ptr<nogpu::libs::nccl::Rank> rank;
  CUcontext context = nullptr;
  int device = 0;
  bool blocks = true;
  bool isFinalized = false;
  std::uint64_t splits = 0;

  // Operations run in the order of their calls, whatever their streams.
  CUevent lastOperation = nullptr;
  CUevent lastCaptured = nullptr;
  std::uint64_t lastCapture = 0;
  CUevent join = nullptr;

  std::map<int, nogpu::libs::nccl::Factor> factors;  // by ncclRedOp_t
  int lastFactor = ncclNumOps;
  std::set<void*> registrations;
};

namespace nogpu::libs::nccl {

// Refuses a communicator that is not live, or has not connected.
ncclComm& connected(ncclComm* comm);
// Also refuses one that has failed or was finalized.
ncclComm& usable(ncclComm* comm);

// Makes a communicator's context current while it lives.
class ContextScope {
 public:
  explicit ContextScope(const ncclComm& comm) { check(cuCtxPushCurrent(comm.context)); }
  ~ContextScope() {
    CUcontext popped = nullptr;
    cuCtxPopCurrent(&popped);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
};

}  // namespace nogpu::libs::nccl
