#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace nogpu {

// A variable that is empty counts as not set.
inline std::string environmentVariable(const char* name, std::string_view fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : std::string(fallback);
}

}  // namespace nogpu
