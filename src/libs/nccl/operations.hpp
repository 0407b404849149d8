#pragma once

#include "libs/common/memory.hpp"
#include "libs/nccl/mesh.hpp"
#include "libs/nccl/reductions.hpp"

namespace nogpu::libs::nccl {

enum class Kind : std::uint8_t {
  AllReduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  AllGather,
  AlltoAll,
  Gather,
  Scatter,
  Send,
  Recv
};

// The multiplier of a scaled sum.
struct Factor {
  int type = 0;
  std::uint64_t bits = 0;
  const void* onDevice = nullptr;  // if not null, it takes the place of `bits`
};

struct Call {
  Kind kind{};
  const void* input = nullptr;
  void* output = nullptr;
  std::size_t count = 0;
  int type = 0;
  int root = 0;  // or the peer
  Reduction reduction{};
  Factor factor;
};

const char* nameOf(Kind kind);

// Runs one rank's calls of one group. Its sends and receives make progress together.
void runCalls(std::span<const Call> calls, const Mesh& mesh, const Memory& memory, const Watch& watch);

}  // namespace nogpu::libs::nccl
