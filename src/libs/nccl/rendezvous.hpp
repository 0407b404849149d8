#pragma once

// How ranks that share only a unique id find each other: the id names a server in the process that made it.

#include "libs/nccl/sockets.hpp"

namespace nogpu::libs::nccl {

// What an ncclUniqueId holds.
struct Invitation {
  std::uint32_t magic;
  std::uint32_t version;  // of this record, and of all that ranks send each other
  std::uint64_t secret;   // 0 under NCCL_COMM_ID, where rank 0 starts the server
  sockaddr_in server;
};

std::uint64_t randomWord();

// Starts a server, which ends when its ranks have left.
Invitation invite();

// Refuses what invite() did not give.
void checkInvitation(const Invitation& invitation);

// Waits until all ranks have come.
AllGather meet(const Invitation& invitation, int rank, int size, const Watch& watch);

}  // namespace nogpu::libs::nccl
