#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>

#include "mps/daemon/partition_table.hpp"
#include "mps/daemon/time_slicer.hpp"
#include "mps/message.hpp"
#include "mps/values.hpp"

// All that the daemon knows, as plain values. Commands and clients change it and do no input or output, so a
// refusal is undone by going back to a copy. Devices are named by their number in the machine.
namespace nogpu::mps {

using ConnectionId = std::uint64_t;

inline constexpr const char* kDefaultNamespace = "default";
inline constexpr int kBelowNormalPriority = 1;
// How long a client has to give up SMs, or to stop when it is terminated.
inline constexpr std::chrono::seconds kContractTimeout{10};

struct Peer {
  int pid = 0;
  uid_t uid = 0;
};

// The socket that a peer connected to. The daemon's own has no server.
struct Route {
  std::string server;
  std::string space;
  auto operator<=>(const Route&) const = default;
};

struct Namespace {
  std::optional<std::uint64_t> memoryLimit;
  std::map<int, std::uint64_t> memoryLimitOn;  // v2 sets it for each device
  std::optional<double> threadPercentage;
  std::optional<int> priority;
  std::map<int, std::string> partitionOn;
  std::optional<std::string> cgroup;
  std::optional<int> cgroupDepth;
};

struct Server {
  uid_t uid = 0;
  std::vector<int> gpus;
  bool splitsDomains = false;
  std::optional<int> slicePercentage;
  std::map<std::string, Namespace> namespaces{{kDefaultNamespace, {}}};
  std::map<int, PartitionTable> tables;
  int pid = 0;
  bool isStopped = false;  // its process was killed; the next client starts another
};

// A client's place on one device.
struct Seat {
  struct Grant {
    machine::SmSet sms;
    double pace = 0;
    bool isShared = false;
    bool operator==(const Grant&) const = default;
  };

  int gpu = 0;
  std::optional<int> domain;
  std::string partition;  // empty for none
  machine::SmSet sms;     // without borrowed ones
  std::uint64_t memoryLimit = 0;

  std::uint64_t usedBytes = 0;
  bool saidOverSoftLimit = false;
  bool isBusy = false;
  bool isFaulted = false;
  Grant granted;
  Clock::time_point grantedUntil;
};

struct AttachedClient {
  enum class Stage : std::uint8_t { Waiting, Running, Leaving };

  Peer peer;
  Route route;
  std::string cgroup;
  int priority = 0;
  int connections = 0;
  std::vector<Seat> seats;
  Stage stage = Stage::Waiting;
  std::uint64_t epoch = 0;  // counts the times that it has lost SMs
  // Set while it owes an acknowledgement of the epoch, or is leaving.
  std::optional<Clock::time_point> deadline;
};

struct AttachRequest {
  ConnectionId connection = 0;
  Peer peer;
  Route route;
  std::map<std::string, std::string> variables;
};

struct ComputePolicy {
  static constexpr std::array<std::string_view, 4> kSliceNames{"default", "short", "medium", "long"};
  static constexpr std::array<int, 4> kSliceMilliseconds{5, 10, 20, 50};

  std::size_t slice = 0;
  std::optional<int> yieldLevel;
};

struct State {
  enum class Feature : std::uint8_t { MemoryAccounting, ContextShare };

  // The devices are those of this process's CUDA_VISIBLE_DEVICES.
  State(int protocolVersion, std::filesystem::path pipes);

  // These throw Error if there is no such thing.
  Server& server(const std::string& name);
  Namespace& space(const Route& route);
  // By its number among the daemon's devices, or by a unique start of its UUID.
  int findGpu(const std::string& id) const;
  PartitionTable& table(const std::string& serverName, int gpu);

  // Throws unless this daemon can have a server of that user.
  void checkOwner(uid_t owner) const;
  Server& addServer(const std::string& name, uid_t owner);
  // Its clients are terminated.
  void removeServer(const std::string& name, CUresult code, const std::string& reason);
  void terminate(ConnectionId client, CUresult code, const std::string& reason);
  // Those that have not been told to leave. An empty part of the route matches all.
  std::vector<ConnectionId> clientsOf(const Route& route) const;
  bool isFaulted(const std::string& serverName) const;

  bool hasFeature(Feature feature) const { return !disabledFeatures.contains(feature); }
  std::chrono::microseconds sliceOf(const Server& of) const;
  std::filesystem::path directoryOf(const Route& route) const;
  // Throws unless the peer is root or that user.
  static void requireUser(const Peer& peer, uid_t user, std::string_view command, std::string_view role);

  void send(ConnectionId to, Message message) { outbox.emplace_back(to, std::move(message)); }
  // An empty name stands for the daemon's own log.
  void log(const std::string& serverName, std::string line) {
    logLines.emplace_back(serverName, std::move(line));
  }

  int protocol;
  std::filesystem::path pipeDirectory;
  uid_t uid;
  std::vector<int> gpus;
  bool isMultiuser = false;
  bool needsPartitions = false;  // v2's -S

  ComputePolicy policy;
  std::set<Feature> disabledFeatures;
  bool auditsMemory = false;
  bool pollsMemory = false;
  bool startsServersOnDemand = true;
  // What a new server starts as. Under v2 it also keeps the partitions, which outlast servers.
  Server defaults;
  std::uint64_t partitionsMade = 0;

  std::map<std::string, Server> servers;
  std::map<ConnectionId, AttachedClient> clients;
  std::vector<AttachRequest> queue;  // v2: clients that wait for another user's server to end
  std::map<int, TimeSlicer> slicers;
  std::optional<Clock::time_point> quitsAt;  // or sooner, once it has no clients

  std::vector<std::pair<ConnectionId, Message>> outbox;
  std::vector<std::pair<std::string, std::string>> logLines;
};

std::string uuidOf(int gpu);

}  // namespace nogpu::mps
