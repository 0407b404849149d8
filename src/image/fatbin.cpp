#include "image/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "image/bytes.hpp"
#include "support/numbers.hpp"

namespace nogpu::image {
namespace {

constexpr std::uint32_t kMagic = 0xBA55ED50;

struct Header {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t headerSize;
  std::uint64_t size;
};

constexpr std::uint16_t kPtxKind = 1;
constexpr std::uint16_t kCubinKind = 2;
constexpr std::uint16_t kLtoIrKind = 8;
constexpr std::uint16_t kGroupKind = 0x100;

constexpr std::uint64_t kLz4Flag = 0x2000;
constexpr std::uint64_t kZstdFlag = 0x8000;
constexpr std::uint64_t kExactTargetFlag = 0x100000;
constexpr std::uint64_t kFamilyTargetFlag = 0x200000;

// Bytes at an offset from the start of an entry's header.
struct Extent {
  std::uint32_t offset;
  std::uint32_t size;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t payloadOffset;  // from this header; for a group's member, into the group's payload
  std::uint64_t paddedSize;
  std::uint32_t compressedSize;
  std::uint32_t optionsOffset;  // of an Extent; 0 if there is none
  std::uint16_t minor;
  std::uint16_t major;
  std::uint32_t sm;
  Extent identifier;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t decompressedSize;
};

struct GroupHeader {
  EntryHeader entry;
  std::uint32_t memberCount;
  std::uint32_t tableSize;
};

Payload payloadOf(const EntryHeader& header, std::string_view padded) {
  if ((header.flags & (kLz4Flag | kZstdFlag)) == 0)
    return {padded, Payload::Compression::None, padded.size()};
  return {slice(padded, 0, header.compressedSize),
          (header.flags & kZstdFlag) != 0 ? Payload::Compression::Zstd : Payload::Compression::Lz4,
          header.decompressedSize};
}

std::string decompress(const Payload& payload) {
  if (payload.size > LZ4_MAX_INPUT_SIZE) failDamaged("an entry claims an impossible size");
  const std::string_view stored = payload.stored;
  // Left uninitialised, so that a false size costs no memory.
  const auto buffer = std::make_unique_for_overwrite<char[]>(payload.size);
  const std::uint64_t produced =
      payload.compression == Payload::Compression::Zstd
          ? ZSTD_decompress(buffer.get(), payload.size, stored.data(), stored.size())
          : LZ4_decompress_safe(stored.data(), buffer.get(), static_cast<int>(stored.size()),
                                static_cast<int>(payload.size));
  if (produced != payload.size) failDamaged("an entry does not decompress");
  return {buffer.get(), payload.size};
}

Extent optionsOf(std::string_view headerBytes) {
  const std::uint32_t offset = readAt<EntryHeader>(headerBytes, 0).optionsOffset;
  return offset == 0 ? Extent{} : readAt<Extent>(headerBytes, offset);
}

// A member's header does not give its size. It ends after its last string's terminator.
std::uint64_t memberHeaderSize(std::string_view headerBytes) {
  std::uint64_t size = sizeof(EntryHeader);
  for (const Extent text : {readAt<EntryHeader>(headerBytes, 0).identifier, optionsOf(headerBytes)}) {
    size = std::max(size, alignUp(std::uint64_t{text.offset} + text.size + 1, alignof(EntryHeader)));
  }
  return size;
}

std::optional<FatbinEntry::Kind> entryKind(std::uint16_t stored) {
  if (stored == kPtxKind) return FatbinEntry::Kind::Ptx;
  if (stored == kCubinKind) return FatbinEntry::Kind::Cubin;
  if (stored == kLtoIrKind) return FatbinEntry::Kind::LtoIr;
  return std::nullopt;
}

void addEntry(std::vector<FatbinEntry>& entries, std::string_view headerBytes, const Payload& payload,
              std::uint64_t offset, std::uint64_t size) {
  const auto header = readAt<EntryHeader>(headerBytes, 0);
  const auto kind = entryKind(header.kind);
  if (!kind) return;
  machine::Target target{.sm = static_cast<int>(header.sm)};
  if ((header.flags & kFamilyTargetFlag) != 0) target.kind = machine::Target::Kind::Family;
  if ((header.flags & kExactTargetFlag) != 0) target.kind = machine::Target::Kind::Exact;
  const auto text = [&](Extent extent) { return slice(headerBytes, extent.offset, extent.size); };
  const bool isPtx = header.kind == kPtxKind;
  entries.push_back({*kind, target, text(header.identifier), isPtx ? text(optionsOf(headerBytes)) : "",
                     payload, offset, size});
}

void addGroup(std::vector<FatbinEntry>& entries, std::string_view headerBytes, const Payload& payload) {
  const auto group = readAt<GroupHeader>(headerBytes, 0);
  std::string_view table = headerBytes.substr(sizeof group);
  for (std::uint32_t index = 0; index < group.memberCount; ++index) {
    const std::string_view memberBytes = slice(table, 0, memberHeaderSize(table));
    const auto member = readAt<EntryHeader>(memberBytes, 0);
    addEntry(entries, memberBytes, payload, member.payloadOffset, member.paddedSize);
    table.remove_prefix(memberBytes.size());
  }
}

}  // namespace

std::string FatbinEntry::contents() const {
  const bool isCompressed = payload.compression != Payload::Compression::None;
  const std::string decompressed = isCompressed ? decompress(payload) : "";
  const std::string_view bytes = slice(isCompressed ? decompressed : payload.stored, offset, size);
  return std::string(kind == Kind::Ptx ? beforeNull(bytes) : bytes);
}

bool isFatbin(std::string_view bytes) { return bytes.starts_with(bytesOf(kMagic)); }

std::string_view measureFatbin(const void* start) {
  const auto header = readAt<Header>(readableBytes(start, sizeof(Header)), 0);
  return readableBytes(start, header.headerSize + header.size);
}

std::vector<FatbinEntry> readFatbin(std::string_view bytes) {
  const auto fatbin = readAt<Header>(bytes, 0);
  if (fatbin.magic != kMagic) failDamaged("a fatbin does not start with its magic number");
  std::vector<FatbinEntry> entries;
  for (std::string_view rest = slice(bytes, fatbin.headerSize, fatbin.size); !rest.empty();) {
    const auto header = readAt<EntryHeader>(rest, 0);
    if (header.payloadOffset < sizeof header) failDamaged("an entry of the fatbin has no header");
    const std::string_view headerBytes = slice(rest, 0, header.payloadOffset);
    const std::string_view padded = slice(rest, header.payloadOffset, header.paddedSize);
    const Payload payload = payloadOf(header, padded);
    if (header.kind == kGroupKind) {
      addGroup(entries, headerBytes, payload);
    } else {
      addEntry(entries, headerBytes, payload, 0, payload.size);
    }
    rest.remove_prefix(headerBytes.size() + padded.size());
  }
  return entries;
}

}  // namespace nogpu::image
