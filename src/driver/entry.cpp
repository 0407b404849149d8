#include "driver/entry.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <new>
#include <set>
#include <string>

#include "driver/closed_callers.hpp"
#include "driver/exported_call.hpp"
#include "driver/generated.hpp"
#include "driver/undated.hpp"
#include "support/log.hpp"

namespace nogpu::driver {
namespace {

// A program that probes for a limit is refused many times, each with other figures.
void explain(const Error& error) {
  constexpr std::size_t kMostReasonsPerCode = 20;
  ExportedCall::noteReason(error.what());
  static auto* const given = new std::map<CUresult, std::set<std::string>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  auto& reasons = (*given)[error.code()];
  if (reasons.size() == kMostReasonsPerCode || !reasons.insert(error.what()).second) return;
  logLine(error.what());
  if (reasons.size() == kMostReasonsPerCode) {
    log("further reasons for {} are not shown", errorName(error.code()));
  }
}

CUresult codeOfCurrentException() {
  try {
    throw;
  } catch (const Error& error) {
    if (*error.what() != '\0') explain(error);
    return error.code();
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    log("internal error (a bug in nogpu): {}", error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

}  // namespace

void refuse(CUresult code) { throw Error(code, ""); }

std::size_t copyText(std::string_view text, char* buffer, std::size_t capacity) {
  if (buffer == nullptr || capacity == 0) return 0;
  const std::size_t count = text.copy(buffer, capacity - 1);
  buffer[count] = '\0';
  return count;
}

void requireDriverHas(std::string_view symbol) {
  requireDriverFrom(nogpuFirstCudaFor(std::string(symbol).c_str()), symbol,
                    CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER);
}

CUresult reportCurrentException() noexcept {
  try {
    return codeOfCurrentException();
  } catch (...) {
    return CUDA_ERROR_UNKNOWN;
  }
}

int refuseUnsupported(const char* symbol) noexcept {
  const ExportedCall call(symbol);
  return call.end(entryBeforeInit([&] {
    requireDriverHas(symbol);
    ExportedCall::noteReason("nogpu does not support this function");
    if (std::string_view(symbol) == "cuGetExportTable") {
      explainExportTable();
    } else {
      logLineOnce(fmt::format("{} is not supported", symbol));
    }
    return CUDA_ERROR_NOT_SUPPORTED;
  }));
}

}  // namespace nogpu::driver
