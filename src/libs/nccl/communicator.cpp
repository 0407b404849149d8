// The calls that make, describe and end communicators.

#include <algorithm>
#include <array>

#include "libs/nccl/group.hpp"
#include "libs/nccl/rendezvous.hpp"
#include "support/environment.hpp"

namespace nogpu::libs::nccl {

static_assert(kCudaError == ncclUnhandledCudaError && kSystemError == ncclSystemError &&
              kInvalidArgument == ncclInvalidArgument && kInvalidUsage == ncclInvalidUsage &&
              kRemoteError == ncclRemoteError && kInProgress == ncclInProgress);
static_assert(sizeof(Invitation) <= sizeof(ncclUniqueId));

ncclComm& connected(ncclComm* comm) {
  require(live(comm, "the communicator").rank->hasMesh(),
          "the communicator is not ready: see ncclCommGetAsyncError, and end the group that makes it");
  return *comm;
}

ncclComm& usable(ncclComm* comm) {
  if (const int status = connected(comm).rank->status(); status != ncclSuccess) {
    refuse(status, "the communicator has failed, and must be aborted");
  }
  require(!comm->isFinalized, "the communicator was finalized");
  return *comm;
}

namespace {

bool blocksWith(const ncclConfig_t* config, bool byDefault) {
  if (config != nullptr) {
    require(config->magic == NCCL_API_MAGIC, "the configuration lacks NCCL_CONFIG_INITIALIZER");
  }
  if (const std::string text = environmentVariable("NCCL_COMM_BLOCKING"); !text.empty()) {
    return text[0] != '0';
  }
  if (config == nullptr || config->blocking == NCCL_CONFIG_UNDEF_INT) return byDefault;
  requireWithin("the configuration's `blocking`", config->blocking, 0, 1);
  return config->blocking == 1;
}

int currentBusId() {
  CUdevice device = 0;
  int busId = 0;
  startDevice();
  check(cuCtxGetDevice(&device));
  check(cuDeviceGetAttribute(&busId, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device));
  return busId;
}

void release(ncclComm* comm, bool aborts) {
  comm->rank->close(aborts);
  for (CUevent event : {comm->lastOperation, comm->lastCaptured, comm->join}) cuEventDestroy(event);
  for (void* registration : comm->registrations) delete static_cast<char*>(registration);
  destroyObject(comm, "the communicator");
}

// On the current device. The group's end waits until it has connected, unless it does not block.
void create(Group& group, ncclComm_t& result, bool blocks, Rank::Connect connect) {
  ncclComm comm{.blocks = blocks};
  startDevice();
  check(cuCtxGetCurrent(&comm.context));
  check(cuCtxGetDevice(&comm.device));
  for (CUevent* event : {&comm.lastOperation, &comm.lastCaptured, &comm.join}) {
    check(cuEventCreate(event, CU_EVENT_DISABLE_TIMING));
  }
  const auto rank = comm.rank = Rank::start(std::move(connect));
  createObject(&result, std::move(comm));
  group.addWait([rank, blocks, created = result, &result] {
    const int status = blocks ? rank->awaitConnection() : rank->status();
    if (status != ncclSuccess && blocks) {
      release(created, true);
      result = nullptr;
    }
    if (status != ncclSuccess) refuse(status, "");
  });
}

// Gives null for a rank with no colour.
std::unique_ptr<Mesh> split(const Mesh& parent, std::uint64_t channel, int colour, int key,
                            const Watch& watch) {
  using Choice = std::array<int, 3>;
  std::vector<Choice> choices;
  const AllGather amongAll = parent.allGatherAmong(parent.everyone(), channel, watch);
  for (const Bytes& part : amongAll(bytesOf(Choice{colour, key, parent.rank()}))) {
    choices.push_back(recordIn<Choice>(part));
  }
  if (colour == NCCL_SPLIT_NOCOLOR) return nullptr;
  std::ranges::sort(choices);
  std::vector<int> members;
  for (const auto& [theirColour, theirKey, rank] : choices) {
    if (theirColour == colour) members.push_back(rank);
  }
  const auto rank = static_cast<int>(std::ranges::find(members, parent.rank()) - members.begin());
  return std::make_unique<Mesh>(rank, std::ssize(members), std::nullopt,
                                parent.allGatherAmong(members, channel, watch), watch);
}

}  // namespace
}  // namespace nogpu::libs::nccl

