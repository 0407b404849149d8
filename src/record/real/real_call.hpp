#pragma once

#include <cuda.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "record/journal.hpp"

// The recorder: a libcuda.so.1 that passes each call on to the machine's own driver, and notes what it can
// see. scripts/generate_recorder.py writes its entries.
namespace nogpu::record {

struct Wrapper {
  const char* name;
  const char* symbol;
  int since;
  bool isPerThread;
  void* address;  // null if calls pass by the recorder
};
// Each function's versions come oldest first, and each is followed by its per-thread twin.
std::span<const Wrapper> wrappers();

// Null if the real driver lacks it.
void* realFunction(const char* symbol);

template <typename Function, typename... Arguments>
CUresult callReal(const char* symbol, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(realFunction(symbol));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
}
#define NOGPU_REAL(function, ...) callReal<decltype(::function)>(#function, __VA_ARGS__)

struct RealTransfer {
  bool fromHost;
  bool toHost;
  std::uint64_t bytes;
};
// A copy between two addresses of any kind.
RealTransfer transferBetween(CUdeviceptr to, CUdeviceptr from, std::uint64_t bytes);

// One call of the program. Its hook describes it before the real function runs.
class RealCall {
 public:
  explicit RealCall(const char* symbol);
  ~RealCall();
  RealCall(const RealCall&) = delete;
  RealCall& operator=(const RealCall&) = delete;

  void launchesKernel(CUfunction function, CUstream stream);
  void launchesGraph(CUstream stream);
  void copies(std::vector<RealTransfer> transfers, CUstream stream);
  void copiesAndWaits(RealTransfer transfer);
  void waits() { flags_ |= kWaited; }
  void allocates(const CUdeviceptr* address, std::uint64_t bytes);
  void frees(CUdeviceptr address);
  void findsFunction(const char* name, void** address, int version, cuuint64_t flags);

  CUresult end(CUresult result) noexcept;

 private:
  // False if the stream only captures the work.
  bool queues(EventKind kind, std::string name, CUstream stream);

  const char* symbol_;
  std::int64_t start_;
  std::uint8_t flags_ = 0;
  std::vector<std::function<void()>> afterSuccess_;
};

}  // namespace nogpu::record
