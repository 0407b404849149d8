#include "libs/nccl/mesh.hpp"

#include <algorithm>
#include <array>

#include <unistd.h>

#include <numeric>

#include "libs/nccl/rendezvous.hpp"
#include "libs/nccl/status.hpp"
#include "machine/settings.hpp"

namespace nogpu::libs::nccl {
namespace {

struct Identity {
  std::array<char, 128> host;
  std::uint64_t process;
  std::uint64_t mailbox;
  int busId;
  int gpusOnHost;
};

// Lets the ranks in this process find each other's mailboxes.
class Directory {
 public:
  std::uint64_t add(const std::shared_ptr<Mailbox>& mailbox) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    return entries_.emplace(++lastKey_, mailbox).first->first;
  }
  std::shared_ptr<Mailbox> find(std::uint64_t key) {
    const std::scoped_lock lock(mutex_);
    auto mailbox = entries_[key].lock();
    if (!mailbox) refuse(kRemoteError, "another rank in this process has failed to start");
    return mailbox;
  }
  std::uint64_t process() const { return salt_ + getpid(); }

 private:
  const std::uint64_t salt_ = randomWord();
  std::mutex mutex_;
  std::uint64_t lastKey_ = 0;
  std::map<std::uint64_t, std::weak_ptr<Mailbox>> entries_;
};

Directory& directory() {
  static auto* const instance = new Directory;
  return *instance;
}

Identity identify(const std::shared_ptr<Mailbox>& mailbox, int busId) {
  Identity own{{}, directory().process(), directory().add(mailbox), busId, machine::settings().gpuCount};
  if (const char* name = std::getenv("NCCL_HOSTID")) {
    std::strncpy(own.host.data(), name, own.host.size() - 1);
  } else {
    gethostname(own.host.data(), own.host.size() - 1);
  }
  return own;
}

// Where a host has more ranks than GPUs, each of its processes stands for a machine of its own.
void requireOwnGpus(const std::vector<Identity>& ranks) {
  for (std::size_t second = 0; second < ranks.size(); ++second) {
    const Identity& rank = ranks[second];
    const bool isOneMachine = std::ranges::count(ranks, rank.host, &Identity::host) <= rank.gpusOnHost;
    for (std::size_t first = 0; first < second; ++first) {
      const Identity& other = ranks[first];
      const bool sharesMachine = other.process == rank.process || (isOneMachine && other.host == rank.host);
      if (sharesMachine && other.busId == rank.busId) {
        refuse(kInvalidUsage, "ranks {} and {} use the same GPU; each must call cudaSetDevice first", first,
               second);
      }
    }
  }
}

}  // namespace

Mesh::Mesh(int rank, std::vector<std::shared_ptr<Mailbox>> mailboxes)
    : rank_(rank), mailboxes_(std::move(mailboxes)) {}

Mesh::Mesh(int rank, int size, std::optional<int> busId, const AllGather& allGather, const Watch& watch)
    : Mesh(rank, std::vector<std::shared_ptr<Mailbox>>(size)) {
  const auto inbox = std::make_shared<Mailbox>();
  std::vector<Identity> ranks;
  for (const Bytes& part : allGather(bytesOf(identify(inbox, busId.value_or(0))))) {
    ranks.push_back(recordIn<Identity>(part));
  }
  if (busId) requireOwnGpus(ranks);
  std::vector<int> remotePeers;
  for (int peer = 0; peer < size; ++peer) {
    if (ranks[peer].process == directory().process()) {
      mailboxes_[peer] = directory().find(ranks[peer].mailbox);
    } else {
      remotePeers.push_back(peer);
    }
  }
  network_ = std::make_unique<Network>(rank, size, remotePeers, allGather, inbox);
  // No rank may leave while another still connects to it.
  allGatherAmong(everyone(), Collectives, watch)({});
}

std::vector<int> Mesh::everyone() const {
  std::vector<int> ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

void Mesh::send(int peer, const Message& message) const {
  if (mailboxes_[peer]) return mailboxes_[peer]->deliver(rank_, message);
  network_->send(peer, message);
}

std::vector<Message> Mesh::receive(std::span<const int> peers, std::uint64_t channel,
                                   const Watch& watch) const {
  return mailboxes_[rank_]->take(rank_, peers, channel, watch);
}

AllGather Mesh::allGatherAmong(const std::vector<int>& members, std::uint64_t channel,
                               const Watch& watch) const {
  return [=, this](const Bytes& own) {
    for (const int member : members) send(member, {channel, {}, own});
    std::vector<Bytes> parts;
    for (const Message& message : receive(members, channel, watch)) parts.push_back(message.payload);
    return parts;
  };
}

void Mesh::close() const {
  for (const auto& mailbox : mailboxes_) {
    if (mailbox) mailbox->markGone(rank_);
  }
  if (network_) network_->close();
}

}  // namespace nogpu::libs::nccl
