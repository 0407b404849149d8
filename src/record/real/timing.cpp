#include "record/real/timing.hpp"

#include <unistd.h>

#include <list>
#include <map>
#include <mutex>

#include "record/real/real_call.hpp"

namespace nogpu::record {
namespace {

constexpr std::size_t kWorkBetweenCollections = 1024;
constexpr double kNanosecondsPerMillisecond = 1e6;

// Null if it cannot be recorded.
CUevent recordEvent(CUstream stream) {
  CUevent event = nullptr;
  if (NOGPU_REAL(cuEventCreate, &event, CU_EVENT_DEFAULT) != CUDA_SUCCESS) return nullptr;
  if (NOGPU_REAL(cuEventRecord, event, stream) == CUDA_SUCCESS) return event;
  NOGPU_REAL(cuEventDestroy_v2, event);
  return nullptr;
}

// A context's first event ties the GPU's clock to the host's.
struct Origin {
  CUevent event = nullptr;
  std::int64_t time = 0;
};

}  // namespace

struct Work {
  Work() = default;
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() {
    for (CUevent event : {before, after}) {
      if (event != nullptr) NOGPU_REAL(cuEventDestroy_v2, event);
    }
  }

  void noteWith(std::int64_t start, std::int64_t end) const {
    note({.kind = kind, .name = name, .start = start, .end = end, .device = device, .track = streamId});
  }

  // False while it runs.
  bool noteIfFinished() const {
    float offset = 0;
    float length = 0;
    CUresult result = NOGPU_REAL(cuEventElapsedTime_v2, &length, before, after);
    if (result == CUDA_SUCCESS) result = NOGPU_REAL(cuEventElapsedTime_v2, &offset, origin.event, before);
    if (result == CUDA_ERROR_NOT_READY) return false;
    const auto start = origin.time + static_cast<std::int64_t>(offset * kNanosecondsPerMillisecond);
    if (result == CUDA_SUCCESS) {
      noteWith(start, start + static_cast<std::int64_t>(length * kNanosecondsPerMillisecond));
    } else {
      noteWith(0, 0);
    }
    return true;
  }

  EventKind kind{};
  std::string name;
  CUdevice device = currentDevice();
  CUstream stream = nullptr;
  unsigned long long streamId = 0;
  Origin origin;
  CUevent before = nullptr;
  CUevent after = nullptr;
};

namespace {

struct Timeline {
  const pid_t process = getpid();
  std::mutex mutex;
  std::map<CUcontext, Origin> origins;
  std::list<TimedWork> running;
};

Timeline& timeline() {
  static auto* const instance = new Timeline;
  return *instance;
}

// The driver may have shut down by now, so it is not asked.
[[gnu::destructor]] void noteUnfinishedWork() {
  if (timeline().process != getpid()) return;
  const std::scoped_lock lock(timeline().mutex);
  for (const TimedWork& work : timeline().running) work->noteWith(0, 0);
}

}  // namespace

CUdevice currentDevice() {
  CUdevice device = 0;
  NOGPU_REAL(cuCtxGetDevice, &device);
  return device;
}

TimedWork beginWork(EventKind kind, std::string name, CUstream stream) {
  auto work = std::make_shared<Work>();
  work->kind = kind;
  work->name = std::move(name);
  work->stream = stream;
  NOGPU_REAL(cuStreamGetId, stream, &work->streamId);
  CUcontext context = nullptr;
  NOGPU_REAL(cuCtxGetCurrent, &context);
  const std::scoped_lock lock(timeline().mutex);
  Origin& origin = timeline().origins[context];
  if (origin.event == nullptr) origin = {recordEvent(stream), now()};
  work->origin = origin;
  work->before = recordEvent(stream);
  return work;
}

void endWork(const TimedWork& work) {
  work->after = recordEvent(work->stream);
  std::unique_lock lock(timeline().mutex);
  timeline().running.push_back(work);
  if (timeline().running.size() % kWorkBetweenCollections != 0) return;
  lock.unlock();
  collectWork();
}

void collectWork() {
  // Asking about an event would spoil a capture that another stream has begun.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  NOGPU_REAL(cuThreadExchangeStreamCaptureMode, &mode);
  const std::scoped_lock lock(timeline().mutex);
  timeline().running.remove_if([](const TimedWork& work) { return work->noteIfFinished(); });
  NOGPU_REAL(cuThreadExchangeStreamCaptureMode, &mode);
}

void closeWork() {
  collectWork();
  const std::scoped_lock lock(timeline().mutex);
  for (const TimedWork& work : timeline().running) work->noteWith(0, 0);
  timeline().running.clear();
  timeline().origins.clear();
}

}  // namespace nogpu::record
