// The clients on a GPU share its memory, and one that is within its soft limit may have others evicted.
#include <algorithm>

#include "machine/cgroups.hpp"
#include "machine/memory_limits.hpp"
#include "machine/settings.hpp"
#include "mps/daemon/clients.hpp"

namespace nogpu::mps {
namespace {

struct Holding {
  ConnectionId id = 0;
  const AttachedClient* client = nullptr;
  std::uint64_t bytes = 0;
  bool saidOverSoftLimit = false;

  bool isLeaving() const { return client->stage == AttachedClient::Stage::Leaving; }
};

// So many bytes must come free inside this cgroup.
struct Shortage {
  std::string cgroup;
  std::uint64_t bytes = 0;
};

// What all but this seat hold on its GPU, oldest client first.
std::vector<Holding> holdingsBeside(const State& state, const Seat& seat) {
  std::vector<Holding> holdings;
  for (const auto& [id, client] : state.clients) {
    Holding holding{id, &client};
    for (const Seat& theirs : client.seats) {
      if (theirs.gpu != seat.gpu || &theirs == &seat) continue;
      holding.bytes += theirs.usedBytes;
      holding.saidOverSoftLimit = holding.saidOverSoftLimit || theirs.saidOverSoftLimit;
    }
    if (holding.bytes > 0) holdings.push_back(holding);
  }
  return holdings;
}

// Empty if evictions cannot end the shortages, which come innermost first.
std::vector<ConnectionId> chooseVictims(const State& state, int gpu, const std::vector<Holding>& candidates,
                                        std::vector<Shortage> shortages) {
  std::map<std::string, std::uint64_t> excesses;  // by the cgroup that has the limit
  std::vector<ConnectionId> victims;
  for (const Shortage& shortage : shortages) {
    for (const Holding& holding : candidates) {
      const std::string& cgroup = holding.client->cgroup;
      const bool isSuspect = state.pollsMemory || holding.saidOverSoftLimit;
      if (shortage.bytes == 0 || !isSuspect || !machine::depthBelow(shortage.cgroup, cgroup) ||
          std::ranges::count(victims, holding.id) > 0)
        continue;
      const auto limits = machine::limitsOver(gpu, cgroup);
      if (limits.empty()) continue;
      std::uint64_t& excess = excesses.try_emplace(limits[0].cgroup, limits[0].excess()).first->second;
      if (excess == 0) continue;
      excess -= std::min(excess, holding.bytes);
      for (Shortage& eased : shortages)
        eased.bytes -= machine::depthBelow(eased.cgroup, cgroup) ? std::min(eased.bytes, holding.bytes) : 0;
      victims.push_back(holding.id);
    }
    if (shortage.bytes > 0) return {};
  }
  return victims;
}

// False if nobody is evicted.
bool evictFor(State& state, ConnectionId id, int gpu, std::vector<Holding> others,
              const std::vector<Shortage>& shortages) {
  std::erase_if(others, [&](const Holding& holding) { return holding.id == id; });
  const AttachedClient& requester = state.clients.at(id);
  const std::vector<ConnectionId> victims = chooseVictims(state, gpu, others, shortages);
  if (state.auditsMemory) {
    state.log(requester.route.server,
              fmt::format("memacct: client {} in cgroup {} lacks {} bytes on {}; found {} to evict, by {}",
                          requester.peer.pid, requester.cgroup, shortages.front().bytes, uuidOf(gpu),
                          victims.size(), state.pollsMemory ? "polling" : "notification"));
  }
  for (const ConnectionId victim : victims) {
    state.terminate(
        victim, CUDA_ERROR_MPS_CLIENT_TERMINATED,
        fmt::format("the MPS server evicted this client, which was over its soft memory limit, to "
                    "make room for client {}",
                    requester.peer.pid));
  }
  return !victims.empty();
}

}  // namespace

void reserveMemory(State& state, ConnectionId client, Seat& seat, std::uint64_t bytes,
                   bool isWithinSoftLimit) {
  const std::vector<Holding> others = holdingsBeside(state, seat);
  std::uint64_t room = machine::settings().gpu->memoryBytes;
  for (const Holding& holding : others) room -= std::min(room, holding.bytes);

  const bool mayEvict = isWithinSoftLimit && state.hasFeature(State::Feature::MemoryAccounting);
  std::vector<Shortage> shortages;
  if (mayEvict) {
    const std::uint64_t growth = bytes - std::min(bytes, seat.usedBytes);
    for (const machine::MemoryLimit& limit : machine::limitsOver(seat.gpu, state.clients.at(client).cgroup)) {
      if (limit.usedBytes + growth > limit.hardBytes)
        shortages.push_back({limit.cgroup, limit.usedBytes + growth - limit.hardBytes});
    }
  }
  if (bytes > room) shortages.push_back({"/", bytes - room});
  if (shortages.empty()) seat.usedBytes = bytes;
  const bool mustWait =
      !shortages.empty() && (std::ranges::any_of(others, &Holding::isLeaving) ||
                             (mayEvict && evictFor(state, client, seat.gpu, others, shortages)));
  state.send(client, Message::of("room", room, mustWait ? 1 : 0));
}

}  // namespace nogpu::mps
