// Which server, namespace, devices and SMs a new client gets.
#include <algorithm>
#include <numeric>

#include "machine/cgroups.hpp"
#include "machine/settings.hpp"
#include "machine/visible_devices.hpp"
#include "mps/daemon/clients.hpp"

namespace nogpu::mps {
namespace {

constexpr CUresult kRefused = CUDA_ERROR_MPS_CONNECTION_FAILED;
constexpr int kMostClients = 60;  // on a device
constexpr int kUsualConnections = 2;
constexpr int kMostConnectionsEach = 32;

class Attachment {
 public:
  Attachment(State& state, const AttachRequest& request) : state_(state), request_(request) {}

  // False if it must wait for another user's server.
  bool findServer() {
    const std::string_view model = machine::settings().gpu->id;
    if (variable("gpu") != model) {
      fail(kRefused, "the MPS daemon in {} was started with --gpu {}, and this process with --gpu {}",
           state_.pipeDirectory.string(), model, variable("gpu").value_or(""));
    }
    if (state_.quitsAt) fail(CUDA_ERROR_MPS_SERVER_NOT_READY, "the MPS daemon is quitting");
    client_.peer = request_.peer;
    client_.cgroup = variable("cgroup").value_or("/");
    Route& route = client_.route = request_.route.server.empty() ? routeByCgroup() : request_.route;
    if (route.server.empty() && !startOwnServer()) return false;
    if (route.space.empty()) route.space = kDefaultNamespace;
    Server& server = state_.server(route.server);
    if (!mayUse(server))
      fail(kRefused, "MPS server '{}' belongs to uid {}, not {}", route.server, server.uid, client_.peer.uid);
    server.isStopped = false;
    return true;
  }

  AttachedClient seat() && {
    const Namespace& space = state_.space(client_.route);
    const auto priority = setting("CUDA_MPS_CLIENT_PRIORITY");
    client_.priority =
        priority ? parseInteger("CUDA_MPS_CLIENT_PRIORITY", *priority, 0, 1) : space.priority.value_or(0);
    const auto connections = setting("CUDA_DEVICE_MAX_CONNECTIONS");
    client_.connections =
        connections ? parseInteger("CUDA_DEVICE_MAX_CONNECTIONS", *connections, 1, kMostConnectionsEach)
                    : kUsualConnections;
    chooseDevices();
    choosePartitions(space);
    limitMemory(space);
    for (Seat& seat : client_.seats) {
      checkRoom(seat);
      chooseSms(seat, space);
    }
    return std::move(client_);
  }

 private:
  std::optional<std::string> variable(const char* name) const {
    const auto found = request_.variables.find(name);
    return found != request_.variables.end() ? std::optional(found->second) : std::nullopt;
  }

  // For a variable that means nothing when it is empty.
  std::optional<std::string> setting(const char* name) const {
    return variable(name) == "" ? std::nullopt : variable(name);
  }

  bool mayUse(const Server& server) const { return state_.isMultiuser || server.uid == client_.peer.uid; }

  // The namespace whose cgroup is nearest above the client's.
  Route routeByCgroup() const {
    Route route;
    std::optional<int> nearest;
    for (const auto& [serverName, server] : state_.servers) {
      for (const auto& [name, space] : server.namespaces) {
        const auto depth = space.cgroup && mayUse(server) ? machine::depthBelow(*space.cgroup, client_.cgroup)
                                                          : std::nullopt;
        if (!depth || *depth > space.cgroupDepth.value_or(*depth) || (nearest && *nearest <= *depth))
          continue;
        nearest = depth;
        route = {serverName, name};
      }
    }
    return route;
  }

