#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "machine/texel_formats.hpp"

namespace nogpu::device {

inline constexpr unsigned kCubeFaces = 6;

struct TextureLevel {
  std::byte* bytes = nullptr;
  std::array<std::int32_t, 3> size{1, 1, 1};  // in texels, without layers and faces
  std::uint32_t rowPitch = 0;
  std::uint32_t rowsPerSlice = 1;
};

struct Sampling {
  std::array<CUaddress_mode, 3> addressing{};
  bool normalizedCoordinates = false;
  bool linear = false;
  bool linearBetweenLevels = false;
  bool seamless = false;
  float levelBias = 0;
  float leastLevel = 0;
  float mostLevel = 0;
  std::array<std::uint32_t, 4> border{};
};

// A texture or surface object, as kernels use it.
struct Texture {
  bool isSurface = false;
  const std::byte* window = nullptr;  // of the device that it belongs to
  std::uint64_t address = 0;
  // Expires when the array is freed. Empty for linear memory.
  std::optional<std::weak_ptr<const void>> array;
  machine::TexelFormat format;  // with the read mode and the sRGB flag applied
  unsigned dimensions = 1;      // 2 for a cubemap
  bool isBuffer = false;
  bool cubemap = false;
  std::uint32_t layers = 0;  // 0 unless it is layered
  std::vector<TextureLevel> levels;
  Sampling sampling;

  bool readsFloats() const { return format.normalized || format.encoding == machine::TexelEncoding::Float; }
};

// Makes a texture known to kernels for as long as it lives.
class PublishedTexture {
 public:
  // Throws Error 2 if all handles are in use.
  explicit PublishedTexture(Texture texture);
  ~PublishedTexture();
  PublishedTexture(const PublishedTexture&) = delete;
  PublishedTexture& operator=(const PublishedTexture&) = delete;

  std::uint32_t handle() const { return handle_; }

  // Null if there is none. It takes no lock.
  static const Texture* find(std::uint32_t handle);

 private:
  const Texture texture_;
  std::uint32_t handle_ = 0;
};

}  // namespace nogpu::device
