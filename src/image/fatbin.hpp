#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "machine/target.hpp"

namespace nogpu::image {

// Bytes of a fatbin as they are stored.
struct Payload {
  enum class Compression : std::uint8_t { None, Lz4, Zstd };
  std::string_view stored;
  Compression compression = Compression::None;
  std::uint64_t size = 0;  // once decompressed
};

// One file of device code. It refers to the fatbin's memory.
struct FatbinEntry {
  enum class Kind : std::uint8_t { Ptx, Cubin, LtoIr };
  Kind kind = Kind::Ptx;
  machine::Target target;
  std::string_view identifier;
  std::string_view assemblerOptions;
  // Entries of a concatenated group share one payload.
  Payload payload;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  std::string contents() const;
};

// Damage throws Error 200.
bool isFatbin(std::string_view bytes);
std::string_view measureFatbin(const void* start);
// Entries of other kinds are left out.
std::vector<FatbinEntry> readFatbin(std::string_view bytes);

}  // namespace nogpu::image
