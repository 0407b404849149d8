#include "runtime/entry.hpp"

#include <new>

#include "record/journal.hpp"
#include "runtime/generated.hpp"
#include "support/log.hpp"

namespace nogpu::runtime {

cudaError_t& lastError() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t record(cudaError_t code) noexcept {
  if (code == cudaSuccess || code == cudaErrorNotReady) return code;
  const char* name = errorName(code);
  record::note({.kind = record::EventKind::RuntimeError,
                .details = {"", name != nullptr ? name : ""},
                .amount = code});
  return lastError() = code;
}

cudaError_t recordCurrentException() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return record(failure.code);
  } catch (const std::bad_alloc&) {
    return record(cudaErrorMemoryAllocation);
  } catch (...) {
    return record(cudaErrorUnknown);
  }
}

int refuseUnsupported(const char* symbol) noexcept {
  return entryBeforeInit([&] {
    logLineOnce(fmt::format("{} is not supported", symbol));
    return cudaErrorNotSupported;
  });
}

}  // namespace nogpu::runtime
