#include "driver/entry.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <new>
#include <set>
#include <string>

#include "driver/closed_callers.hpp"
#include "driver/generated.hpp"
#include "machine/settings.hpp"
#include "support/log.hpp"

namespace nogpu::driver {
namespace {

// A program that probes for a limit is refused many times, each with other figures.
void explain(const Error& error) {
  constexpr std::size_t kMostReasonsPerCode = 20;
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
  const auto points = entryPoints();
  const auto point = std::ranges::find(points, symbol, &EntryPoint::symbol);
  const machine::DriverProfile& driver = *machine::settings().driver;
  if (point != points.end() && point->since > driver.cudaVersion) {
    fail(CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER, "{} is from CUDA {}.{}, so driver {} does not have it",
         symbol, point->since / 1000, point->since % 1000 / 10, driver.branch);
  }
}

CUresult reportCurrentException() noexcept {
  try {
    return codeOfCurrentException();
  } catch (...) {
    return CUDA_ERROR_UNKNOWN;
  }
}

int refuseUnsupported(const char* symbol) noexcept {
  return entryBeforeInit([&] {
    if (std::string_view(symbol) == "cuGetExportTable") {
      explainExportTable();
    } else {
      logLineOnce(fmt::format("{} is not supported", symbol));
    }
    return CUDA_ERROR_NOT_SUPPORTED;
  });
}

}  // namespace nogpu::driver
