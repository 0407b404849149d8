#include "mps/daemon/commands.hpp"

#include <algorithm>

#include "machine/settings.hpp"
#include "support/hash.hpp"

namespace nogpu::mps {

const Partition& createPartition(State& state, const std::string& serverName, int gpu,
                                 const std::string& name, Partition partition) {
  const machine::GpuProfile& profile = *machine::settings().gpu;
  if (profile.sm < 80) refuse("SM partitions need an Ampere GPU or a newer one, not the {}", profile.name);
  PartitionTable& table = state.table(serverName, gpu);
  for (const auto& [other, server] : state.servers) {
    if (server.splitsDomains && (other == serverName || state.protocol == 2))
      refuse("server '{}' has locality domains on, which excludes SM partitions", other);
  }
  if (countClients(state, serverName, gpu) > 0)
    refuse("cannot create an SM partition while the device has clients");
  constexpr std::size_t kIdDigits = 16;
  partition.id =
      contentHash(state.protocol == 2 ? std::to_string(++state.partitionsMade) : serverName + '/' + name)
          .substr(0, kIdDigits);
  const std::string& key = state.protocol == 2 ? partition.id : name;
  table.create(key, partition);
  return table.partitions().at(key);
}

void deletePartition(State& state, const std::string& serverName, int gpu, const std::string& name) {
  PartitionTable& table = state.table(serverName, gpu);
  table.remove(name);
  if (countClients(state, serverName, gpu, name) > 0)
    refuse("cannot delete SM partition '{}' while it has clients", name);
  if (state.protocol == 2) return;
  for (const auto& [spaceName, space] : state.server(serverName).namespaces) {
    if (space.partitionOn.contains(gpu) && space.partitionOn.at(gpu) == name)
      refuse("cannot delete SM partition '{}' while namespace '{}' is bound to it", name, spaceName);
  }
}

std::size_t countClients(const State& state, const std::string& serverName, int gpu,
                         const std::optional<std::string>& partition) {
  return std::ranges::count_if(state.clientsOf({serverName}), [&](ConnectionId id) {
    return std::ranges::any_of(state.clients.at(id).seats, [&](const Seat& seat) {
      return seat.gpu == gpu && seat.partition == partition.value_or(seat.partition);
    });
  });
}

void terminateClient(State& state, const Peer& caller, int pid, std::string_view command) {
  for (const ConnectionId id : state.clientsOf({})) {
    const AttachedClient& client = state.clients.at(id);
    if (client.peer.pid != pid) continue;
    State::requireUser(caller, state.server(client.route.server).uid, command, "server");
    return state.terminate(id, CUDA_ERROR_MPS_CLIENT_TERMINATED, "the MPS server terminated this client");
  }
  refuse("client {} not found", pid);
}

}  // namespace nogpu::mps
