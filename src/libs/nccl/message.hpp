#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace nogpu::libs::nccl {

// Host memory, which copies and slices share.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::size_t size) : data_(std::make_shared_for_overwrite<std::byte[]>(size)), size_(size) {}
  Bytes(const void* source, std::size_t size) : Bytes(size) {
    if (size > 0) std::memcpy(data(), source, size);
  }

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  Bytes slice(std::size_t offset, std::size_t size) const {
    Bytes part;
    part.data_ = {data_, data() + offset};
    part.size_ = size;
    return part;
  }

 private:
  std::shared_ptr<std::byte[]> data_;
  std::size_t size_ = 0;
};

// What a rank has called. Every message carries it, so that ranks that disagree are told so.
struct Signature {
  std::int32_t kind = 0;
  std::int32_t type = 0;
  std::int32_t reduction = 0;
  std::int32_t root = 0;
  std::uint64_t count = 0;
};

// Messages between two ranks keep their order within a channel.
enum Channel : std::uint64_t { Collectives, Sends, Receives, FirstSplit };

struct Message {
  std::uint64_t channel = 0;
  Signature signature;
  Bytes payload;
};

// Waits call it once a tick. It throws to end them.
using Watch = std::function<void()>;
inline constexpr std::chrono::milliseconds kTick{20};
// A wait that lasts this long says what it waits for.
inline constexpr std::chrono::seconds kPatience{10};

// Takes this rank's part, and gives every rank's.
using AllGather = std::function<std::vector<Bytes>(const Bytes&)>;

}  // namespace nogpu::libs::nccl
