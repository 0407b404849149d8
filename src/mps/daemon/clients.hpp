#pragma once

#include "mps/daemon/state.hpp"

// What the daemon does for its clients.
namespace nogpu::mps {

// Seats the client, or queues it. Throws the Error that its cuInit gives.
void attach(State& state, const AttachRequest& request);
// Its connection has ended.
void detach(State& state, ConnectionId client);
// Throws Error if the message is malformed.
void handleClientMessage(State& state, ConnectionId client, const Message& message);
void reserveMemory(State& state, ConnectionId client, Seat& seat, std::uint64_t bytes,
                   bool isWithinSoftLimit);

// Sends each client what has changed for it. Call it after every change, and again at the time that it gives.
Clock::time_point updateGrants(State& state, Clock::time_point now);

}  // namespace nogpu::mps
