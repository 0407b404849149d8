#pragma once

#include <optional>

#include "libs/nccl/network.hpp"

namespace nogpu::libs::nccl {

// Carries one rank's messages to the others: straight to the mailboxes of those in this process, and over the
// network to the rest. Sending never waits for the receiver's program. Thread-safe.
class Mesh {
 public:
  // For ranks that are all in this process.
  Mesh(int rank, std::vector<std::shared_ptr<Mailbox>> mailboxes);
  // Refuses if two ranks use one GPU, which `busId` names. The parts of a split need no such check.
  Mesh(int rank, int size, std::optional<int> busId, const AllGather& allGather, const Watch& watch);
  ~Mesh() { close(); }
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(mailboxes_.size()); }
  std::vector<int> everyone() const;

  void send(int peer, const Message& message) const;
  std::vector<Message> receive(std::span<const int> peers, std::uint64_t channel, const Watch& watch) const;
  AllGather allGatherAmong(const std::vector<int>& members, std::uint64_t channel, const Watch& watch) const;

  // Ranks that wait for this one, now or later, get an error.
  void close() const;

 private:
  int rank_;
  std::vector<std::shared_ptr<Mailbox>> mailboxes_;  // null for ranks in other processes
  std::unique_ptr<Network> network_;
};

}  // namespace nogpu::libs::nccl
