#include "mps/values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace nogpu::mps {
namespace {

constexpr std::string_view kUnits = "KMGT";
constexpr unsigned kBitsPerUnit = 10;

template <typename Number>
std::optional<Number> toNumber(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

int parseInteger(std::string_view what, std::string_view text, int least, int most) {
  const auto value = toNumber<int>(text);
  if (!value || *value < least || *value > most)
    refuse("{} must be a whole number from {} to {}, not '{}'", what, least, most, text);
  return *value;
}

uid_t parseUid(std::string_view text) {
  const auto value = toNumber<uid_t>(text);
  if (!value) refuse("uid must be a user's number, not '{}'", text);
  return *value;
}

double parsePercentage(std::string_view what, std::string_view text) {
  const double value = toNumber<double>(text).value_or(0);
  if (value > 0 && value <= 100) return value;
  refuse("{} must be a number above 0 and up to 100, not '{}'", what, text);
}

bool parseBoolean(std::string_view what, std::string_view text) {
  static constexpr std::array<std::string_view, 6> kSpellings{"true", "false", "on", "off", "1", "0"};
  return parseChoice(what, text, kSpellings) % 2 == 0;
}

std::uint64_t parseSize(std::string_view what, std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  std::string unit(text.substr(digits.size()));
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::toupper(letter); });
  if (unit.ends_with('B')) unit.pop_back();
  const std::size_t place = unit.size() == 1 ? kUnits.find(unit) : std::string_view::npos;
  const unsigned shift = (place + 1) * kBitsPerUnit;
  const auto count = toNumber<std::uint64_t>(digits);
  if (!count || shift == 0 || *count > UINT64_MAX >> shift)
    refuse("{} must be a size such as 4G, 512M or 1024K, not '{}'", what, text);
  return *count << shift;
}

std::string formatSize(std::uint64_t bytes) {
  std::size_t unit = 0;
  std::uint64_t count = bytes >> kBitsPerUnit;
  for (; kUnits[unit] != 'G' && count % (1U << kBitsPerUnit) == 0; ++unit) count >>= kBitsPerUnit;
  return fmt::format("{}{}", count, kUnits[unit]);
}

std::size_t parseChoice(std::string_view what, std::string_view text,
                        std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) refuse("{} must be one of {}, not '{}'", what, fmt::join(choices, ", "), text);
  return found - choices.begin();
}

std::vector<std::string> splitAt(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

}  // namespace nogpu::mps
