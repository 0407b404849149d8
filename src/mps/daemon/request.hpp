#pragma once

#include <map>

#include "mps/daemon/commands.hpp"

namespace nogpu::mps {

// One v3 command, taken apart.
struct Request {
  std::optional<std::string> option(const std::string& key) const {
    const auto found = options.find(key);
    return found != options.end() ? std::optional(found->second) : std::nullopt;
  }
  std::string required(const std::string& key) const {
    if (option(key).value_or("").empty()) refuse("'{}' needs --{}", name, key);
    return options.at(key);
  }
  bool isSet(const std::string& key) const { return parseBoolean(key, option(key).value_or("false")); }
  std::string positional(std::size_t index) const {
    return index < positionals.size() ? positionals[index] : "";
  }

  State& state;
  const Peer& caller;
  std::string name;  // "server create"
  std::vector<std::string> positionals;
  std::map<std::string, std::string> options;  // a flag has the value "true"
};

// The commands that change something. Each gives what it prints.
std::string createServer(const Request& request);
std::string deleteServer(const Request& request);
std::string setServer(const Request& request);
std::string createNamespace(const Request& request);
std::string deleteNamespace(const Request& request);
std::string setNamespace(const Request& request);
std::string createSmPartition(const Request& request);
std::string deleteSmPartition(const Request& request);
std::string switchFeature(const Request& request);
std::string setMemoryAccounting(const Request& request);
std::string setContextShare(const Request& request);
std::string setComputePolicy(const Request& request);

// By State::Feature.
inline constexpr std::array<std::string_view, 2> kFeatureNames{"memacct", "context-share"};

}  // namespace nogpu::mps
