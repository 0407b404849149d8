// What the programs that test the API share.
#pragma once

#include <numeric>

#include "harness.cuh"

inline std::vector<int> counting(std::size_t count, int first = 0) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline cudaStream_t newStream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  CHECK_OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t newEvent(unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  CHECK_OK(cudaEventCreateWithFlags(&event, flags));
  return event;
}

// Zeroed, and never freed.
inline int* pinnedInts(std::size_t count) {
  int* values = nullptr;
  CHECK_OK(cudaMallocHost(&values, count * sizeof(int)));
  std::memset(values, 0, count * sizeof(int));
  return values;
}

inline int readInt(const int* onDevice) {
  int value = 0;
  CHECK_OK(cudaMemcpy(&value, onDevice, sizeof value, cudaMemcpyDefault));
  return value;
}

// NOLINTBEGIN(misc-definitions-in-headers): each program is one file
__global__ void add(int* value, int amount) { atomicAdd(value, amount); }

// The order of several of these shows in the digits.
__global__ void appendDigit(int* value, int digit) { *value = (*value * 10) + digit; }

__global__ void waitUntilSet(const volatile int* flag) {
  while (*flag == 0) {
  }
}
// NOLINTEND(misc-definitions-in-headers)

// Holds a stream up until the host opens it.
class Gate {
 public:
  Gate() {
    // Loading a kernel lazily can wait for the ones that are running.
    cudaFuncAttributes attributes{};
    CHECK_OK(cudaFuncGetAttributes(&attributes, add));
    CHECK_OK(cudaFuncGetAttributes(&attributes, appendDigit));
  }
  void block(cudaStream_t stream) const { waitUntilSet<<<1, 1, 0, stream>>>(flag_); }
  void open() const { *flag_ = 1; }

 private:
  volatile int* flag_ = pinnedInts(1);
};

// Runs `body` in a child process, and returns its status as waitpid gives it.
template <typename Body>
int statusOfChild(const Body& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    body();
    _exit(EXIT_SUCCESS);
  }
  int status = -1;
  CHECK_EQ(waitpid(child, &status, 0), child);
  return status;
}
