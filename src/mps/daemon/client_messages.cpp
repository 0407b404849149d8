#include <algorithm>

#include "machine/features.hpp"
#include "machine/settings.hpp"
#include "mps/daemon/clients.hpp"

namespace nogpu::mps {
namespace {

// A trap or a failed assertion is the program's own doing, and ends only its context.
bool isFatalToGpu(int code) {
  return code == CUDA_ERROR_ILLEGAL_ADDRESS ||
         (code >= CUDA_ERROR_HARDWARE_STACK_ERROR && code <= CUDA_ERROR_INVALID_PC);
}

void spreadFault(State& state, ConnectionId source, const Seat& origin, int code) {
  const AttachedClient& culprit = state.clients.at(source);
  const bool isContained =
      machine::driverHas(*machine::settings().driver, machine::Feature::MpsContainedFaults);
  const std::string reason =
      fmt::format("MPS client {} had a GPU fault, which ends all that share its SMs", culprit.peer.pid);
  state.log(culprit.route.server, fmt::format("Client {} had fault {}", culprit.peer.pid, code));
  for (const ConnectionId id : state.clientsOf({culprit.route.server})) {
    AttachedClient& client = state.clients.at(id);
    for (Seat& seat : client.seats) {
      const bool isReached = seat.gpu == origin.gpu && (!isContained || seat.partition == origin.partition);
      if (!isReached || client.stage != AttachedClient::Stage::Running || std::exchange(seat.isFaulted, true))
        continue;
      if (id != source) state.send(id, Message::of("fault", code, reason));
    }
  }
}

}  // namespace

void handleClientMessage(State& state, ConnectionId id, const Message& message) {
  AttachedClient& client = state.clients.at(id);
  const std::string& kind = message.text(0);
  const bool isRunning = client.stage == AttachedClient::Stage::Running;
  const auto number = message.number<std::uint64_t>(1);
  if (kind == "ack") {
    if (isRunning && number == client.epoch) client.deadline.reset();
    return;
  }
  if (number >= client.seats.size()) refuse("malformed message: there is no seat {}", number);
  if (!isRunning) return;
  Seat& seat = client.seats[number];
  if (kind == "busy") {
    seat.isBusy = message.flag(2);
  } else if (kind == "use") {
    seat.usedBytes = std::min(message.number<std::uint64_t>(2), seat.memoryLimit);
    seat.saidOverSoftLimit = message.flag(3);
  } else if (kind == "reserve") {
    reserveMemory(state, id, seat, std::min(message.number<std::uint64_t>(2), seat.memoryLimit),
                  message.flag(3));
  } else if (kind == "fault") {
    if (isFatalToGpu(message.number<int>(2))) spreadFault(state, id, seat, message.number<int>(2));
  } else {
    refuse("malformed message: '{}' is not a kind of message", kind);
  }
}

}  // namespace nogpu::mps
