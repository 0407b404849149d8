#include "mps/daemon/state.hpp"

#include <unistd.h>

#include <algorithm>

#include "machine/gpu_status.hpp"
#include "machine/visible_devices.hpp"

namespace nogpu::mps {
namespace {

std::vector<int> daemonGpus() {
  try {
    return machine::visibleGpus();
  } catch (const Error& error) {
    if (error.code() == CUDA_ERROR_NO_DEVICE) refuse("CUDA_VISIBLE_DEVICES leaves the daemon no GPU");
    throw;
  }
}

}  // namespace

State::State(int protocolVersion, std::filesystem::path pipes)
    : protocol(protocolVersion), pipeDirectory(std::move(pipes)), uid(geteuid()), gpus(daemonGpus()) {
  defaults.gpus = gpus;
  for (const int gpu : gpus) defaults.tables.emplace(gpu, *machine::settings().gpu);
}

Server& State::server(const std::string& name) {
  const auto found = servers.find(name);
  if (found == servers.end()) refuse("server '{}' not found", name);
  return found->second;
}

Namespace& State::space(const Route& route) {
  auto& spaces = server(route.server).namespaces;
  const auto found = spaces.find(route.space);
  if (found == spaces.end()) refuse("namespace '{}' not found on server '{}'", route.space, route.server);
  return found->second;
}

int State::findGpu(const std::string& id) const {
  std::vector<std::string> uuids(gpus.size());
  std::ranges::transform(gpus, uuids.begin(), uuidOf);
  const auto found = machine::findDevice(id, uuids);
  if (!found) refuse("device '{}' not found", id);
  return gpus[*found];
}

PartitionTable& State::table(const std::string& serverName, int gpu) {
  Server& keeper = protocol == 2 ? defaults : server(serverName);
  if (std::ranges::count(keeper.gpus, gpu) == 0)
    refuse("device {} is not among the allowed devices of server '{}'", uuidOf(gpu), serverName);
  return keeper.tables.at(gpu);
}

void State::checkOwner(uid_t owner) const {
  if (isMultiuser && owner != uid)
    refuse("in multiuser mode a server must belong to uid {}, not {}", uid, owner);
  if (uid != 0 && owner != uid)
    refuse("this daemon runs as uid {}, and cannot start a server for uid {}", uid, owner);
}

Server& State::addServer(const std::string& name, uid_t owner) {
  checkOwner(owner);
  const auto [place, isNew] = servers.emplace(name, defaults);
  if (!isNew) refuse("server '{}' already exists", name);
  place->second.uid = owner;
  log("", fmt::format("Starting server {} for uid {}", name, owner));
  return place->second;
}

void State::removeServer(const std::string& name, CUresult code, const std::string& reason) {
  for (const ConnectionId client : clientsOf({name})) terminate(client, code, reason);
  for (auto& [gpu, slicer] : slicers) slicer.forget(name);
  log("", fmt::format("Server {} removed", name));
  servers.erase(name);
}

void State::terminate(ConnectionId client, CUresult code, const std::string& reason) {
  AttachedClient& leaving = clients.at(client);
  leaving.stage = AttachedClient::Stage::Leaving;
  leaving.deadline = Clock::now() + kContractTimeout;
  log(leaving.route.server, fmt::format("Terminating client {}: {}", leaving.peer.pid, reason));
  send(client, Message::of("terminate", static_cast<int>(code), reason));
}

std::vector<ConnectionId> State::clientsOf(const Route& route) const {
  std::vector<ConnectionId> found;
  for (const auto& [id, client] : clients) {
    const bool matches = (route.server.empty() || client.route.server == route.server) &&
                         (route.space.empty() || client.route.space == route.space);
    if (matches && client.stage != AttachedClient::Stage::Leaving) found.push_back(id);
  }
  return found;
}

bool State::isFaulted(const std::string& serverName) const {
  return std::ranges::any_of(clientsOf({serverName}), [&](ConnectionId id) {
    return std::ranges::any_of(clients.at(id).seats,
                               [](const Seat& seat) { return seat.isFaulted && seat.partition.empty(); });
  });
}

std::chrono::microseconds State::sliceOf(const Server& of) const {
  const std::chrono::microseconds base =
      std::chrono::milliseconds(ComputePolicy::kSliceMilliseconds[policy.slice]);
  return base * of.slicePercentage.value_or(100) / 100;
}

std::filesystem::path State::directoryOf(const Route& route) const {
  if (route.server.empty() || protocol == 2) return pipeDirectory;
  return route.space.empty() ? pipeDirectory / route.server : pipeDirectory / route.server / route.space;
}

void State::requireUser(const Peer& peer, uid_t user, std::string_view command, std::string_view role) {
  if (peer.uid == user || peer.uid == 0) return;
  std::string name(command);
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  fail(CUDA_ERROR_NOT_PERMITTED, "Insufficient privileges for UID {}. '{}' requires {} owner.", peer.uid,
       name, role);
}

std::string uuidOf(int gpu) { return machine::GpuStatus(gpu).uuid(); }

}  // namespace nogpu::mps
