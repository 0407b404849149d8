#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

// The values in commands, config files and variables. Each parser throws Error, and names `what` in it.
namespace nogpu::mps {

inline constexpr const char* kPercentageVariable = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
inline constexpr const char* kPerContextVariable =
    "CUDA_MPS_ENABLE_PER_CTX_DEVICE_MULTIPROCESSOR_PARTITIONING";

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> reason, Args&&... args) {
  fail(CUDA_ERROR_INVALID_VALUE, reason, std::forward<Args>(args)...);
}

int parseInteger(std::string_view what, std::string_view text, int least, int most);
uid_t parseUid(std::string_view text);
// Above 0 and up to 100.
double parsePercentage(std::string_view what, std::string_view text);
bool parseBoolean(std::string_view what, std::string_view text);
// As "4G", "512MB" or "1024K".
std::uint64_t parseSize(std::string_view what, std::string_view text);
std::string formatSize(std::uint64_t bytes);
// The place of `text` among the choices.
std::size_t parseChoice(std::string_view what, std::string_view text,
                        std::span<const std::string_view> choices);

// Without the empty parts.
std::vector<std::string> splitAt(std::string_view text, std::string_view separators);

}  // namespace nogpu::mps