namespace nogpu::libs::api {

using nccl::connected;
using nccl::Group;
using nccl::Mesh;
using nccl::Watch;

void getUniqueId(ncclUniqueId* result) {
  deref(result) = {};
  const nccl::Invitation invitation = nccl::invite();
  std::memcpy(result, &invitation, sizeof invitation);
}

void commInitRankConfig(ncclComm_t* result, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  nccl::inGroup([&](Group& group) {
    deref(result) = nullptr;
    requireAtLeast("the number of ranks", size, 1);
    requireWithin("the rank", rank, 0, size - 1);
    nccl::Invitation invitation{};
    std::memcpy(&invitation, &id, sizeof invitation);
    nccl::checkInvitation(invitation);
    nccl::create(group, *result, nccl::blocksWith(config, true),
                 [=, busId = nccl::currentBusId()](const Watch& watch) {
                   return std::make_unique<Mesh>(rank, size, busId, nccl::meet(invitation, rank, size, watch),
                                                 watch);
                 });
  });
}

void commInitRank(ncclComm_t* result, int size, ncclUniqueId id, int rank) {
  commInitRankConfig(result, size, id, rank, nullptr);
}

// More ids only spread the load of a large start.
void commInitRankScalable(ncclComm_t* result, int size, int rank, int idCount, ncclUniqueId* ids,
                          ncclConfig_t* config) {
  requireWithin("the number of ids", idCount, 1, size);
  commInitRankConfig(result, size, deref(ids, "the list of ids"), rank, config);
}

void commInitAll(ncclComm_t* results, int count, const int* listed) {
  nccl::inGroup([&](Group& group) {
    int present = 0;
    deref(results);
    startDevice();
    check(cuDeviceGetCount(&present));
    requireWithin("the number of devices", count, 1, listed == nullptr ? present : INT_MAX);
    std::vector<int> devices;
    std::vector<std::shared_ptr<nccl::Mailbox>> mailboxes;
    for (int rank = 0; rank < count; ++rank) {
      const int device = listed == nullptr ? rank : listed[rank];
      requireWithin("a listed device", device, 0, present - 1);
      if (std::ranges::count(devices, device) > 0)
        refuse(ncclInvalidUsage, "device {} is listed twice", device);
      devices.push_back(device);
      mailboxes.push_back(std::make_shared<nccl::Mailbox>());
    }
    CUcontext callers = nullptr;
    check(cuCtxGetCurrent(&callers));
    const std::unique_ptr<CUctx_st, CUresult (*)(CUcontext)> restore(callers, cuCtxSetCurrent);
    for (int rank = 0; rank < count; ++rank) {
      check(static_cast<CUresult>(cudaSetDevice(devices[rank])));
      nccl::create(group, results[rank], true,
                   [=](const Watch&) { return std::make_unique<Mesh>(rank, mailboxes); });
    }
  });
}

void commSplit(ncclComm_t handle, int colour, int key, ncclComm_t* result, ncclConfig_t* config) {
  nccl::inGroup([&](Group& group) {
    ncclComm& parent = nccl::usable(handle);
    deref(result) = nullptr;
    requireAtLeast("the colour", colour, NCCL_SPLIT_NOCOLOR);
    const bool blocks = nccl::blocksWith(config, parent.blocks);
    const nccl::ContextScope scope(parent);
    const auto connect = [=, from = parent.rank,
                          channel = nccl::FirstSplit + parent.splits++](const Watch& watch) {
      return nccl::split(from->mesh(), channel, colour, key, watch);
    };
    if (colour != NCCL_SPLIT_NOCOLOR) return nccl::create(group, *result, blocks, connect);
    group.addWait([helper = nccl::Rank::start(connect), blocks] {
      if (blocks && helper->awaitConnection() != ncclSuccess) refuse(helper->status(), "");
    });
  });
}

void commFinalize(ncclComm_t handle) {
  nccl::inGroup([&](Group& group) {
    nccl::usable(handle).isFinalized = true;
    group.addWait([event = handle->lastOperation] { check(cuEventSynchronize(event)); });
  });
}

void commDestroy(ncclComm_t comm) {
  if (comm == nullptr) return;
  // The wait fails if the context has failed or is gone, and then no operation is left.
  if (live(comm, "the communicator").rank->status() == ncclSuccess) cuEventSynchronize(comm->lastOperation);
  nccl::release(comm, comm->rank->status() != ncclSuccess);
}

void commAbort(ncclComm_t comm) {
  if (comm != nullptr) nccl::release(&live(comm, "the communicator"), true);
}

void commGetAsyncError(ncclComm_t comm, ncclResult_t* result) {
  deref(result) = static_cast<ncclResult_t>(live(comm, "the communicator").rank->status());
}

void commCount(ncclComm_t comm, int* result) { deref(result) = connected(comm).rank->mesh().size(); }
void commUserRank(ncclComm_t comm, int* result) { deref(result) = connected(comm).rank->mesh().rank(); }
void commCuDevice(ncclComm_t comm, int* result) { deref(result) = connected(comm).device; }

// Registering changes only the speed of a GPU, so it checks the buffer and remembers the handle.
void commRegister(ncclComm_t handle, void* buffer, size_t size, void** result) {
  ncclComm& comm = nccl::usable(handle);
  void*& registration = deref(result);
  const nccl::ContextScope scope(comm);
  Memory(nullptr).reach(buffer, static_cast<Index>(size), 1, "the buffer");
  registration = *comm.registrations.insert(new char).first;
}

void commDeregister(ncclComm_t comm, void* registration) {
  if (connected(comm).registrations.erase(registration) == 0 && registration != nullptr) {
    refuse(ncclInvalidUsage, "the handle is not registered with this communicator");
  }
  delete static_cast<char*>(registration);
}

}  // namespace nogpu::libs::api