  bool startOwnServer() {
    const uid_t owner = state_.isMultiuser ? state_.uid : client_.peer.uid;
    const std::string& name = client_.route.server = fmt::format("uid_{}", owner);
    if (state_.servers.contains(name)) return true;
    if (!state_.startsServersOnDemand || !state_.hasFeature(State::Feature::ContextShare)) {
      fail(kRefused,
           "the MPS daemon starts no server on demand; point CUDA_MPS_PIPE_DIRECTORY at a server or a "
           "namespace");
    }
    if (state_.uid != 0 && owner != state_.uid)
      fail(kRefused, "the MPS daemon in {} serves only uid {}", state_.pipeDirectory.string(), state_.uid);
    if (state_.protocol == 2 && !state_.servers.empty()) {
      if (!state_.clients.empty()) return false;
      state_.removeServer(std::string(state_.servers.begin()->first), kRefused, "");
    }
    state_.addServer(name, owner);
    return true;
  }

  std::vector<std::string> uuids() const {
    std::vector<std::string> all;
    all.reserve(client_.seats.size());
    for (const Seat& seat : client_.seats) all.push_back(machine::uuidOfPart(seat.gpu, seat.domain));
    return all;
  }

  void chooseDevices() {
    const Server& server = state_.server(client_.route.server);
    const auto domains = static_cast<int>(machine::localityDomains(*machine::settings().gpu).size());
    const bool splits = server.splitsDomains && domains > 1;
    for (const int gpu : server.gpus) {
      for (int domain = 0; domain < (splits ? domains : 1); ++domain)
        client_.seats.push_back({gpu, splits ? std::optional(domain) : std::nullopt});
    }
    const auto list = variable("CUDA_VISIBLE_DEVICES");
    if (!list) return;
    std::vector<Seat> visible;
    for (const int index : machine::chooseDevices(*list, uuids())) visible.push_back(client_.seats[index]);
    client_.seats = std::move(visible);
  }

  void choosePartitions(const Namespace& space) {
    constexpr CUresult kCode = CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
    const auto isBound = [&](const Seat& seat) { return space.partitionOn.contains(seat.gpu); };
    for (Seat& seat : client_.seats) {
      if (isBound(seat)) seat.partition = space.partitionOn.at(seat.gpu);
    }
    const bool allBound = std::ranges::all_of(client_.seats, isBound);
    for (const std::string& item :
         splitAt(allBound ? "" : variable("CUDA_MPS_SM_PARTITION").value_or(""), ",")) {
      const std::size_t slash = item.find('/');
      const auto index = machine::findDevice(item.substr(0, slash), uuids());
      if (!index || slash == std::string::npos)
        fail(kCode, "CUDA_MPS_SM_PARTITION must be a visible GPU's UUID, a slash and an id, not '{}'", item);
      Seat& seat = client_.seats[*index];
      if (isBound(seat)) continue;
      const auto& all = tableOf(seat).partitions();
      const auto found =
          std::ranges::find(all, item.substr(slash + 1), [](const auto& row) { return row.second.id; });
      if (found == all.end())
        fail(kCode, "MPS server '{}' has no SM partition '{}' (CUDA_MPS_SM_PARTITION)", client_.route.server,
             item);
      seat.partition = found->first;
    }
    std::erase_if(client_.seats, [&](const Seat& seat) {
      return seat.partition.empty() && (state_.needsPartitions || tableOf(seat).ownedBy("").none());
    });
    if (client_.seats.empty())
      fail(kCode, "this MPS server has SMs only in partitions: set CUDA_MPS_SM_PARTITION");
  }

  void limitMemory(const Namespace& space) {
    const machine::GpuProfile& gpu = *machine::settings().gpu;
    for (Seat& seat : client_.seats) {
      const std::uint64_t capacity =
          gpu.memoryBytes / (seat.domain ? machine::localityDomains(gpu).size() : 1);
      const auto own = space.memoryLimitOn.find(seat.gpu);
      seat.memoryLimit = std::min(
          capacity, own != space.memoryLimitOn.end() ? own->second : space.memoryLimit.value_or(capacity));
    }
    constexpr const char* kName = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT";
    for (const std::string& item : splitAt(variable(kName).value_or(""), ", ")) {
      const std::vector<std::string> sides = splitAt(item, "=");
      if (sides.size() != 2) refuse("{} must be like 0=1G,1=512M, not '{}'", kName, item);
      const std::uint64_t bytes = parseSize(kName, sides[1]);
      if (const auto index = machine::findDevice(sides[0], uuids()))
        client_.seats[*index].memoryLimit = std::min(client_.seats[*index].memoryLimit, bytes);
    }
  }

