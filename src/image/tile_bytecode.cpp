#include "image/tile_bytecode.hpp"

#include "image/bytes.hpp"
#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::image {
namespace {

constexpr std::string_view kMagic = "\x7FTileIR";
constexpr std::size_t kVersionOffset = 8;
constexpr std::size_t kHeaderBytes = 12;
constexpr unsigned kLastSection = 7;
constexpr unsigned kHighBit = 0x80;

}  // namespace

bool isTileBytecode(std::string_view bytes) { return bytes.starts_with(kMagic); }

int tileVersion(std::string_view bytecode) {
  if (bytecode.size() < kHeaderBytes) return 0;
  return (10 * readAt<std::uint8_t>(bytecode, kVersionOffset)) +
         readAt<std::uint8_t>(bytecode, kVersionOffset + 1);
}

bool usesTilePreview(std::string_view bytecode) {
  return (readAt<std::uint8_t>(bytecode, kVersionOffset + 2) & 1) != 0;
}

std::string_view measureTileBytecode(const void* start) {
  std::string_view bytes = readableBytes(start, kHeaderBytes);
  const auto take = [&](std::uint32_t size) {
    readableBytes(bytes.data() + bytes.size(), size);
    bytes = {bytes.data(), bytes.size() + size};
    return static_cast<std::uint8_t>(bytes.back());
  };
  const auto number = [&] {
    std::uint32_t value = 0;
    for (unsigned shift = 0, byte = kHighBit; shift < 32 && byte >= kHighBit; shift += 7) {
      byte = take(1);
      value |= (byte & ~kHighBit) << shift;
    }
    return value;
  };
  try {
    for (unsigned head = take(1); head != 0 && (head & ~kHighBit) <= kLastSection; head = take(1)) {
      const std::uint32_t size = number();
      const std::uint32_t alignment = head >= kHighBit ? std::max(number(), 1U) : 1;
      take(alignUp(bytes.size(), alignment) - bytes.size());
      take(size);
    }
  } catch (const Error&) {
    return bytes;
  }
  return bytes;
}

}  // namespace nogpu::image
