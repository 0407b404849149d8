// Turns the state into what each client may do: its SMs, its pace and its time slices.
#include <algorithm>

#include "machine/settings.hpp"
#include "mps/daemon/clients.hpp"

namespace nogpu::mps {
namespace {

using Stage = AttachedClient::Stage;

// What is left to a below-normal client while a normal one has work for the same SMs.
constexpr double kLowPriorityPart = 0.125;
// How long a server that runs out of work keeps its slice, at yield levels 1 and 2.
constexpr std::array<int, 2> kIdleMicroseconds{1000, 20};

struct Place {
  ConnectionId id;
  AttachedClient* client;
  Seat* seat;

  const std::string& server() const { return client->route.server; }
  bool sharesSmsWith(const Place& other) const {
    return server() == other.server() && seat->partition == other.seat->partition &&
           seat->domain == other.seat->domain;
  }
};

// The clients on one GPU.
class Gpu {
 public:
  Gpu(State& state, int index, Clock::time_point now) : state_(state), index_(index), now_(now) {
    for (auto& [id, client] : state.clients) {
      // One that is leaving may have outlived its server, and its partition.
      const auto server = state.servers.find(client.route.server);
      const bool hasServer =
          server != state.servers.end() && std::ranges::count(server->second.gpus, index) > 0;
      for (Seat& seat : client.seats) {
        if (seat.gpu == index && hasServer) places_.push_back({id, &client, &seat});
      }
    }
  }

  void settlePartitions() {
    std::map<std::string, std::set<std::string>> inUse;
    for (const Place& place : places_) inUse[place.server()].insert(place.seat->partition);
    for (const auto& [server, names] : inUse) state_.table(server, index_).settle(names);
  }

  // False if no SMs came free.
  bool confirmWithdrawals() {
    bool any = false;
    for (const Place& place : places_) {
      PartitionTable& table = state_.table(place.server(), index_);
      const auto isOwed = [&](const Place& other) {
        return other.sharesSmsWith(place) && other.client->deadline;
      };
      if (!table.withdrawing().contains(place.seat->partition) || std::ranges::any_of(places_, isOwed))
        continue;
      table.confirmWithdrawal(place.seat->partition);
      any = true;
    }
    return any;
  }

  void grantSms() {
    for (const Place& place : places_) {
      const bool isShared = std::ranges::any_of(state_.clients, [&](const auto& other) {
        return other.first != place.id && std::ranges::count(other.second.seats, index_, &Seat::gpu) > 0;
      });
      // A client on its own does not say when it has work.
      if (!isShared) place.seat->isBusy = true;
      if (place.client->stage != Stage::Running) continue;
      const Seat::Grant grant{smsOf(place), paceOf(place), isShared};
      const Seat::Grant earlier = std::exchange(place.seat->granted, grant);
      if (grant == earlier) continue;
      AttachedClient& client = *place.client;
      if ((earlier.sms & ~grant.sms).any()) {
        ++client.epoch;
        client.deadline = client.deadline.value_or(now_ + kContractTimeout);
      }
      if (earlier.sms.any() && earlier.sms != grant.sms) {
        state_.log(place.server(), fmt::format("Client {} now has {} SMs of {}", client.peer.pid,
                                               grant.sms.count(), uuidOf(index_)));
      }
      state_.send(place.id, Message::of("grant", place.seat - client.seats.data(), client.epoch,
                                        grant.sms.to_string(), grant.pace, isShared ? 1 : 0));
    }
  }

  Clock::time_point grantTime() {
    std::map<std::string, TimeSlicer::Demand> demands;
    for (const Place& place : places_) {
      TimeSlicer::Demand& demand = demands[place.server()];
      demand = {state_.sliceOf(state_.server(place.server())), demand.isBusy || isBusy(place)};
    }
    TimeSlicer& slicer = state_.slicers[index_];
    slicer.update(now_, demands);
    const Clock::time_point end = slicer.sliceEnd().value_or(Clock::time_point::max());
    for (const Place& place : places_) {
      const bool holds = place.server() == slicer.holder();
      Clock::time_point& until = place.seat->grantedUntil;
      // A slice that has run out needs no message.
      if (place.client->stage != Stage::Running || (holds ? until == end : until <= now_)) continue;
      until = holds ? end : now_;
      const auto left = duration_cast<std::chrono::microseconds>(until - now_);
      state_.send(place.id, Message::of("slice", place.seat - place.client->seats.data(),
                                        until == Clock::time_point::max() ? -1 : left.count()));
    }
    return end;
  }

