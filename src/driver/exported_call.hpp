#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <string_view>
#include <type_traits>

// Every call from outside libcuda comes through callExported(), in code that scripts/generate_api.py writes.
// It holds the call to what the chosen driver has, and notes it for --record. Calls inside libcuda skip it.
namespace nogpu::driver {

// False once cuInit has found the newest driver and no recording.
extern std::atomic<bool> watchesCalls;

// Throws `code` if the chosen driver is older than `firstCuda`.
void requireDriverFrom(int firstCuda, std::string_view what, CUresult code = CUDA_ERROR_INVALID_VALUE);

// These throw Error 1 for a value that the chosen driver does not know.
void checkKnown(const CUDA_ARRAY_DESCRIPTOR* array);
void checkKnown(const CUDA_ARRAY3D_DESCRIPTOR* array);
void checkKnown(CUfunction_attribute attribute);
void checkKnown(CUjit_option option);
void checkKnown(CUlaunchAttributeID attribute);
void checkKnown(const CUlaunchConfig* launch);
void checkKnown(CUlimit limit);
void checkKnown(CUmemLocation location);
void checkKnown(const CUmemAllocationProp* allocation);
void checkKnown(const CUmemPoolProps* pool);
void checkKnown(CUmemPool_attribute attribute);
void checkKnown(CUpointer_attribute attribute);
template <typename Undated>
void checkKnown(Undated /*argument*/) {}

// One call that is watched.
class ExportedCall {
 public:
  explicit ExportedCall(const char* symbol) noexcept;
  CUresult end(CUresult result) const noexcept;
  CUresult endWithCurrentException() const noexcept;

  // For the calling thread's current call: record::kWaited or kLaunched, and why it fails.
  static void noteFlag(std::uint8_t flag);
  static void noteReason(std::string_view reason);

 private:
  const char* symbol_;
  std::int64_t start_ = 0;
};

template <typename... Parameters>
[[gnu::noinline]] CUresult callWatched(CUresult (*own)(Parameters...), const char* symbol, int firstCuda,
                                       std::type_identity_t<Parameters>... arguments) noexcept {
  const ExportedCall call(symbol);
  try {
    requireDriverFrom(firstCuda, symbol, CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER);
    (checkKnown(arguments), ...);
  } catch (...) {
    return call.endWithCurrentException();
  }
  return call.end(own(arguments...));
}

template <typename... Parameters>
[[gnu::always_inline]] inline CUresult callExported(CUresult (*own)(Parameters...), const char* symbol,
                                                    int firstCuda,
                                                    std::type_identity_t<Parameters>... arguments) {
  if (!watchesCalls.load(std::memory_order_relaxed)) return own(arguments...);
  return callWatched(own, symbol, firstCuda, arguments...);
}

}  // namespace nogpu::driver
