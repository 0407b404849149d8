// The version, texts and memory, and the answers that tell a program that there is no device API.

#include <nccl.h>

#include <nccl_device/host.h>
#include <algorithm>
#include <array>

#include "libs/nccl/communicator.hpp"

namespace nogpu::libs::api {

void getVersion(int* version) { deref(version) = NCCL_VERSION_CODE; }

void memAlloc(void** result, size_t size) {
  deref(result) = nullptr;
  check(static_cast<CUresult>(cudaMalloc(result, size)));
}

void memFree(void* pointer) { check(static_cast<CUresult>(cudaFree(pointer))); }

void commQueryProperties(ncclComm_t comm, ncclCommProperties_t* result) {
  const nccl::Mesh& mesh = nccl::connected(comm).rank->mesh();
  require(deref(result).magic == NCCL_API_MAGIC, "the properties lack NCCL_COMM_PROPERTIES_INITIALIZER");
  ncclCommProperties_t properties{result->size, result->magic, result->version};
  properties.rank = mesh.rank();
  properties.nRanks = mesh.size();
  properties.cudaDev = comm->device;
  properties.nvmlDev = comm->device;
  properties.nLsaTeams = mesh.size();
  std::memcpy(result, &properties, std::min(result->size, sizeof properties));
}

}  // namespace nogpu::libs::api

using namespace nogpu::libs;

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr std::array kTexts{"no error",
                                     "unhandled cuda error",
                                     "unhandled system error",
                                     "internal error",
                                     "invalid argument",
                                     "invalid usage",
                                     "remote process exited or there was a network error",
                                     "NCCL operation in progress",
                                     "NCCL operation timed out"};
  const auto index = static_cast<unsigned>(result);
  return index < kTexts.size() ? kTexts[index] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local std::string copy;
  copy = lastReason();
  return copy.c_str();
}

ncclTeam_t ncclTeamWorld(ncclComm_t comm) {
  ncclTeam_t team{};
  entry("ncclTeamWorld", [&] {
    const nogpu::libs::nccl::Mesh& mesh = nogpu::libs::nccl::connected(comm).rank->mesh();
    team = {mesh.size(), mesh.rank(), 1};
  });
  return team;
}

// No rank can load or store through another's windows, so each is alone in its team.
ncclTeam_t ncclTeamLsa(ncclComm_t comm) { return {std::min(ncclTeamWorld(comm).nRanks, 1), 0, 1}; }
ncclTeam_t ncclTeamRail(ncclComm_t comm) { return ncclTeamWorld(comm); }
