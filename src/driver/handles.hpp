#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "driver/entry.hpp"

namespace nogpu::driver {

// Never used twice, so a stale handle, or one of another type, cannot name a live object. Ids start far from
// the addresses of code, because the runtime takes a kernel's handle and its host function in one argument.
inline std::uint64_t newId() {
  static std::atomic<std::uint64_t> last = std::uint64_t{1} << 44;
  return last += alignof(std::max_align_t);
}

template <typename Handle>
Handle newHandle() {
  return reinterpret_cast<Handle>(newId());  // NOLINT(performance-no-int-to-ptr)
}

// The live objects of one type. Thread-safe.
template <typename Handle, typename Object, CUresult kUnknown = CUDA_ERROR_INVALID_HANDLE>
class HandleTable {
 public:
  using Pointer = std::shared_ptr<Object>;

  Handle add(Pointer object, Handle handle = newHandle<Handle>()) {
    const std::scoped_lock lock(mutex_);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Pointer find(Handle handle) const {
    const std::shared_lock lock(mutex_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  Pointer get(Handle handle) const {
    Pointer object = find(handle);
    require(object != nullptr, kUnknown);
    return object;
  }

  // Null if it was not there.
  Pointer discard(Handle handle) {
    const std::scoped_lock lock(mutex_);
    auto node = objects_.extract(handle);
    return node.empty() ? nullptr : std::move(node.mapped());
  }

  Pointer remove(Handle handle) {
    Pointer object = discard(handle);
    require(object != nullptr, kUnknown);
    return object;
  }

  template <typename Predicate>
  std::vector<Pointer> removeIf(const Predicate& matches) {
    std::vector<Pointer> removed;
    const std::scoped_lock lock(mutex_);
    std::erase_if(objects_, [&](const auto& entry) {
      if (!matches(*entry.second)) return false;
      removed.push_back(entry.second);
      return true;
    });
    return removed;
  }

  std::vector<Pointer> all() const {
    std::vector<Pointer> objects;
    const std::shared_lock lock(mutex_);
    objects.reserve(objects_.size());
    for (const auto& [handle, object] : objects_) objects.push_back(object);
    return objects;
  }

 private:
  mutable std::shared_mutex mutex_;
  std::unordered_map<Handle, Pointer> objects_;
};

}  // namespace nogpu::driver
