#include "image/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "image/bytes.hpp"
#include "support/input_limits.hpp"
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
constexpr std::uint16_t kTileKind = 0x80;
constexpr std::uint16_t kGroupKind = 0x100;
constexpr std::uint16_t kNativeKind = 0x4000;  // not one of NVIDIA's, whose tools pass over it

constexpr std::uint64_t kLinux64Flags = 0x11;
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

std::unique_ptr<char[]> decompress(const Payload& payload) {
  static_assert(kMostEntryBytes <= LZ4_MAX_INPUT_SIZE);
  if (payload.size > kMostEntryBytes) {
    failDamaged(fmt::format("an entry claims to decompress to {} bytes, and the limit is {} MiB",
                            payload.size, kMostEntryBytes >> 20));
  }
  const std::string_view stored = payload.stored;
  // Left uninitialised, so that a false size costs no memory.
  auto buffer = std::make_unique_for_overwrite<char[]>(payload.size);
  const std::uint64_t produced =
      payload.compression == Payload::Compression::Zstd
          ? ZSTD_decompress(buffer.get(), payload.size, stored.data(), stored.size())
          : LZ4_decompress_safe(stored.data(), buffer.get(), static_cast<int>(stored.size()),
                                static_cast<int>(payload.size));
  if (produced != payload.size) failDamaged("an entry does not decompress");
  return buffer;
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

FatbinEntry::Kind entryKind(std::uint16_t stored) {
  if (stored == kPtxKind) return FatbinEntry::Kind::Ptx;
  if (stored == kCubinKind) return FatbinEntry::Kind::Cubin;
  if (stored == kLtoIrKind) return FatbinEntry::Kind::LtoIr;
  if (stored == kTileKind) return FatbinEntry::Kind::Tile;
  return stored == kNativeKind ? FatbinEntry::Kind::Native : FatbinEntry::Kind::Other;
}

void addEntry(std::vector<FatbinEntry>& entries, std::string_view headerBytes, const Payload& payload,
              std::uint64_t offset, std::uint64_t size) {
  const auto header = readAt<EntryHeader>(headerBytes, 0);
  machine::Target target{.sm = static_cast<int>(header.sm)};
  if ((header.flags & kFamilyTargetFlag) != 0) target.kind = machine::Target::Kind::Family;
  if ((header.flags & kExactTargetFlag) != 0) target.kind = machine::Target::Kind::Exact;
  const auto text = [&](Extent extent) { return slice(headerBytes, extent.offset, extent.size); };
  const bool isPtx = header.kind == kPtxKind;
  // Tile bytecode keeps both halves of its version in the major one.
  const int version = header.kind == kTileKind ? (10 * (header.major >> 8)) + (header.major & 0xFF)
                                               : (10 * header.major) + header.minor;
  entries.push_back({entryKind(header.kind), target, text(header.identifier),
                     isPtx ? text(optionsOf(headerBytes)) : "", payload, offset, size, version, headerBytes});
}

void addGroup(std::vector<FatbinEntry>& entries, std::string_view headerBytes, const Payload& payload) {
  const auto group = readAt<GroupHeader>(headerBytes, 0);
  std::string_view table = headerBytes.substr(sizeof group);
  for (std::uint32_t index = 0; index < group.memberCount; ++index) {
    const std::string_view memberBytes = slice(table, 0, memberHeaderSize(table));
    const auto member = readAt<EntryHeader>(memberBytes, 0);
    addEntry(entries, memberBytes, payload, member.payloadOffset, member.paddedSize);
    entries.back().isInGroup = true;
    table.remove_prefix(memberBytes.size());
  }
}

std::string compress(std::string_view bytes) {
  std::string stored(ZSTD_compressBound(bytes.size()), '\0');
  stored.resize(ZSTD_compress(stored.data(), stored.size(), bytes.data(), bytes.size(), ZSTD_CLEVEL_DEFAULT));
  return stored;
}

void pad(std::string& bytes) { bytes.resize(alignUp(bytes.size(), alignof(EntryHeader))); }

// `bytes` has room for `header`, and then holds its strings.
std::string store(EntryHeader header, std::string bytes, const Payload& payload) {
  pad(bytes);
  header.payloadOffset = bytes.size();
  pad(bytes.append(payload.stored));
  header.paddedSize = bytes.size() - header.payloadOffset;
  header.flags &= ~(kLz4Flag | kZstdFlag);
  if (payload.compression != Payload::Compression::None) {
    header.flags |= payload.compression == Payload::Compression::Zstd ? kZstdFlag : kLz4Flag;
    header.compressedSize = payload.stored.size();
    header.decompressedSize = payload.size;
  }
  return bytes.replace(0, sizeof header, bytesOf(header));
}

}  // namespace

std::string FatbinEntry::contents() const { return std::string(EntryReader().contents(*this)); }

std::string_view EntryReader::contents(const FatbinEntry& entry) {
  if (entry.kind == FatbinEntry::Kind::Ptx || entry.kind == FatbinEntry::Kind::Tile)
    requireModuleSize(entry.size, "a module in the fatbin");
  const Payload& payload = entry.payload;
  const bool isCompressed = payload.compression != Payload::Compression::None;
  if (isCompressed && held_ != payload.stored.data()) {
    buffer_ = decompress(payload);
    decompressed_ = {buffer_.get(), payload.size};
    held_ = payload.stored.data();
  }
  const std::string_view bytes =
      slice(isCompressed ? decompressed_ : payload.stored, entry.offset, entry.size);
  return entry.kind == FatbinEntry::Kind::Ptx ? beforeNull(bytes) : bytes;
}

bool isFatbin(std::string_view bytes) { return bytes.starts_with(bytesOf(kMagic)); }

std::string_view measureFatbin(const void* start) {
  const auto header = readAt<Header>(readableBytes(start, sizeof(Header)), 0);
  return readableBytes(start, header.headerSize + header.size);
}

std::string_view firstFatbin(std::string_view bytes) {
  const auto header = readAt<Header>(bytes, 0);
  if (header.headerSize < sizeof header) failDamaged("a fatbin has no header");
  return bytes.substr(0, header.headerSize + slice(bytes, header.headerSize, header.size).size());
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

std::string storeEntry(const FatbinEntry& entry, std::string_view identifier) {
  auto header = readAt<EntryHeader>(entry.header, 0);
  std::string bytes(entry.header);
  if (identifier != entry.identifier) {
    header.identifier = {static_cast<std::uint32_t>(bytes.size()),
                         static_cast<std::uint32_t>(identifier.size())};
    bytes.append(identifier).push_back('\0');
  }
  if (!entry.isInGroup) return store(header, std::move(bytes), entry.payload);
  std::string contents = entry.contents();
  contents.resize(entry.size);  // the zeros that end PTX
  return store(header, std::move(bytes), {compress(contents), Payload::Compression::Zstd, contents.size()});
}

std::string storeNativeEntry(machine::Target target, std::string_view contents) {
  constexpr std::uint16_t kEntryVersion = 0x101;
  const EntryHeader header{.kind = kNativeKind,
                           .version = kEntryVersion,
                           .sm = static_cast<std::uint32_t>(target.sm),
                           .flags = kLinux64Flags};
  return store(header, std::string(bytesOf(header)),
               {compress(contents), Payload::Compression::Zstd, contents.size()});
}

std::string joinEntries(std::string_view entries) {
  return std::string(bytesOf(Header{kMagic, 1, sizeof(Header), entries.size()})).append(entries);
}

}  // namespace nogpu::image
