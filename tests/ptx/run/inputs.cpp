#include "inputs.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "formats.hpp"

namespace nogpu::ptx::testing {
namespace {

constexpr std::size_t kRandomRows = 2048;
constexpr std::size_t kMostEdgeRows = 4096;

bool isWideFloat(Type type) { return bitsOf(type) >= 16 && !isIntegerOrBits(type); }

std::vector<std::uint64_t> edgesOf(Type type) {
  const unsigned bits = bitsOf(type);
  const std::uint64_t sign = std::uint64_t{1} << (bits - 1);
  if (!isWideFloat(type))
    return {0, 1, 2, 7, 8, 15, 16, 31, 32, 33, 63, 64, 255, 256, sign - 1, sign, sign + 1, ~0ULL, ~1ULL};
  const Format& format = formatOf(type);
  const std::uint64_t one = encode(type, 1.0);
  const std::uint64_t leastNormal = std::uint64_t{1} << format.mantissaBits;
  const std::uint64_t infinity = encode(type, INFINITY);
  std::vector<std::uint64_t> edges;
  for (const std::uint64_t magnitude :
       {std::uint64_t{0}, std::uint64_t{1}, leastNormal - 1, leastNormal, one - leastNormal, one - 1, one,
        one + 1, infinity - 1, infinity, infinity + 1, (sign - 1) ^ 8}) {
    edges.insert(edges.end(), {magnitude, magnitude | sign});
  }
  return edges;
}

// Uniform bits would almost never be a tie, a small count or within a narrower type's range.
std::uint64_t randomValue(Type type, std::mt19937_64& random) {
  const unsigned bits = bitsOf(type);
  const unsigned kind = random() % 8;
  std::uint64_t value = random();
  if (kind == 0) return value;
  // Few leading bits, and then all zeros, all ones or a lone one.
  if (kind < 5) value = (value << (random() % bits)) + (random() % 3) - 1;
  if (!isWideFloat(type))
    return kind % 2 == 0 ? value : (kind == 7 ? -1 : 1) * (truncated(value, bits) >> (random() % bits));
  const Format& format = formatOf(type);
  const int reach = std::min(format.bias(), std::array{4, 20, 70, 155}[random() % 4]);
  const std::uint64_t exponent = format.bias() - reach + (random() % (2 * reach + 1));
  return ((random() % 2) << (bits - 1)) | (exponent << format.mantissaBits) |
         truncated(value, format.mantissaBits);
}

}  // namespace

std::vector<Sources> inputsFor(std::span<const Type> types) {
  std::mt19937_64 random(types.size());
  // One column of elements for each source, which packed sources then take several at a time.
  std::vector<std::vector<std::uint64_t>> columns(types.size());
  const auto addRow = [&](const auto& valueFor) {
    for (std::size_t source = 0; source < types.size(); ++source) {
      const Type element = elementOf(types[source]);
      columns[source].push_back(truncated(valueFor(source, element), bitsOf(element)));
    }
  };
  std::vector<std::vector<std::uint64_t>> edges;
  std::size_t combinations = 1;
  unsigned fewestParts = 4;
  unsigned exhaustiveBits = 0;
  for (const Type type : types) {
    edges.push_back(edgesOf(elementOf(type)));
    combinations *= edges.back().size();
    fewestParts = std::min(fewestParts, partsOf(type));
    if (bitsOf(elementOf(type)) <= 16 && type != Type::Pred) exhaustiveBits += bitsOf(elementOf(type));
  }
  for (std::size_t row = 0; row < std::min(combinations, kMostEdgeRows); ++row) {
    std::size_t rest = combinations <= kMostEdgeRows ? row : random();
    addRow([&](std::size_t source, Type /*element*/) {
      return edges[source][std::exchange(rest, rest / edges[source].size()) % edges[source].size()];
    });
  }
  for (std::size_t row = 0; row < kRandomRows; ++row) {
    addRow([&](std::size_t source, Type element) {
      // Nearly equal or opposite to the source before, so that they cancel.
      if (source == 0 || row % 4 != 0 || types[source] != types[source - 1])
        return randomValue(element, random);
      return (columns[source - 1].back() ^ ((random() % 2) << (bitsOf(element) - 1))) + (random() % 3) - 1;
    });
  }
  for (std::size_t row = 0; row < std::size_t{1} << std::min(exhaustiveBits, 16U); ++row) {
    addRow([&](std::size_t source, Type element) -> std::uint64_t {
      if (bitsOf(element) > 16 || element == Type::Pred) return randomValue(element, random);
      // An odd multiplier permutes the values.
      constexpr std::array<std::uint64_t, 3> kMultipliers{1, 40503, 28657};
      return bitsOf(element) < 16 && source == 1 ? row >> bitsOf(elementOf(types[0])) % 16
                                                 : row * kMultipliers[source % 3];
    });
  }
  const std::size_t length = columns[0].size();
  std::vector<Sources> rows((length / fewestParts / 256 + 1) * 256);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t source = 0; source < types.size(); ++source) {
      for (unsigned part = 0; part < partsOf(types[source]); ++part) {
        rows[row][source] |= columns[source][((row * fewestParts) + part) % length]
                             << (part * bitsOf(elementOf(types[source])));
      }
    }
    rows[row].back() = random() % 2;
  }
  return rows;
}

}  // namespace nogpu::ptx::testing
