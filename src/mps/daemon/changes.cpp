// The v3 commands that change something, and their refusals.
#include <algorithm>
#include <climits>

#include "machine/cgroups.hpp"
#include "mps/daemon/request.hpp"
#include "mps/socket.hpp"

namespace nogpu::mps {
namespace {

constexpr std::size_t kLongestName = 64;
constexpr std::chrono::microseconds kShortestSlice{100};

std::string checkName(const char* kind, const std::string& name) {
  if (name.empty() || name.size() > kLongestName ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    refuse("a {} name has 1 to {} of the characters a-z, 0-9 and _, unlike '{}'", kind, kLongestName, name);
  }
  if (name == kSocketName) refuse("the name '{}' is taken by the socket", name);
  return name;
}

Server& ownServer(const Request& request, const std::string& name) {
  Server& server = request.state.server(name);
  State::requireUser(request.caller, server.uid, request.name, "server");
  return server;
}

void requireDaemonOwner(const Request& request) {
  State::requireUser(request.caller, request.state.uid, request.name, "daemon");
}

void requireAnOption(const Request& request) {
  if (request.options.size() == request.options.count("server"))
    refuse("'{}' needs at least one option", request.name);
}

void requireNoClients(const Request& request, const Route& route, std::string_view change) {
  const std::size_t count = request.state.clientsOf(route).size();
  if (count == 0) return;
  refuse("cannot {} while {} '{}' has {} attached client{}", change,
         route.space.empty() ? "server" : "namespace", route.space.empty() ? route.server : route.space,
         count, count == 1 ? "" : "s");
}

// The server may be an option, or follow the namespace's name.
Route routeIn(const Request& request) {
  return {request.positionals.size() > 1 ? request.positional(1) : request.required("server"),
          request.positional(0)};
}

// False if the request names none.
bool setLimits(const Request& request, Namespace& space) {
  const auto memory = request.option("pinned-memory-limit");
  const auto threads = request.option("active-thread-percentage");
  const auto priority = request.option("client-priority");
  if (memory) space.memoryLimit = parseSize("pinned-memory-limit", *memory);
  if (threads) space.threadPercentage = parseInteger("active-thread-percentage", *threads, 1, 100);
  if (priority) space.priority = parseInteger("client-priority", *priority, 0, 1);
  return memory || threads || priority;
}

void bindPartition(const Request& request, const Route& route) {
  State& state = request.state;
  const int gpu = state.findGpu(request.required("device"));
  const std::string name = request.required("sm-partition");
  const PartitionTable& table = state.table(route.server, gpu);
  if (name == "none") {
    state.space(route).partitionOn.erase(gpu);
  } else if (table.partitions().contains(name)) {
    state.space(route).partitionOn[gpu] = name;
  } else {
    refuse("there is no SM partition '{}' on this device", name);
  }
}

}  // namespace

std::string createServer(const Request& request) {
  State& state = request.state;
  const auto uid = request.option("uid");
  if (!uid && request.positionals.empty()) refuse("'server create' needs a name or --uid");
  const uid_t owner = uid ? parseUid(*uid) : request.caller.uid;
  State::requireUser(request.caller, owner, request.name, "server");
  const std::string name = request.positionals.empty() ? fmt::format("uid_{}", owner) : request.positional(0);
  // Or one user could take the name that another's clients are sent to.
  if (name.starts_with("uid_") && name != fmt::format("uid_{}", owner)) requireDaemonOwner(request);
  Server& server = state.addServer(checkName("server", name), owner);
  server.splitsDomains = request.isSet("locality-domains");
  if (const auto devices = request.option("allowed-devices")) {
    server.gpus.clear();
    for (const std::string& id : splitAt(*devices, ", ")) {
      if (std::ranges::count(server.gpus, state.findGpu(id)) > 0)
        refuse("allowed-devices names '{}' twice", id);
      server.gpus.push_back(state.findGpu(id));
    }
    if (server.gpus.empty()) refuse("allowed-devices names no device");
  }
  return fmt::format("Server '{}' created\n", name);
}

std::string deleteServer(const Request& request) {
  const std::string name = request.positional(0);
  ownServer(request, name);
  if (!request.isSet("force")) requireNoClients(request, {name}, "delete it without --force");
  request.state.removeServer(name, CUDA_ERROR_MPS_CLIENT_TERMINATED, "this client's MPS server was deleted");
  return fmt::format("Server '{}' deleted\n", name);
}

std::string setServer(const Request& request) {
  const State& state = request.state;
  const std::string name = request.positional(0);
  Server& server = ownServer(request, name);
  requireAnOption(request);
  if (setLimits(request, server.namespaces.at(kDefaultNamespace)))
    requireNoClients(request, {name, kDefaultNamespace}, "change its limits");
  if (const auto uid = request.option("uid")) {
    requireNoClients(request, {name}, "change its owner");
    server.uid = parseUid(*uid);
    State::requireUser(request.caller, server.uid, request.name, "server");
    state.checkOwner(server.uid);
  }
  if (request.option("locality-domains")) {
    requireNoClients(request, {name}, "change locality-domains");
    server.splitsDomains = request.isSet("locality-domains");
    const auto hasPartitions = [](const auto& table) { return !table.second.partitions().empty(); };
    if (server.splitsDomains && std::ranges::any_of(server.tables, hasPartitions))
      refuse("server '{}' has SM partitions, which exclude locality domains", name);
  }
  if (const auto percentage = request.option("timeslice-pct")) {
    requireNoClients(request, {name}, "change timeslice-pct");
    server.slicePercentage = parseInteger("timeslice-pct", *percentage, 1, 100);
    if (state.sliceOf(server) < kShortestSlice) {
      refuse("timeslice-pct={} gives a slice of {} us, under the device's minimum of {} us", *percentage,
             state.sliceOf(server).count(), kShortestSlice.count());
    }
  }
  return fmt::format("Server '{}' updated\n", name);
}

std::string createNamespace(const Request& request) {
  const Route route = routeIn(request);
  if (!ownServer(request, route.server).namespaces.try_emplace(checkName("namespace", route.space)).second)
    refuse("namespace '{}' already exists on server '{}'", route.space, route.server);
  return fmt::format("Namespace '{}' created on server '{}'\n", route.space, route.server);
}

std::string deleteNamespace(const Request& request) {
  State& state = request.state;
  const Route route = routeIn(request);
  Server& server = ownServer(request, route.server);
  state.space(route);
  if (route.space == kDefaultNamespace) refuse("the default namespace cannot be deleted");
  if (!request.isSet("force")) requireNoClients(request, route, "delete it without --force");
  for (const ConnectionId client : state.clientsOf(route))
    state.terminate(client, CUDA_ERROR_MPS_CLIENT_TERMINATED, "this client's MPS namespace was deleted");
  server.namespaces.erase(route.space);
  return fmt::format("Namespace '{}' deleted from server '{}'\n", route.space, route.server);
}

std::string setNamespace(const Request& request) {
  const Route route = routeIn(request);
  ownServer(request, route.server);
  Namespace& space = request.state.space(route);
  requireAnOption(request);
  requireNoClients(request, route, "change it");
  setLimits(request, space);
  if (request.option("device") || request.option("sm-partition")) bindPartition(request, route);
  if (const auto cgroup = request.option("cgroup")) space.cgroup = machine::plainCgroup(*cgroup);
  if (const auto depth = request.option("cgroup-depth"))
    space.cgroupDepth = parseInteger("cgroup-depth", *depth, 0, INT_MAX);
  return fmt::format("Namespace '{}' updated\n", route.space);
}

std::string createSmPartition(const Request& request) {
  State& state = request.state;
  const std::string server = request.required("server");
  const std::string name = request.positional(0);
  ownServer(request, server);
  // Schedulers name partitions after containers and devices, so these names are freer than the others.
  const auto isAllowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (name.empty() || name == "none" || name.size() > kLongestName || !std::ranges::all_of(name, isAllowed))
    refuse("an SM partition name has 1 to {} letters, digits, _ or -, and is not 'none', unlike '{}'",
           kLongestName, name);
  const int gpu = state.findGpu(request.required("device"));
  const std::string most = request.option("max-chunks").value_or("0");
  const Partition& made = createPartition(
      state, server, gpu, name,
      {.chunks = parseInteger("chunks", request.required("chunks"), 1, SHRT_MAX),
       .includesRemainder = request.isSet("include-remainder"),
       .isShareable = request.isSet("shareable"),
       .mostChunks = most == "unlimited" ? INT_MAX : parseInteger("max-chunks", most, 0, SHRT_MAX)});
  return fmt::format(
      "SM partition '{0}' created on device {1} (sm-count={2})\nCUDA_MPS_SM_PARTITION={1}/{3}\n", name,
      uuidOf(gpu), state.table(server, gpu).ownedBy(name).count(), made.id);
}

std::string deleteSmPartition(const Request& request) {
  const std::string server = request.required("server");
  ownServer(request, server);
  const int gpu = request.state.findGpu(request.required("device"));
  deletePartition(request.state, server, gpu, request.positional(0));
  return fmt::format("SM partition '{}' deleted from device {}\n", request.positional(0), uuidOf(gpu));
}

std::string switchFeature(const Request& request) {
  requireDaemonOwner(request);
  const bool enables = request.name.ends_with("enable");
  const auto feature =
      static_cast<State::Feature>(parseChoice("the feature", request.positional(0), kFeatureNames));
  request.state.disabledFeatures.erase(feature);
  if (!enables) request.state.disabledFeatures.insert(feature);
  return fmt::format("Feature '{}' {}\n", request.positional(0), enables ? "enabled" : "disabled");
}

std::string setMemoryAccounting(const Request& request) {
  requireDaemonOwner(request);
  requireAnOption(request);
  if (request.option("audit-log")) request.state.auditsMemory = request.isSet("audit-log");
  if (request.option("force-polling")) request.state.pollsMemory = request.isSet("force-polling");
  return {};
}

std::string setContextShare(const Request& request) {
  requireDaemonOwner(request);
  requireAnOption(request);
  request.state.startsServersOnDemand = request.isSet("default-socket");
  return {};
}

std::string setComputePolicy(const Request& request) {
  State& state = request.state;
  requireDaemonOwner(request);
  requireAnOption(request);
  if (!state.servers.empty())
    refuse("cannot change the compute policy while a server exists: delete '{}' first",
           state.servers.begin()->first);
  if (const auto slice = request.option("timeslice"))
    state.policy.slice = parseChoice("timeslice", *slice, ComputePolicy::kSliceNames);
  if (const auto level = request.option("timeslice-yield-level"))
    state.policy.yieldLevel = parseInteger("timeslice-yield-level", *level, 1, 2);
  return {};
}

}  // namespace nogpu::mps
