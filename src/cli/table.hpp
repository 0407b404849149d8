#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nogpu::cli {

enum class Tone : std::uint8_t { Plain, Good, Bad, Muted };

struct Table {
  struct Row {
    std::vector<std::string> cells;
    Tone tone = Tone::Plain;  // only a page shows it
  };
  // A heading that starts with '>' marks a column of numbers, which is aligned to the right.
  std::vector<std::string> headings;
  std::vector<Row> rows;
};

// Control characters in the cells are escaped.
void printTable(const Table& table, std::string_view indent = "");

}  // namespace nogpu::cli
