#include "image/origins.hpp"

#include <algorithm>

#include "image/bytes.hpp"

namespace nogpu::image {
namespace {

constexpr std::string_view kMarker = "nogpu-v1:";

}  // namespace

std::string formatOrigins(const std::vector<Origin>& origins) {
  std::string text(kMarker);
  for (const Origin& origin : origins) {
    text += ' ' + targetName(origin.cubin) + (origin.added ? '+' : '<') + targetName(origin.ptx);
  }
  return text;
}

std::string withOrigins(std::string_view identifier, const std::vector<Origin>& origins) {
  const std::string_view own = identifier.substr(0, identifier.rfind(kMarker));
  return std::string(own) + (own.empty() || own.ends_with(' ') ? "" : " ") + formatOrigins(origins);
}

std::vector<Origin> parseOrigins(std::string_view identifier) {
  const std::size_t start = identifier.rfind(kMarker);
  if (start == std::string_view::npos) return {};
  std::vector<Origin> origins;
  for (std::string_view rest = identifier.substr(start + kMarker.size()); rest.starts_with(' ');) {
    const std::string_view word = rest.substr(1, rest.find(' ', 1) - 1);
    rest.remove_prefix(1 + word.size());
    if (word.empty()) continue;
    const std::size_t sign = word.find_first_of("+<");
    const auto cubin = machine::parseTarget(word.substr(0, sign));
    const auto ptx = machine::parseTarget(word.substr(sign + 1));
    if (sign == std::string_view::npos || !cubin || !ptx) failDamaged("its list of added PTX is malformed");
    origins.push_back({*cubin, *ptx, word[sign] == '+'});
  }
  return origins;
}

std::string virtualName(machine::Target target) { return "compute" + targetName(target).substr(2); }

bool isAdded(const FatbinEntry& entry) {
  return (entry.kind == FatbinEntry::Kind::Ptx || entry.kind == FatbinEntry::Kind::Tile) &&
         std::ranges::any_of(parseOrigins(entry.identifier), [&](const Origin& origin) {
           return origin.added && origin.ptx == entry.target;
         });
}

}  // namespace nogpu::image
