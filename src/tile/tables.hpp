#pragma once

// The sections that functions refer to by index.

#include "tile/cursor.hpp"

namespace nogpu::tile {

std::vector<Type> readTypes(Cursor section, int minorVersion);

// The source lines of the functions' operations.
class DebugTable {
 public:
  DebugTable() = default;
  DebugTable(Cursor section, const std::vector<Cursor>& strings);

  // `function` counts from 1. Position 0 is the function's own, and its operations follow in order.
  Location locate(std::uint64_t function, std::size_t position) const;

 private:
  std::vector<std::uint64_t> starts_;
  std::vector<std::uint64_t> entries_;
  std::vector<Location> locations_;
};

struct Tables {
  int minorVersion = 0;
  std::vector<Cursor> strings;
  std::vector<Cursor> constants;
  std::span<const Type> types;
  DebugTable debug;

  std::string_view readString(Cursor& cursor) const { return cursor.pick(strings, "string").rest(); }
  const Type& readType(Cursor& cursor) const { return cursor.pick(types, "type"); }
  std::string_view readConstant(Cursor& cursor) const;
  Attribute readAttribute(Cursor& cursor, unsigned depth = 0) const;
  void skipDictionary(Cursor& cursor, unsigned depth = 0) const;
};

// One entry of the function section, verified against the module's globals.
Kernel readKernel(Cursor& section, const Tables& tables, const Module& module);

}  // namespace nogpu::tile
