#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "machine/sm_layout.hpp"

namespace nogpu::mps {

struct Partition {
  std::string id;  // for CUDA_MPS_SM_PARTITION
  int chunks = 0;
  bool includesRemainder = false;
  bool isShareable = false;
  int mostChunks = 0;  // with those that it borrows; 0 if it never does
};

// The SMs of one GPU under one server: which partition owns each chunk, and which holds it now. The empty
// name stands for what no partition owns, which lends as a shareable partition does.
//
// A chunk that must leave a holder with clients is first *withdrawn*: it is then in nobody's SMs, until
// confirmWithdrawal() says that those clients have left it.
class PartitionTable {
 public:
  explicit PartitionTable(const machine::GpuProfile& gpu);

  // Both throw Error. Only a partition with no clients may be removed.
  void create(const std::string& name, const Partition& partition);
  void remove(const std::string& name);

  // Lends and reclaims to suit the partitions that have clients.
  void settle(const std::set<std::string>& inUse);
  std::set<std::string> withdrawing() const;
  // Follow it with settle().
  void confirmWithdrawal(const std::string& name);

  const std::map<std::string, Partition>& partitions() const { return partitions_; }
  int chunkCount() const { return static_cast<int>(chunks_.size()); }
  int freeChunks() const;
  machine::SmSet ownedBy(const std::string& name) const;
  machine::SmSet heldBy(const std::string& name) const;

 private:
  struct Chunk {
    machine::SmSet sms;
    std::string owner;
    std::string holder;
    bool isWithdrawn = false;
  };

  bool isLent(const Chunk& chunk, const std::set<std::string>& inUse) const;
  std::map<std::string, int> quotas(const std::set<std::string>& inUse) const;

  std::map<std::string, Partition> partitions_;
  std::vector<Chunk> chunks_;
  Chunk remainder_;  // the SMs that fill no chunk; never lent
};

}  // namespace nogpu::mps
