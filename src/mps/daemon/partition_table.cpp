#include "mps/daemon/partition_table.hpp"

#include <algorithm>
#include <climits>

#include "mps/values.hpp"

namespace nogpu::mps {

PartitionTable::PartitionTable(const machine::GpuProfile& gpu) {
  const std::size_t size = gpu.sm >= 90 ? 8 : 2;
  machine::SmSet& left = remainder_.sms = machine::allSms(gpu);
  while (left.count() >= size) left ^= chunks_.emplace_back(machine::firstSms(left, size)).sms;
}

void PartitionTable::create(const std::string& name, const Partition& partition) {
  if (partitions_.contains(name)) refuse("SM partition '{}' already exists on this device", name);
  if (partition.chunks > freeChunks())
    refuse("not enough free chunks: {} were asked for, and {} are left", partition.chunks, freeChunks());
  const int most = partition.mostChunks;
  if (most != 0 && most != INT_MAX && (most < partition.chunks || most > chunkCount()))
    refuse("max-chunks must be 0, unlimited, or from {} to {}, not {}", partition.chunks, chunkCount(), most);
  if (partition.includesRemainder && remainder_.sms.any()) {
    if (!remainder_.owner.empty()) refuse("SM partition '{}' already has the remainder", remainder_.owner);
    remainder_.owner = name;
  }
  int wanted = partition.chunks;
  for (Chunk& chunk : chunks_) {
    if (chunk.owner.empty() && wanted-- > 0) chunk.owner = name;
  }
  partitions_.emplace(name, partition);
}

void PartitionTable::remove(const std::string& name) {
  if (partitions_.erase(name) == 0) refuse("there is no SM partition '{}' on this device", name);
  if (remainder_.owner == name) remainder_.owner.clear();
  for (Chunk& chunk : chunks_) {
    if (chunk.owner == name) chunk.owner.clear();
  }
}

bool PartitionTable::isLent(const Chunk& chunk, const std::set<std::string>& inUse) const {
  return !inUse.contains(chunk.owner) && (chunk.owner.empty() || partitions_.at(chunk.owner).isShareable);
}

// The spare chunks are dealt out in turn.
std::map<std::string, int> PartitionTable::quotas(const std::set<std::string>& inUse) const {
  auto spare = std::ranges::count_if(chunks_, [&](const Chunk& chunk) { return isLent(chunk, inUse); });
  std::map<std::string, int> quotas;
  for (int round = 0; round < chunkCount(); ++round) {
    for (const auto& [name, partition] : partitions_) {
      if (inUse.contains(name) && partition.chunks + round < partition.mostChunks && spare-- > 0)
        ++quotas[name];
    }
  }
  return quotas;
}

void PartitionTable::settle(const std::set<std::string>& inUse) {
  std::map<std::string, int> wanted = quotas(inUse);
  std::vector<Chunk*> atHome;
  for (Chunk& chunk : chunks_) {
    if (!inUse.contains(chunk.holder)) chunk = {chunk.sms, chunk.owner, chunk.owner};
    if (chunk.isWithdrawn) continue;
    if (chunk.holder == chunk.owner) {
      if (isLent(chunk, inUse)) atHome.push_back(&chunk);
    } else if (isLent(chunk, inUse) && wanted[chunk.holder] > 0) {
      --wanted[chunk.holder];
    } else {
      chunk.isWithdrawn = true;
    }
  }
  for (auto& [name, count] : wanted) {
    for (; count > 0 && !atHome.empty(); --count) {
      atHome.back()->holder = name;
      atHome.pop_back();
    }
  }
}

std::set<std::string> PartitionTable::withdrawing() const {
  std::set<std::string> names;
  for (const Chunk& chunk : chunks_) {
    if (chunk.isWithdrawn) names.insert(chunk.holder);
  }
  return names;
}

void PartitionTable::confirmWithdrawal(const std::string& name) {
  for (Chunk& chunk : chunks_) {
    if (chunk.isWithdrawn && chunk.holder == name) chunk = {chunk.sms, chunk.owner, chunk.owner};
  }
}

int PartitionTable::freeChunks() const {
  return static_cast<int>(std::ranges::count(chunks_, "", &Chunk::owner));
}

machine::SmSet PartitionTable::ownedBy(const std::string& name) const {
  machine::SmSet sms = remainder_.owner == name ? remainder_.sms : machine::SmSet();
  for (const Chunk& chunk : chunks_) {
    if (chunk.owner == name) sms |= chunk.sms;
  }
  return sms;
}

machine::SmSet PartitionTable::heldBy(const std::string& name) const {
  machine::SmSet sms = remainder_.owner == name ? remainder_.sms : machine::SmSet();
  for (const Chunk& chunk : chunks_) {
    if (chunk.holder == name && !chunk.isWithdrawn) sms |= chunk.sms;
  }
  return sms;
}

}  // namespace nogpu::mps
