// The commands of the legacy shell. At most one server exists, and its process id names it.
#include <algorithm>
#include <climits>

#include "machine/features.hpp"
#include "machine/settings.hpp"
#include "mps/daemon/commands.hpp"
#include "mps/daemon/listing.hpp"

namespace nogpu::mps {
namespace {

struct Call {
  // The name of the server whose process id is this argument.
  std::string server(std::size_t index) const {
    const int pid = parseInteger("the server's pid", arguments[index], 1, INT_MAX);
    const auto found =
        std::ranges::find(state.servers, pid, [](const auto& entry) { return entry.second.pid; });
    if (found == state.servers.end()) refuse("server {} not found", pid);
    return found->first;
  }

  // The limits that a get_ or set_ command is about, and the arguments that follow any server.
  std::pair<Namespace&, Words> limits() const {
    const bool isDefault = name.find("_default_") != std::string_view::npos;
    Server& keeper = isDefault ? state.defaults : state.server(server(0));
    if (name.starts_with("set_"))
      State::requireUser(caller, isDefault ? state.uid : keeper.uid, name, isDefault ? "daemon" : "server");
    return {keeper.namespaces.at(kDefaultNamespace), arguments.subspan(isDefault ? 0 : 1)};
  }

  void requireDaemonOwner() const { State::requireUser(caller, state.uid, name, "daemon"); }
  [[noreturn]] void refuseArguments() const { refuse("bad arguments; usage: {} {}", name, usage); }

