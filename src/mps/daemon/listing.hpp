#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mps/daemon/state.hpp"

namespace nogpu::mps {

struct ListFormat {
  // From "table" or "csv", with or without ",noheader".
  static ListFormat parse(std::string_view text);

  bool isCsv = false;
  bool hasHeader = true;
};

// What a `list` command prints, and a `get` command picks from.
struct Listing {
  using Row = std::vector<std::string>;

  std::string print(ListFormat format) const;
  // Of the first row.
  std::string value(std::string_view column) const;
  // Keeps only these columns, in this order.
  Listing select(const Row& chosen) const;
  Listing without(const Row& dropped) const;

  Row columns;
  std::vector<Row> rows;
};

// An empty name matches all. One that does not exist is refused.
Listing listServers(State& state, const std::string& name);
Listing listNamespaces(State& state, const Route& route);
Listing listClients(State& state, const std::string& serverName, std::optional<int> pid = std::nullopt);
Listing listDevices(State& state, const std::string& serverName);
Listing listPartitions(State& state, const std::string& serverName, std::optional<int> gpu);
Listing listSlices(State& state, const std::string& serverName);

}  // namespace nogpu::mps
