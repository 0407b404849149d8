#pragma once

#include <cstdint>
#include <memory>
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
  enum class Kind : std::uint8_t { Ptx, Cubin, LtoIr, Tile, Native, Other };  // Native is `prune --host`'s
  Kind kind = Kind::Ptx;
  machine::Target target;
  std::string_view identifier;
  std::string_view assemblerOptions;
  // Entries of a concatenated group share one payload.
  Payload payload;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  int version = 0;  // of PTX or Tile bytecode: 10 * major + minor
  std::string_view header;
  bool isInGroup = false;

  std::string contents() const;
};

// Reads many entries, and decompresses the payload of a group once.
class EntryReader {
 public:
  // Valid until the next call.
  std::string_view contents(const FatbinEntry& entry);

 private:
  const char* held_ = nullptr;
  std::unique_ptr<char[]> buffer_;
  std::string_view decompressed_;
};

// An entry that claims more counts as damaged.
inline constexpr std::uint64_t kMostEntryBytes = 0x7E000000;

// Damage throws Error 200.
bool isFatbin(std::string_view bytes);
std::string_view measureFatbin(const void* start);
// The fatbin that `bytes` starts with.
std::string_view firstFatbin(std::string_view bytes);
std::vector<FatbinEntry> readFatbin(std::string_view bytes);

// These give the bytes of one entry, which then stands alone.
std::string storeEntry(const FatbinEntry& entry, std::string_view identifier);
std::string storeNativeEntry(machine::Target target, std::string_view contents);
std::string joinEntries(std::string_view entries);

}  // namespace nogpu::image
