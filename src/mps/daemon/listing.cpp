#include "mps/daemon/listing.hpp"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "machine/gpu_status.hpp"
#include "machine/visible_devices.hpp"
#include "support/files.hpp"

namespace nogpu::mps {
namespace {

// A process chooses its own name, so that must not be able to add a row or a field. NVIDIA's list of devices
// does spill into further fields.
std::string cell(std::string text, std::string_view column, bool isCsv) {
  if (text.empty()) return "-";
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  if (!isCsv || column == "allowed-devices" || text.find_first_of(",\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

template <typename Value>
std::string orEmpty(const std::optional<Value>& value) {
  return value ? fmt::to_string(*value) : "";
}

std::string yesOrNo(bool value) { return value ? "true" : "false"; }

std::vector<std::string> serverNames(State& state, const std::string& only) {
  if (!only.empty()) state.server(only);
  std::vector<std::string> names;
  for (const auto& [name, server] : state.servers) {
    if (only.empty() || name == only) names.push_back(name);
  }
  return names;
}

std::string statusOf(State& state, const std::string& name) {
  if (state.server(name).isStopped) return "Stopped";
  return state.isFaulted(name) ? "Fault" : "Ready";
}

// Among the server's devices.
std::size_t ordinalOf(const Server& server, const Seat& seat) {
  const std::size_t parts = seat.domain ? machine::localityDomains(*machine::settings().gpu).size() : 1;
  return ((std::ranges::find(server.gpus, seat.gpu) - server.gpus.begin()) * parts) + seat.domain.value_or(0);
}

std::string commandOf(int pid) {
  constexpr std::size_t kLongest = 256;
  const std::string words = readFile(fmt::format("/proc/{}/cmdline", pid)).value_or("").substr(0, kLongest);
  return fmt::to_string(fmt::join(splitAt(words, {"\0", 1}), " "));
}

std::string pidNamespaceOf(int pid) {
  struct stat status{};
  return stat(fmt::format("/proc/{}/ns/pid", pid).c_str(), &status) == 0 ? std::to_string(status.st_ino) : "";
}

}  // namespace

ListFormat ListFormat::parse(std::string_view text) {
  std::vector<std::string> words = splitAt(text, ",");
  const bool hasHeader = std::erase(words, "noheader") == 0;
  if (words.size() != 1 || (words[0] != "csv" && words[0] != "table"))
    refuse("format must be table or csv, and then perhaps ,noheader, not '{}'", text);
  return {words[0] == "csv", hasHeader};
}

std::string Listing::print(ListFormat format) const {
  std::vector<Row> lines = rows;
  if (format.hasHeader) {
    Row& heading = *lines.insert(lines.begin(), columns);
    for (std::string& name : heading) {
      if (!format.isCsv)
        std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
    }
  }
  std::vector<std::size_t> widths(columns.size());
  for (Row& line : lines) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      line[i] = cell(line[i], columns[i], format.isCsv);
      widths[i] = std::max(widths[i], line[i].size());
    }
  }
  std::string text;
  for (Row& line : lines) {
    for (std::size_t i = 0; i + 1 < columns.size() && !format.isCsv; ++i) line[i].resize(widths[i], ' ');
    text += fmt::format("{}\n", fmt::join(line, format.isCsv ? "," : "  "));
  }
  return text;
}

std::string Listing::value(std::string_view column) const {
  return cell(select({std::string(column)}).rows.at(0)[0], column, false) + '\n';
}

Listing Listing::select(const Row& chosen) const {
  const std::vector<std::string_view> known(columns.begin(), columns.end());
  Listing narrow{chosen, std::vector<Row>(rows.size())};
  for (const std::string& column : chosen) {
    const std::size_t index = parseChoice("the field", column, known);
    for (std::size_t row = 0; row < rows.size(); ++row) narrow.rows[row].push_back(rows[row][index]);
  }
  return narrow;
}

Listing Listing::without(const Row& dropped) const {
  Row kept = columns;
  std::erase_if(kept, [&](const std::string& column) { return std::ranges::count(dropped, column) > 0; });
  return select(kept);
}

Listing listServers(State& state, const std::string& name) {
  Listing listing{
      {"name", "uid", "pid", "status", "pipe-directory", "allowed-devices", "context-ids", "timeslice-pct"}};
  for (const std::string& each : serverNames(state, name)) {
    const Server& server = state.server(each);
    std::vector<std::string> uuids(server.gpus.size());
    std::ranges::transform(server.gpus, uuids.begin(), uuidOf);
    listing.rows.push_back({each, std::to_string(server.uid),
                            server.pid != 0 ? std::to_string(server.pid) : "", statusOf(state, each),
                            state.directoryOf({each}), fmt::to_string(fmt::join(uuids, ",")), "",
                            server.slicePercentage ? orEmpty(server.slicePercentage) : "unset"});
  }
  return listing;
}

Listing listNamespaces(State& state, const Route& route) {
  Listing listing{{"name", "server", "server-status", "pinned-memory-limit", "active-thread-percentage",
                   "client-priority", "cgroup", "cgroup-depth", "pipe-directory", "device", "sm-partition"}};
  for (const std::string& server : serverNames(state, route.server)) {
    for (const auto& [name, space] : state.server(server).namespaces) {
      if (!route.space.empty() && name != route.space) continue;
      const auto addRow = [&, &name = name, &space = space](const std::string& device,
                                                            const std::string& partition) {
        listing.rows.push_back(
            {name, server, statusOf(state, server), space.memoryLimit ? formatSize(*space.memoryLimit) : "",
             orEmpty(space.threadPercentage), orEmpty(space.priority), orEmpty(space.cgroup),
             orEmpty(space.cgroupDepth), state.directoryOf({server, name}), device, partition});
      };
      if (space.partitionOn.empty()) addRow("", "");
      for (const auto& [gpu, partition] : space.partitionOn) addRow(uuidOf(gpu), partition);
    }
  }
  if (listing.rows.empty() && !route.space.empty()) refuse("namespace '{}' not found", route.space);
  return listing;
}

Listing listClients(State& state, const std::string& serverName, std::optional<int> pid) {
  if (!serverName.empty()) state.server(serverName);
  Listing listing{{"pid", "server", "device", "namespace", "command", "pci-id", "linux-ns", "uuid",
                   "sm-partition", "sm-count", "pace", "busy"}};
  for (const ConnectionId id : state.clientsOf({serverName})) {
    const AttachedClient& client = state.clients.at(id);
    if (client.peer.pid != pid.value_or(client.peer.pid)) continue;
    for (const Seat& seat : client.seats) {
      listing.rows.push_back({std::to_string(client.peer.pid), client.route.server,
                              std::to_string(ordinalOf(state.server(client.route.server), seat)),
                              client.route.space, commandOf(client.peer.pid),
                              machine::GpuStatus(seat.gpu).busId(), pidNamespaceOf(client.peer.pid),
                              machine::uuidOfPart(seat.gpu, seat.domain), seat.partition,
                              std::to_string(seat.granted.sms.count()),
                              fmt::format("{:.3f}", seat.granted.pace), yesOrNo(seat.isBusy)});
    }
  }
  if (pid && listing.rows.empty()) refuse("client {} not found", *pid);
  return listing;
}

Listing listDevices(State& state, const std::string& serverName) {
  const machine::GpuProfile& profile = *machine::settings().gpu;
  const auto domains = machine::localityDomains(profile);
  Listing listing{
      {"ordinal", "server", "pci id", "device uuid", "name", "total sms", "total chunks", "attributes"}};
  std::vector<std::string> names = serverNames(state, serverName);
  if (names.empty()) names.emplace_back();
  for (const std::string& name : names) {
    const Server& server = name.empty() ? state.defaults : state.server(name);
    const bool splits = server.splitsDomains && domains.size() > 1;
    int ordinal = 0;
    for (const int gpu : server.gpus) {
      for (std::size_t id = 0; id < (splits ? domains.size() : 1); ++id) {
        const auto domain = splits ? std::optional<int>(id) : std::nullopt;
        listing.rows.push_back(
            {std::to_string(ordinal++), name, machine::GpuStatus(gpu).busId(),
             machine::uuidOfPart(gpu, domain), machine::nameOfPart(profile.name, domain),
             std::to_string(splits ? domains[id].stable.count() : profile.smCount),
             splits || profile.sm < 80 ? "" : std::to_string(server.tables.at(gpu).chunkCount()),
             splits ? "MLOPart" : ""});
      }
    }
  }
  return listing;
}

Listing listPartitions(State& state, const std::string& serverName, std::optional<int> gpu) {
  Listing listing{{"server", "device", "name", "chunks", "sm-count", "include-remainder", "shareable",
                   "max-chunks", "contract timeout", "status", "visible-uuid"}};
  for (const std::string& server : serverNames(state, serverName)) {
    for (const int each : state.server(server).gpus) {
      if (each != gpu.value_or(each)) continue;
      const PartitionTable& table = state.table(server, each);
      for (const auto& [name, partition] : table.partitions()) {
        listing.rows.push_back(
            {server, uuidOf(each), name, std::to_string(partition.chunks),
             std::to_string(table.ownedBy(name).count()), yesOrNo(partition.includesRemainder),
             yesOrNo(partition.isShareable),
             partition.mostChunks == INT_MAX ? "unlimited" : std::to_string(partition.mostChunks),
             partition.mostChunks != 0 ? fmt::format("{}s", kContractTimeout.count()) : "",
             state.server(server).isStopped ? "configured" : "created", partition.id});
      }
      listing.rows.push_back({server, uuidOf(each), "", std::to_string(table.freeChunks()),
                              std::to_string(table.ownedBy("").count()), "", "", "", "", "unallocated", ""});
    }
  }
  return listing;
}

Listing listSlices(State& state, const std::string& serverName) {
  Listing listing{{"server", "device", "holds-gpu", "slices", "granted-us", "preempted", "yielded"}};
  for (const std::string& server : serverNames(state, serverName)) {
    for (const int gpu : state.server(server).gpus) {
      const TimeSlicer& slicer = state.slicers[gpu];
      const TimeSlicer::Counts counts = slicer.countsOf(server);
      listing.rows.push_back({server, uuidOf(gpu), yesOrNo(slicer.holder() == server),
                              std::to_string(counts.slices), std::to_string(counts.granted.count()),
                              std::to_string(counts.preempted), std::to_string(counts.yielded)});
    }
  }
  return listing;
}

}  // namespace nogpu::mps