 private:
  static bool isBusy(const Place& place) {
    return place.client->stage == Stage::Running && place.seat->isBusy;
  }

  machine::SmSet smsOf(const Place& place) const {
    const Seat& seat = *place.seat;
    return seat.partition.empty() ? seat.sms : state_.table(place.server(), index_).heldBy(seat.partition);
  }

  // A client gets the part of the workers' time that its SMs are of the GPU. Busy clients on the same SMs
  // divide that, except on the whole GPU, where the system's scheduler already does.
  double paceOf(const Place& place) const {
    const auto competes = [&](const Place& other) {
      return other.seat == place.seat || (other.sharesSmsWith(place) && isBusy(other));
    };
    const bool anyIsNormal = std::ranges::any_of(places_, [&](const Place& other) {
      return competes(other) && other.client->priority != kBelowNormalPriority;
    });
    const auto demandOf = [&](const Place& other) {
      const bool givesWay = anyIsNormal && other.client->priority == kBelowNormalPriority;
      return static_cast<double>(smsOf(other).count()) * (givesWay ? kLowPriorityPart : 1);
    };
    machine::SmSet common;
    double demands = 0;
    for (const Place& other : places_) {
      if (!competes(other)) continue;
      common |= smsOf(other);
      demands += demandOf(other);
    }
    const double whole = machine::settings().gpu->smCount;
    const auto supply = static_cast<double>(common.count());
    return demandOf(place) / whole * (supply < whole ? std::min(1.0, supply / demands) : 1);
  }

  State& state_;
  const int index_;
  const Clock::time_point now_;
  std::vector<Place> places_;
};

void admitQueue(State& state) {
  if (!state.clients.empty()) return;
  for (const AttachRequest& request : std::exchange(state.queue, {})) {
    try {
      attach(state, request);
    } catch (const Error& error) {
      state.send(request.connection, Message::of("refuse", static_cast<int>(error.code()), error.what()));
    }
  }
}

// One that does not answer, such as a stopped process, must not hold up the others.
void dropOverdue(State& state, Clock::time_point now) {
  std::vector<ConnectionId> overdue;
  for (const auto& [id, client] : state.clients) {
    if (client.deadline && now >= *client.deadline) overdue.push_back(id);
  }
  for (const ConnectionId id : overdue) {
    if (state.clients.at(id).stage != Stage::Leaving) {
      state.terminate(id, CUDA_ERROR_MPS_CLIENT_TERMINATED,
                      "the MPS server terminated this client, which did not give back borrowed SMs in time");
    }
    detach(state, id);
  }
}

// Offers their devices to the clients whose SMs have all come back.
std::vector<ConnectionId> admitWaiting(State& state) {
  std::vector<ConnectionId> admitted;
  for (auto& [id, client] : state.clients) {
    const auto isReady = [&, &server = client.route.server](const Seat& seat) {
      return (seat.sms & ~state.table(server, seat.gpu).heldBy(seat.partition)).none();
    };
    if (client.stage != Stage::Waiting || !std::ranges::all_of(client.seats, isReady)) continue;
    client.stage = Stage::Running;
    for (const Seat& seat : client.seats)
      state.send(id, Message::of("device", seat.gpu, seat.domain.value_or(-1), seat.sms.to_string(),
                                 seat.memoryLimit));
    admitted.push_back(id);
  }
  return admitted;
}

}  // namespace

Clock::time_point updateGrants(State& state, Clock::time_point now) {
  dropOverdue(state, now);
  admitQueue(state);
  std::vector<Gpu> gpus;
  gpus.reserve(state.gpus.size());
  for (const int index : state.gpus) {
    Gpu& gpu = gpus.emplace_back(state, index, now);
    do {
      gpu.settlePartitions();
      gpu.grantSms();
    } while (gpu.confirmWithdrawals());
  }
  const std::vector<ConnectionId> admitted = admitWaiting(state);
  Clock::time_point next = Clock::time_point::max();
  for (Gpu& gpu : gpus) {
    if (!admitted.empty()) gpu.grantSms();
    next = std::min(next, gpu.grantTime());
  }
  for (const ConnectionId id : admitted)
    state.send(id, Message::of("welcome", kIdleMicroseconds[state.policy.yieldLevel.value_or(1) - 1]));
  for (const auto& [id, client] : state.clients) next = std::min(next, client.deadline.value_or(next));
  return next;
}

}  // namespace nogpu::mps
