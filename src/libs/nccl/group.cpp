#include "libs/nccl/group.hpp"

#include <algorithm>
#include <utility>

namespace nogpu::libs::nccl {
namespace {

struct OpenGroup {
  Group group;
  int depth = 0;
  int firstError = ncclSuccess;
};

OpenGroup& openGroup() {
  thread_local OpenGroup open;
  return open;
}

// 0 if the stream is not capturing.
std::uint64_t captureOf(CUstream stream) {
  CUstreamCaptureStatus status{};
  cuuint64_t id = 0;
  check(cuStreamGetCaptureInfo(stream, &status, &id, nullptr, nullptr, nullptr, nullptr));
  return status == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : id + 1;
}

CUresult order(const ncclComm& comm, CUstream earlier, CUstream later) {
  const CUresult recorded = cuEventRecord(comm.join, earlier);
  return recorded == CUDA_SUCCESS ? cuStreamWaitEvent(later, comm.join, 0) : recorded;
}

}  // namespace

void Group::add(ncclComm& comm, CUstream stream, const Call& call) {
  auto batch = std::ranges::find(batches_, &comm, &Batch::comm);
  if (batch == batches_.end()) batch = batches_.insert(batch, {&comm});
  if (std::ranges::count(batch->streams, stream) == 0) batch->streams.push_back(stream);
  batch->calls.push_back(call);
}

void Group::checkBatch(const Batch& batch) {
  const ncclComm& comm = usable(batch.comm);
  const ContextScope scope(comm);
  for (CUstream stream : batch.streams) {
    CUcontext context = nullptr;
    CUdevice device = 0;
    check(cuStreamGetCtx(stream, &context));
    check(cuCtxGetDevice_v2(&device, context));
    if (device != comm.device) {
      refuse(kCudaError, "the stream is on device {}, and the communicator on device {}", device,
             comm.device);
    }
    if (captureOf(stream) != captureOf(batch.streams.front())) {
      refuse(kInvalidUsage, "a communicator's streams in one group must all be in one capture, or in none");
    }
  }
  const auto withItself = [&](Kind kind) {
    return std::ranges::count_if(batch.calls, [&](const Call& call) {
      return call.kind == kind && call.root == comm.rank->mesh().rank();
    });
  };
  if (withItself(Kind::Send) != withItself(Kind::Recv)) {
    refuse(kInvalidUsage, "a rank's send to itself needs its receive in the same group");
  }
}

// The calls are one operation, for which all their streams wait.
void Group::launch(Batch& batch) {
  ncclComm& comm = *batch.comm;
  const ContextScope scope(comm);
  CUstream first = batch.streams.front();
  const auto others = std::span(batch.streams).subspan(1);
  for (CUstream other : others) check(order(comm, other, first));
  const std::uint64_t capture = captureOf(first);
  if (capture != 0 && capture == comm.lastCapture) {
    check(cuStreamWaitEvent(first, comm.lastCaptured, 0));
  } else {
    check(cuStreamWaitEvent(first, comm.lastOperation, capture == 0 ? 0 : CU_EVENT_WAIT_EXTERNAL));
  }
  comm.rank->launch(first, std::move(batch.calls));
  // The operation may have faulted already, which is for its stream to report.
  const auto checkAfter = [](CUresult result) {
    check(result == CUDA_ERROR_ILLEGAL_ADDRESS ? CUDA_SUCCESS : result);
  };
  checkAfter(cuEventRecordWithFlags(comm.lastOperation, first, capture == 0 ? 0 : CU_EVENT_RECORD_EXTERNAL));
  if (capture != 0) {
    check(cuEventRecord(comm.lastCaptured, first));
    comm.lastCapture = capture;
  }
  for (CUstream other : others) checkAfter(order(comm, first, other));
}

void Group::run() {
  std::exception_ptr firstError;
  for (const auto& wait : waits_) {
    try {
      wait();
    } catch (const Refusal&) {
      if (!firstError) firstError = std::current_exception();
    }
  }
  if (firstError) std::rethrow_exception(firstError);
  for (const Batch& batch : batches_) checkBatch(batch);
  for (Batch& batch : batches_) launch(batch);
}

void inGroup(const std::function<void(Group&)>& body) {
  OpenGroup& open = openGroup();
  if (open.depth == 0) {
    Group alone;
    body(alone);
    return alone.run();
  }
  try {
    body(open.group);
  } catch (const Refusal& refusal) {
    if (open.firstError == ncclSuccess) open.firstError = refusal.status;
    throw;
  }
}

}  // namespace nogpu::libs::nccl

namespace nogpu::libs::api {

void groupStart() { ++nccl::openGroup().depth; }

void groupEnd() {
  nccl::OpenGroup& open = nccl::openGroup();
  if (open.depth == 0) refuse(ncclInvalidUsage, "this thread has not started a group");
  if (--open.depth > 0) return;
  nccl::OpenGroup ended = std::exchange(open, {});
  if (ended.firstError != ncclSuccess) refuse(ended.firstError, "a call of the group failed, so none runs");
  ended.group.run();
}

}  // namespace nogpu::libs::api