  // Calls visit(client, seat) for those of the same server on the same device.
  void forEachNeighbour(const Seat& seat, const auto& visit) const {
    for (const ConnectionId id : state_.clientsOf({client_.route.server})) {
      const AttachedClient& other = state_.clients.at(id);
      for (const Seat& theirs : other.seats) {
        if (theirs.gpu == seat.gpu && theirs.domain == seat.domain) visit(other, theirs);
      }
    }
  }

  void checkRoom(const Seat& seat) const {
    int clients = 1;
    int connections = client_.connections;
    forEachNeighbour(seat, [&](const AttachedClient& other, const Seat& theirs) {
      if (theirs.isFaulted && theirs.partition == seat.partition) {
        fail(CUDA_ERROR_MPS_SERVER_NOT_READY,
             "MPS server '{}' has had a GPU fault, and waits for client {} to exit", client_.route.server,
             other.peer.pid);
      }
      ++clients;
      connections += other.connections;
    });
    if (clients > kMostClients)
      fail(CUDA_ERROR_MPS_MAX_CLIENTS_REACHED, "a device takes {} MPS clients", kMostClients);
    if (connections > kMostClients * kUsualConnections) {
      fail(CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED, "a device's MPS clients may have {} connections in all",
           kMostClients * kUsualConnections);
    }
  }

  void chooseSms(Seat& seat, const Namespace& space) const {
    const machine::GpuProfile& gpu = *machine::settings().gpu;
    seat.sms = seat.domain ? machine::localityDomains(gpu)[*seat.domain].stable
                           : tableOf(seat).ownedBy(seat.partition);
    double percentage = space.threadPercentage.value_or(100);
    if (const auto own = setting(kPercentageVariable); own && variable(kPerContextVariable) != "1")
      percentage = std::min(percentage, parsePercentage(kPercentageVariable, *own));
    if (!seat.partition.empty() || percentage == 100) return;

    // The SMs that the fewest others use.
    std::vector<int> users(seat.sms.size());
    forEachNeighbour(seat, [&](const AttachedClient&, const Seat& theirs) {
      for (std::size_t sm = 0; sm < users.size(); ++sm) users[sm] += theirs.sms[sm] ? 1 : 0;
    });
    std::vector<std::size_t> order(users.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](std::size_t sm) { return !seat.sms[sm]; });
    std::ranges::sort(order, {}, [&](std::size_t sm) { return std::pair(users[sm], sm); });
    const int whole = seat.domain ? static_cast<int>(order.size()) : gpu.smCount;
    for (std::size_t i = machine::smsForPercentage(whole, percentage); i < order.size(); ++i)
      seat.sms.reset(order[i]);
  }

  const PartitionTable& tableOf(const Seat& seat) const {
    return state_.table(client_.route.server, seat.gpu);
  }

  State& state_;
  const AttachRequest& request_;
  AttachedClient client_;
};

}  // namespace

void attach(State& state, const AttachRequest& request) {
  Attachment attachment(state, request);
  if (!attachment.findServer()) return state.queue.push_back(request);
  const AttachedClient& client = state.clients[request.connection] = std::move(attachment).seat();
  state.log(client.route.server, fmt::format("Client {} of uid {} joined namespace {}", client.peer.pid,
                                             client.peer.uid, client.route.space));
}

void detach(State& state, ConnectionId client) {
  std::erase_if(state.queue, [&](const AttachRequest& request) { return request.connection == client; });
  const auto gone = state.clients.extract(client);
  if (gone) state.log(gone.mapped().route.server, fmt::format("Client {} left", gone.mapped().peer.pid));
}

}  // namespace nogpu::mps