  State& state;
  const Peer& caller;
  std::string_view name;
  std::string_view usage;
  Words arguments;
};

std::string quit(const Call& call) {
  call.requireDaemonOwner();
  if (!call.arguments.empty() && (call.arguments.size() != 2 || call.arguments[0] != "-t"))
    call.refuseArguments();
  call.state.quitsAt =
      call.arguments.empty()
          ? Clock::time_point::max()
          : Clock::now() + std::chrono::seconds(parseInteger("the timeout", call.arguments[1], 0, INT_MAX));
  return {};
}

std::string getServerList(const Call& call) {
  return listServers(call.state, "").select({"pid"}).print({.hasHeader = false});
}

std::string getServerStatus(const Call& call) {
  return call.state.isFaulted(call.server(0)) ? "FAULT\n" : "ACTIVE\n";
}

std::string startServer(const Call& call) {
  State& state = call.state;
  const bool splitsDomains = call.arguments.size() == 3;
  if (call.arguments[0] != "-uid" || (splitsDomains && call.arguments[2] != "-mlopart"))
    call.refuseArguments();
  const uid_t uid = parseUid(call.arguments[1]);
  State::requireUser(call.caller, uid, call.name, "server");
  if (splitsDomains && !machine::driverHas(*machine::settings().driver, machine::Feature::MpsPartitions))
    refuse("driver {} does not have -mlopart", machine::settings().driver->branch);
  if (splitsDomains && state.needsPartitions) refuse("-mlopart and static partitioning exclude each other");
  const std::string name = fmt::format("uid_{}", uid);
  if (!state.servers.empty()) {
    const auto [active, server] = *state.servers.begin();
    if (active == name && server.splitsDomains == splitsDomains) return {};
    if (!state.clients.empty()) refuse("server {} is active, and has clients", server.pid);
    if (active == name) refuse("server {} is already active for uid {}", server.pid, uid);
    state.removeServer(active, CUDA_SUCCESS, "");
  }
  state.addServer(name, uid).splitsDomains = splitsDomains;
  return {};
}

std::string getClientList(const Call& call) {
  std::string text;
  for (const ConnectionId id : call.state.clientsOf({call.server(0)}))
    text += fmt::format("{}\n", call.state.clients.at(id).peer.pid);
  return text;
}

std::string getDeviceClientList(const Call& call) {
  return listClients(call.state, call.arguments.empty() ? "" : call.server(0))
      .select({"uuid", "pid"})
      .print({.hasHeader = false});
}

std::string showProcesses(const Call& call) {
  if (!call.arguments.empty() && (call.arguments.size() != 2 || call.arguments[0] != "-p"))
    call.refuseArguments();
  const auto pid = call.arguments.empty()
                       ? std::nullopt
                       : std::optional(parseInteger("the pid", call.arguments[1], 1, INT_MAX));
  Listing listing =
      listClients(call.state, "", pid).select({"pid", "namespace", "server", "uuid", "linux-ns", "command"});
  listing.columns = {"pid", "id", "server", "device", "namespace", "command"};
  for (Listing::Row& row : listing.rows) {
    row[1] = std::to_string(&row - listing.rows.data());
    row[2] = std::to_string(call.state.server(row[2]).pid);
  }
  return listing.print({});
}

std::string queryDevices(const Call& call) {
  const bool isCsv = !call.arguments.empty() && call.arguments.back() == "--csv";
  if (call.arguments.size() == 2 && !isCsv) call.refuseArguments();
  const bool namesServer = call.arguments.size() > (isCsv ? 1 : 0);
  Listing listing = listDevices(call.state, namesServer ? call.server(0) : "");
  for (Listing::Row& row : listing.rows) {
    if (!row[1].empty()) row[1] = std::to_string(call.state.server(row[1]).pid);
  }
  return listing.print({isCsv});
}

// It prints the CUDA result.
std::string endClient(const Call& call) {
  call.server(0);
  terminateClient(call.state, call.caller, parseInteger("the client's pid", call.arguments[1], 1, INT_MAX),
                  call.name);
  return "0\n";
}

std::string threadPercentage(const Call& call) {
  const auto [limits, values] = call.limits();
  if (!values.empty()) limits.threadPercentage = parsePercentage("the percentage", values[0]);
  return fmt::format("{:.1f}\n", limits.threadPercentage.value_or(100));
}

std::string memoryLimit(const Call& call) {
  const auto [limits, values] = call.limits();
  const int gpu = call.state.findGpu(values[0]);
  if (values.size() == 1)
    return formatSize(limits.memoryLimitOn.contains(gpu) ? limits.memoryLimitOn.at(gpu) : 0) + '\n';
  const std::uint64_t bytes = limits.memoryLimitOn[gpu] = parseSize("the limit", values[1]);
  if (bytes == 0) limits.memoryLimitOn.erase(gpu);
  return {};
}

// Unlike the other defaults, it also reaches the new clients of a server that is running.
std::string clientPriority(const Call& call) {
  const auto [limits, values] = call.limits();
  if (values.empty()) return fmt::format("{}\n", limits.priority.value_or(0));
  limits.priority = parseInteger("the priority", values[0], 0, 1);
  for (auto& [name, server] : call.state.servers)
    server.namespaces.at(kDefaultNamespace).priority = limits.priority;
  return {};
}

void requirePartitioning(const Call& call) {
  if (!call.state.needsPartitions) refuse("'{}' needs a daemon that was started with -S", call.name);
}

std::string changePartition(const Call& call) {
  requirePartitioning(call);
  call.requireDaemonOwner();
  const std::string& verb = call.arguments[0];
  if (verb != "add" && verb != "rm") call.refuseArguments();
  const int gpu = call.state.findGpu(call.arguments[1]);
  const std::string& last = call.arguments[2];
  if (verb == "rm") {
    deletePartition(call.state, "", gpu, last.substr(last.find('/') + 1));
    return {};
  }
  const Partition& made =
      createPartition(call.state, "", gpu, "", {.chunks = parseInteger("chunks", last, 1, SHRT_MAX)});
  return fmt::format("{}/{}\n", uuidOf(gpu), made.id);
}

std::string showPartitions(const Call& call) {
  requirePartitioning(call);
  Listing listing{{"gpu", "partition", "free-chunks", "used-chunks", "free-sms", "used-sms", "clients"}};
  for (const int gpu : call.state.gpus) {
    const PartitionTable& table = call.state.table("", gpu);
    const auto freeSms = static_cast<int>(table.ownedBy("").count());
    listing.rows.push_back({uuidOf(gpu), "", std::to_string(table.freeChunks()),
                            std::to_string(table.chunkCount() - table.freeChunks()), std::to_string(freeSms),
                            std::to_string(machine::settings().gpu->smCount - freeSms), ""});
    for (const auto& [id, partition] : table.partitions()) {
      listing.rows.push_back({uuidOf(gpu), id, "", std::to_string(partition.chunks), "",
                              std::to_string(table.ownedBy(id).count()),
                              countClients(call.state, "", gpu, id) > 0 ? "Yes" : "No"});
    }
  }
  return listing.print({});
}

std::string help(const Call& call);

struct Command {
  std::string_view name;
  std::size_t leastArguments;
  std::size_t mostArguments;
  std::string_view usage;
  std::string (*run)(const Call&);
};

// clang-format off
constexpr auto kCommands = std::to_array<Command>({
  {"help", 0, 0, "", help},
  {"quit", 0, 2, "[-t SECONDS]", quit},
  {"get_server_list", 0, 0, "", getServerList},
  {"get_server_status", 1, 1, "PID", getServerStatus},
  {"start_server", 2, 3, "-uid N [-mlopart]", startServer},
  {"get_client_list", 1, 1, "PID", getClientList},
  {"get_device_client_list", 0, 1, "[PID]", getDeviceClientList},
  {"ps", 0, 2, "[-p PID]", showProcesses},
  {"device_query", 0, 2, "[PID] [--csv]", queryDevices},
  {"terminate_client", 2, 2, "SERVER-PID CLIENT-PID", endClient},
  {"set_default_active_thread_percentage", 1, 1, "N", threadPercentage},
  {"get_default_active_thread_percentage", 0, 0, "", threadPercentage},
  {"set_active_thread_percentage", 2, 2, "PID N", threadPercentage},
  {"get_active_thread_percentage", 1, 1, "PID", threadPercentage},
  {"set_default_device_pinned_mem_limit", 2, 2, "DEVICE SIZE", memoryLimit},
  {"get_default_device_pinned_mem_limit", 1, 1, "DEVICE", memoryLimit},
  {"set_device_pinned_mem_limit", 3, 3, "PID DEVICE SIZE", memoryLimit},
  {"get_device_pinned_mem_limit", 2, 2, "PID DEVICE", memoryLimit},
  {"set_default_client_priority", 1, 1, "0|1", clientPriority},
  {"get_default_client_priority", 0, 0, "", clientPriority},
  {"sm_partition", 3, 3, "add UUID CHUNKS | rm UUID ID", changePartition},
  {"lspart", 0, 0, "", showPartitions},
});
// clang-format on

std::string help(const Call& /*call*/) {
  std::string text;
  for (const Command& command : kCommands) text += fmt::format("{} {}\n", command.name, command.usage);
  return text;
}

}  // namespace

std::string runCommandV2(State& state, const Peer& caller, Words words) {
  const auto* command = std::ranges::find(kCommands, words[0], &Command::name);
  if (command == kCommands.end())
    refuse("unknown command '{}' in MPS v2; `help` lists them, and a daemon started with -p 3 has v3's",
           words[0]);
  const Call call{state, caller, command->name, command->usage, words.subspan(1)};
  if (call.arguments.size() < command->leastArguments || call.arguments.size() > command->mostArguments)
    call.refuseArguments();
  return command->run(call);
}

}  // namespace nogpu::mps
