#include "image/archive.hpp"

#include <ar.h>
#include <fmt/core.h>

#include <charconv>
#include <map>

#include "image/bytes.hpp"
#include "support/numbers.hpp"

namespace nogpu::image {
namespace {

constexpr std::size_t kSizeDigits = sizeof(ar_hdr::ar_size);

std::uint64_t decimal(std::string_view text) {
  std::uint64_t value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ec != std::errc())
    failDamaged("a member of the archive has no size or no name");
  return value;
}

std::string_view nameOf(std::string_view header, std::string_view longNames) {
  const std::string_view field = header.substr(0, sizeof(ar_hdr::ar_name));
  if (field[0] != '/')
    return field.substr(0, field.find_first_of(field.find('/') != std::string_view::npos ? "/" : " "));
  if (field[1] < '0' || field[1] > '9') return "";
  const std::uint64_t offset = decimal(field.substr(1));
  const std::string_view rest = slice(longNames, offset, longNames.size() - offset);
  return rest.substr(0, rest.find("/\n"));
}

// The index is a count and then each symbol's member, all as big-endian words.
void moveIndex(std::string& archive, const ArchiveMember& index,
               const std::map<std::uint64_t, std::uint64_t>& moved) {
  const std::size_t width = index.header.starts_with("/SYM64/") ? 8 : 4;
  const auto word = [&](std::uint64_t number) {
    std::uint64_t value = 0;
    for (const char byte : slice(index.bytes, number * width, width))
      value = (value << 8) | static_cast<unsigned char>(byte);
    return value;
  };
  for (std::uint64_t number = 1; number <= word(0); ++number) {
    const auto member = moved.find(word(number));
    if (member == moved.end()) failDamaged("the archive's index names a member that it lacks");
    char* place = &archive[SARMAG + sizeof(ar_hdr) + (number * width)];
    for (std::size_t byte = 0; byte < width; ++byte)
      place[width - 1 - byte] = static_cast<char>(member->second >> (8 * byte));
  }
}

}  // namespace

std::vector<ArchiveMember> readArchive(std::string_view archive) {
  std::vector<ArchiveMember> members;
  std::string_view longNames;
  for (std::uint64_t offset = SARMAG; offset < archive.size();) {
    const std::string_view header = slice(archive, offset, sizeof(ar_hdr));
    const std::string_view bytes = slice(archive, offset + header.size(),
                                         decimal(header.substr(offsetof(ar_hdr, ar_size), kSizeDigits)));
    if (header.starts_with("//")) longNames = bytes;
    members.push_back({nameOf(header, longNames), header, bytes});
    offset += header.size() + alignUp(bytes.size(), 2);
  }
  return members;
}

std::string rewriteArchive(std::string_view archive,
                           const std::function<std::string(const ArchiveMember&)>& replace) {
  const std::vector<ArchiveMember> members = readArchive(archive);
  std::map<std::uint64_t, std::uint64_t> moved;
  std::string result = ARMAG;
  for (const ArchiveMember& member : members) {
    moved[member.header.data() - archive.data()] = result.size();
    const std::string bytes = member.name.empty() ? std::string(member.bytes) : replace(member);
    result += std::string(member.header)
                  .replace(offsetof(ar_hdr, ar_size), kSizeDigits,
                           fmt::format("{:<{}}", bytes.size(), kSizeDigits));
    result += bytes;
    result.resize(alignUp(result.size(), 2), '\n');
  }
  if (!members.empty() && (members[0].header.starts_with("/ ") || members[0].header.starts_with("/SYM64/")))
    moveIndex(result, members[0], moved);
  return result;
}

}  // namespace nogpu::image
