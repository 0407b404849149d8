#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "device/memory/multicast.hpp"

namespace nogpu::device {

// The memory that fabric operations reach by an id and an offset. It stays in one process, so its team goes
// by device ordinals. A unicast endpoint is a team of one.
struct LogicalEndpoint {
  LogicalEndpoint(unsigned members, std::uint64_t size, bool multicast, bool counted)
      : team(members, size, false, "logical endpoint"), isMulticast(multicast), isCounted(counted) {}

  MulticastObject team;
  const bool isMulticast;
  const bool isCounted;
  std::atomic<bool> wasSeenReady = false;
};

// The process's endpoint ids. A bad one throws Error 1. Thread-safe.
class LogicalEndpoints {
 public:
  LogicalEndpoints();

  std::uint32_t reserve(std::uint32_t count);
  void release(std::uint32_t first, std::uint32_t count);

  void associate(std::uint32_t id, std::shared_ptr<LogicalEndpoint> endpoint);
  void destroy(std::uint32_t id);
  // Null if the id names none.
  std::shared_ptr<LogicalEndpoint> find(std::uint32_t id);
  std::shared_ptr<LogicalEndpoint> at(std::uint32_t id);
  bool empty();

 private:
  void requireReserved(std::uint64_t first, std::uint64_t count) const;

  std::mutex mutex_;
  RangeAllocator unreserved_;
  std::map<std::uint64_t, std::shared_ptr<LogicalEndpoint>> reserved_;
  std::size_t associated_ = 0;
};

LogicalEndpoints& logicalEndpoints();

}  // namespace nogpu::device
