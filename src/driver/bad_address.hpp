#pragma once

#include "abi/event_sink.hpp"
#include "support/error.hpp"

namespace nogpu::driver {

// Throws Error 1. To --check it is also a finding.
template <typename... Arguments>
[[noreturn]] void refuseAddress(std::uint64_t address, fmt::format_string<Arguments...> format,
                                Arguments&&... arguments) {
  const std::string why = fmt::format(format, std::forward<Arguments>(arguments)...);
  if (abi::eventSink != nullptr) abi::eventSink->badAddress(address, why);
  throw Error(CUDA_ERROR_INVALID_VALUE, why);
}

}  // namespace nogpu::driver
