#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace nogpu {

// A refusal or failure: the code that CUDA gives for it, and the reason in the user's terms.
class Error : public std::runtime_error {
 public:
  Error(CUresult code, const std::string& reason) : std::runtime_error(reason), code_(code) {}
  CUresult code() const { return code_; }

 private:
  CUresult code_;
};

template <typename... Args>
[[noreturn]] void fail(CUresult code, fmt::format_string<Args...> reason, Args&&... args) {
  throw Error(code, fmt::format(reason, std::forward<Args>(args)...));
}

// For states that only a fault in nogpu itself can reach.
[[noreturn]] inline void internalError(const std::string& what) {
  throw Error(CUDA_ERROR_UNKNOWN, "internal error (a bug in nogpu): " + what);
}

}  // namespace nogpu
