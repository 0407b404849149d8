#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "machine/profiles.hpp"

// What each of this user's processes holds on the GPUs, for other processes to see. Processes share a GPU if
// they chose the same model. `gpuIndex` counts the machine's GPUs, whatever CUDA_VISIBLE_DEVICES says.
namespace nogpu::machine {

// These write the calling process's entry. Where the ledger cannot be written, they say so once.
void recordMemory(int gpuIndex, std::uint64_t bytes);
void recordContexts(int gpuIndex, int change);
void recordMpsClient();

struct ProcessUse {
  int pid = 0;
  std::string name;
  std::uint64_t bytes = 0;
  std::string cgroup;
  bool isMpsClient = false;
};

// The live processes that have a context or memory on the GPU, in the order of their ids.
std::vector<ProcessUse> processesOn(const GpuProfile& gpu, int gpuIndex);

// As it was started. Empty if there is no such process.
std::string processName(int pid);

// Makes it if need be. Throws Error 304.
std::filesystem::path ledgerFolder();

// For a change that depends on what other processes have written: one process at a time has it.
class LedgerLock {
 public:
  LedgerLock();
  ~LedgerLock();
  LedgerLock(const LedgerLock&) = delete;
  LedgerLock& operator=(const LedgerLock&) = delete;

 private:
  int folder_;
};

}  // namespace nogpu::machine
