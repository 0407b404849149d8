#pragma once

#include <cuda.h>

#include <cstdint>

#include "device/memory/arenas.hpp"

// What leaves a process less device memory than the GPU has: its MPS limit, the other MPS clients, and the
// limits of its cgroup.
namespace nogpu::driver {

device::Arenas::Budget memoryBudget();
// Tells the ledger and the MPS server. Call it under the arenas' lock.
void publishMemoryUse(CUdevice device, std::uint64_t bytes);
// The MPS server has ended this client, whose memory then counts no more.
void forfeitMemory();

// The size that the device reports.
std::uint64_t totalMemory(CUdevice device);

}  // namespace nogpu::driver
