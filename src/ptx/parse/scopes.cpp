#include "ptx/parse/scopes.hpp"

#include <algorithm>
#include <charconv>

namespace nogpu::ptx {

bool Scopes::declare(std::string_view name, Symbol symbol) {
  return !scopes_.back().find(name) && scopes_.back().names.emplace(name, symbol).second;
}

bool Scopes::declareRange(std::string_view prefix, Symbol first, std::uint32_t count) {
  return scopes_.back().ranges.emplace(prefix, Range{first, count}).second;
}

std::optional<Symbol> Scopes::find(std::string_view name) const {
  for (std::size_t depth = scopes_.size(); depth > 0; --depth) {
    if (const auto symbol = scopes_[depth - 1].find(name)) return symbol;
  }
  return std::nullopt;
}

std::optional<Symbol> Scopes::Scope::find(std::string_view name) const {
  std::size_t digits = name.size();
  while (digits > 0 && name[digits - 1] >= '0' && name[digits - 1] <= '9') --digits;
  if (const auto range = ranges.find(name.substr(0, digits)); range != ranges.end()) {
    std::uint32_t number = 0;
    const bool numbered = std::from_chars(name.begin() + digits, name.end(), number).ec == std::errc();
    if (numbered && number < range->second.count) {
      Symbol symbol = range->second.first;
      symbol.index += number * registerSlots(symbol.type) * std::max(symbol.count, 1U);
      return symbol;
    }
  }
  const auto found = names.find(name);
  return found == names.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace nogpu::ptx
