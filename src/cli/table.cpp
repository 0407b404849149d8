#include "cli/table.hpp"

#include <fmt/core.h>

#include "support/text.hpp"

namespace nogpu::cli {

void printTable(const Table& table, std::string_view indent) {
  // A longer cell pushes the rest of its own row to the right, and not that of every row.
  constexpr std::size_t kWidestColumn = 48;
  std::vector<std::vector<std::string>> lines(1);
  for (const std::string& heading : table.headings)
    lines[0].push_back(heading.substr(heading.starts_with('>') ? 1 : 0));
  for (const Table::Row& row : table.rows) {
    lines.emplace_back();
    for (const std::string& cell : row.cells) lines.back().push_back(printable(cell));
  }
  std::vector<std::size_t> widths(table.headings.size());
  for (const auto& line : lines) {
    for (std::size_t column = 0; column < line.size(); ++column)
      widths[column] = std::max(widths[column], std::min(line[column].size(), kWidestColumn));
  }
  for (const auto& line : lines) {
    std::string text(indent);
    for (std::size_t column = 0; column < line.size(); ++column) {
      text += fmt::format(fmt::runtime(table.headings[column].starts_with('>') ? "{:>{}}  " : "{:<{}}  "),
                          line[column], widths[column]);
    }
    fmt::print("{}\n", text.substr(0, text.find_last_not_of(' ') + 1));
  }
}

}  // namespace nogpu::cli
