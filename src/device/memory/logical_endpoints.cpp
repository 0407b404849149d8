#include "device/memory/logical_endpoints.hpp"

#include "support/error.hpp"

namespace nogpu::device {
namespace {

// A program that forgets to add its base id should not get away with it.
constexpr AddressRange kIds{0x1000, 0x10000};

}  // namespace

LogicalEndpoints::LogicalEndpoints() { unreserved_.give(kIds); }

std::uint32_t LogicalEndpoints::reserve(std::uint32_t count) {
  const std::scoped_lock lock(mutex_);
  const auto first = unreserved_.take(count);
  if (!first) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "no {} logical endpoint ids in a row are free; a process has {}", count,
         kIds.size);
  }
  for (std::uint64_t id = *first; id < *first + count; ++id) reserved_.try_emplace(id);
  return *first;
}

void LogicalEndpoints::requireReserved(std::uint64_t first, std::uint64_t count) const {
  for (std::uint64_t id = first; id < first + count; ++id) {
    if (!reserved_.contains(id)) fail(CUDA_ERROR_INVALID_VALUE, "logical endpoint id {} is not reserved", id);
  }
}

void LogicalEndpoints::release(std::uint32_t first, std::uint32_t count) {
  const std::scoped_lock lock(mutex_);
  requireReserved(first, count);
  const auto begin = reserved_.find(first);
  const auto end = reserved_.lower_bound(first + count);
  for (auto each = begin; each != end; ++each) {
    if (each->second)
      fail(CUDA_ERROR_INVALID_VALUE, "logical endpoint {} must be destroyed before its id is released",
           each->first);
  }
  reserved_.erase(begin, end);
  unreserved_.give({first, count});
}

void LogicalEndpoints::associate(std::uint32_t id, std::shared_ptr<LogicalEndpoint> endpoint) {
  const std::scoped_lock lock(mutex_);
  requireReserved(id, 1);
  if (reserved_[id]) fail(CUDA_ERROR_INVALID_VALUE, "id {} names a logical endpoint already", id);
  reserved_[id] = std::move(endpoint);
  ++associated_;
}

void LogicalEndpoints::destroy(std::uint32_t id) {
  // It also keeps the bound memory from being freed under the lock.
  const auto endpoint = at(id);
  const std::scoped_lock lock(mutex_);
  const auto entry = reserved_.find(id);
  if (entry == reserved_.end() || entry->second != endpoint) return;
  entry->second.reset();
  --associated_;
}

std::shared_ptr<LogicalEndpoint> LogicalEndpoints::find(std::uint32_t id) {
  const std::scoped_lock lock(mutex_);
  const auto entry = reserved_.find(id);
  return entry == reserved_.end() ? nullptr : entry->second;
}

std::shared_ptr<LogicalEndpoint> LogicalEndpoints::at(std::uint32_t id) {
  auto endpoint = find(id);
  if (!endpoint) fail(CUDA_ERROR_INVALID_VALUE, "id {} names no logical endpoint", id);
  return endpoint;
}

bool LogicalEndpoints::empty() {
  const std::scoped_lock lock(mutex_);
  return associated_ == 0;
}

LogicalEndpoints& logicalEndpoints() {
  static auto& all = *new LogicalEndpoints;
  return all;
}

}  // namespace nogpu::device
