#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

// Byte strings one after another, each after its length.
namespace nogpu {

inline void appendField(std::string& bytes, std::string_view field) {
  const std::uint64_t size = field.size();
  bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
}

// A field that runs past the end is cut short.
inline std::string_view takeField(std::string_view& bytes) {
  std::uint64_t size = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&size), sizeof size));
  const std::string_view field = bytes.substr(0, size);
  bytes.remove_prefix(field.size());
  return field;
}

}  // namespace nogpu
