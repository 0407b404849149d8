#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/syntax.hpp"

namespace nogpu::ptx {

struct Symbol {
  Operand::Kind kind = Operand::Kind::Absent;
  Type type = Type::None;  // of a register
  std::uint32_t index = 0;
  std::uint32_t count = 0;  // the length of a vector register or of a list of branch targets

  Operand operand(std::string_view name) const {
    return {.kind = kind, .declared = type, .index = index, .text = name};
  }
};

// Register numbers that one register of this type takes.
constexpr std::uint32_t registerSlots(Type type) { return type == Type::B128 ? 2 : 1; }

// The names in view, innermost scope last.
class Scopes {
 public:
  void open() { scopes_.emplace_back(); }
  void close() { scopes_.pop_back(); }

  // Both give false if the innermost scope already has the name.
  bool declare(std::string_view name, Symbol symbol);
  // As in %r<count>. `first` is register 0.
  bool declareRange(std::string_view prefix, Symbol first, std::uint32_t count);

  std::optional<Symbol> find(std::string_view name) const;
  // What the module's own scope holds under that name, which is `symbol` if it held nothing.
  Symbol findOrDeclareOutermost(std::string_view name, Symbol symbol) {
    return scopes_.front().names.try_emplace(name, symbol).first->second;
  }

 private:
  struct Range {
    Symbol first;
    std::uint32_t count;
  };
  struct Scope {
    std::unordered_map<std::string_view, Symbol> names;
    std::unordered_map<std::string_view, Range> ranges;

    std::optional<Symbol> find(std::string_view name) const;
  };
  std::vector<Scope> scopes_{1};
};

}  // namespace nogpu::ptx
