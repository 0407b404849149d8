#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "abi/event_sink.hpp"
#include "device/memory/memory_file.hpp"
#include "device/memory/range_allocator.hpp"

namespace nogpu::device {

// The members' memory as it was bound at one moment, mapped in this process.
class MulticastCopies {
 public:
  MulticastCopies() = default;
  ~MulticastCopies();
  MulticastCopies(const MulticastCopies&) = delete;
  MulticastCopies& operator=(const MulticastCopies&) = delete;

  std::size_t memberCount() const { return members_.size(); }
  // From `offset` to the end of the member's binding there. Throws Error 700 if it has none.
  std::span<std::byte> from(std::size_t member, std::uint64_t offset) const;
  // For bytes that from() gives.
  abi::PlaceInFile placeOf(std::size_t member, std::uint64_t offset) const;

 private:
  friend class MulticastObject;
  struct Member {
    int gpu;
    std::map<std::uint64_t, std::span<std::byte>> bound;  // empty where the binder has gone
    std::map<std::uint64_t, abi::PlaceInFile> places;
  };

  std::string_view noun_;
  std::uint64_t revision_ = 0;
  std::vector<Member> members_;
  std::vector<std::span<std::byte>> mapped_;
};

// A team of GPUs, and the memory that each has bound. Its record lies in a file that processes can share, so
// GPUs go by their numbers in the machine. Thread-safe.
class MulticastObject {
 public:
  static constexpr std::string_view kNoun = "multicast object";

  struct Binding {
    int gpu;
    AddressRange range;      // in the object
    std::uint64_t occupied;  // bytes of the object that it keeps from other bindings
    FileLocator file;
    std::uint64_t fileOffset;
  };

  MulticastObject(unsigned memberCount, std::uint64_t size, bool shareable, std::string_view noun = kNoun);
  // Throws Error 1 if another version of nogpu wrote the record.
  explicit MulticastObject(MemoryFile record);
  ~MulticastObject();
  MulticastObject(const MulticastObject&) = delete;
  MulticastObject& operator=(const MulticastObject&) = delete;

  static bool isRecord(const MemoryFile& file);

  const MemoryFile& file() const { return file_; }
  std::uint64_t size() const;
  bool isShareable() const;
  // What messages call it.
  std::string_view noun() const { return noun_; }

  void add(int gpu);
  bool hasMember(int gpu) const;
  bool isComplete() const;
  // Blocks until every member has been added.
  void awaitTeam() const;
  // `pages` keeps the memory alive while it is bound.
  void bind(const Binding& binding, std::shared_ptr<const void> pages);
  void unbind(int gpu, AddressRange range);
  bool startsBinding(int gpu, std::uint64_t offset) const;

  std::shared_ptr<const MulticastCopies> copies();

 private:
  struct Record;
  class Lock;

  void requireMember(int gpu) const;

  const MemoryFile file_;
  Record* const record_;
  const std::string_view noun_ = kNoun;
  // Both change under the record's lock.
  std::map<std::uint64_t, std::shared_ptr<const void>> ownPages_;  // by the revision that bound them
  std::shared_ptr<const MulticastCopies> copies_;
  std::mutex copiesMutex_;
};

}  // namespace nogpu::device
