#pragma once

// What nogpu's runtime and libraries use of libcuda.so.1 beyond the Driver API. Programs do not call it.

#include <cuda.h>

#include <cstddef>
#include <utility>

// Host work in bounded, single-threaded chunks, which may run at once and in any order.
struct NogpuChunks {
  const char* name;  // for messages and graphs: "cublasSgemm"
  std::size_t count;
  // Must not block or call CUDA. An error becomes the context's sticky error.
  CUresult (*run)(void* data, std::size_t chunk);
  // Called once, when no run is left, even if queueing fails. May be null.
  void (*release)(void* data);
  void* data;
};

// Memory as the kernels of one context see it.
struct NogpuMemory;

extern "C" {

// Queues the work as if it were a kernel. A capturing stream records it, and then each replay runs it again.
CUresult nogpuLaunchChunks(CUstream stream, const NogpuChunks* work);

// Where host code reaches bytes that a kernel in `stream` could touch. Error 700 if it could not.
// The answer holds for as long as the memory stays allocated.
CUresult nogpuTranslate(void** host, CUdeviceptr address, std::size_t size, CUstream stream);

// For work that translates as it runs, because it reads pointers from memory or may be replayed.
CUresult nogpuRetainMemory(NogpuMemory** memory, CUstream stream);
void nogpuReleaseMemory(NogpuMemory* memory);
// As nogpuTranslate, but chunks may call it. On failure it returns null and describes the bytes in `why`.
void* nogpuReach(const NogpuMemory* memory, CUdeviceptr address, std::size_t size, char* why,
                 std::size_t capacity);

// Tells --check of an operand: `rows` runs of `width` bytes, `pitch` apart.
void nogpuTouch(const NogpuMemory* memory, CUdeviceptr address, std::size_t width, std::size_t rows,
                std::size_t pitch);

// Sets whether stream 0 is the calling thread's own stream, and returns the earlier setting.
bool nogpuExchangePerThreadDefault(bool perThread);
}

namespace nogpu {

// Lives during a call through a _ptds or _ptsz symbol.
class PerThreadStreamScope {
 public:
  PerThreadStreamScope() : outer_(nogpuExchangePerThreadDefault(true)) {}
  ~PerThreadStreamScope() { nogpuExchangePerThreadDefault(outer_); }
  PerThreadStreamScope(const PerThreadStreamScope&) = delete;
  PerThreadStreamScope& operator=(const PerThreadStreamScope&) = delete;

 private:
  bool outer_;
};

// nogpuLaunchChunks for a function object that takes the chunk's number and returns a CUresult.
template <typename Run>
CUresult launchChunks(CUstream stream, const char* name, std::size_t count, Run run) {
  const NogpuChunks work{
      name, count, [](void* data, std::size_t chunk) { return (*static_cast<const Run*>(data))(chunk); },
      [](void* data) { delete static_cast<Run*>(data); }, new Run(std::move(run))};
  return nogpuLaunchChunks(stream, &work);
}

}  // namespace nogpu
