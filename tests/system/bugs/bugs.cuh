#pragma once

// Small buggy programs, each with a corrected twin: `program NAME` runs the bug, and `program NAME right` the
// twin. BUG names the rule that must be reported, and each line that the report must name ends in `// <-`.

#include <cuda_runtime.h>

#include <cstdio>
#include <map>
#include <string>

inline std::map<std::string, void (*)(bool)> bugs;

#define BUG(name, rule)                                         \
  void name(bool bug);                                          \
  const bool name##IsListed = bugs.emplace(#name, name).second; \
  void name(bool bug)

// Device memory, which holds zeros unless it is left fresh.
template <typename T = int>
struct Buffer {
  static constexpr bool kFresh = true;

  explicit Buffer(std::size_t count, bool fresh = false) {
    cudaMalloc(&data, count * sizeof(T));
    if (!fresh) cudaMemset(data, 0, count * sizeof(T));
    cudaDeviceSynchronize();
  }
  ~Buffer() { cudaFree(data); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  operator T*() const { return data; }

  T* data = nullptr;
};

struct Stream {
  explicit Stream(unsigned flags = cudaStreamNonBlocking) { cudaStreamCreateWithFlags(&handle, flags); }
  ~Stream() { cudaStreamDestroy(handle); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  operator cudaStream_t() const { return handle; }

  void waitFor(cudaStream_t other) const {
    cudaEvent_t event = nullptr;
    cudaEventCreate(&event);
    cudaEventRecord(event, other);
    cudaStreamWaitEvent(handle, event);
    cudaEventDestroy(event);
  }

  cudaStream_t handle = nullptr;
};

int main(int count, char** words) {  // NOLINT(misc-definitions-in-headers): each program is one file
  const bool bug = count == 2;
  bugs.at(words[1])(bug);
  cudaDeviceSynchronize();
  const cudaError_t error = cudaGetLastError();
  if (error != cudaSuccess && !bug) std::printf("the twin failed: %s\n", cudaGetErrorName(error));
}
