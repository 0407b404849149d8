#pragma once

#include <span>

#include "mps/daemon/state.hpp"

namespace nogpu::mps {

using Words = std::span<const std::string>;

// These give what the command prints. They throw Error for a refusal, and may then have changed `state`.
std::string runCommandV2(State& state, const Peer& caller, Words words);
std::string runCommandV3(State& state, const Peer& caller, Words words);

// The same for a config file. Messages start with its name and a line.
void applyConfig(State& state, std::string_view text, const std::string& name);

// What both versions' commands do. `serverName` means nothing under v2.
const Partition& createPartition(State& state, const std::string& serverName, int gpu,
                                 const std::string& name, Partition partition);
void deletePartition(State& state, const std::string& serverName, int gpu, const std::string& name);
// Those with a seat on the GPU, and in that partition if one is named.
std::size_t countClients(const State& state, const std::string& serverName, int gpu,
                         const std::optional<std::string>& partition = std::nullopt);
void terminateClient(State& state, const Peer& caller, int pid, std::string_view command);

}  // namespace nogpu::mps
