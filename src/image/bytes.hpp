#pragma once

#include <cstdint>
#include <string_view>

namespace nogpu::image {

// Throws Error 200.
[[noreturn]] void failDamaged(std::string_view reason);

// bytes[offset, offset + size). Throws Error 200 if `bytes` is too short.
std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size);

template <typename T>
T readAt(std::string_view bytes, std::uint64_t offset) {
  T value;
  slice(bytes, offset, sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

template <typename T>
std::string_view bytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string_view beforeNull(std::string_view text) { return text.substr(0, text.find('\0')); }

// Judges by the first byte, which differs in every binary container.
bool looksLikeText(std::string_view text);

// The API passes images with no size, so these ask the system before they trust a length.
// They throw Error 200 if the memory cannot be read.
std::string_view readableBytes(const void* start, std::uint64_t size);
std::string_view readableText(const void* start);

}  // namespace nogpu::image
