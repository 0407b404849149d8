#pragma once

// What the checkers know about the contents of one allocation. Offsets count from its start. Thread-safe.

#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "check/history.hpp"

namespace nogpu::check {

// Zeros that take memory only once they are written.
class LazyBytes {
 public:
  explicit LazyBytes(std::uint64_t size);
  ~LazyBytes();
  LazyBytes(const LazyBytes&) = delete;
  LazyBytes& operator=(const LazyBytes&) = delete;

  template <typename T>
  T* as() const {
    return static_cast<T*>(bytes_);
  }
  void clear();

 private:
  std::uint64_t size_;
  void* bytes_;
};

// A bit for each byte that something has written.
class WrittenBytes {
 public:
  explicit WrittenBytes(std::uint64_t size) : bits_((size / 8) + 16) {}

  // For at most 64 bytes that do not cross a multiple of 64. Bit 0 is the first byte's.
  std::uint64_t among(std::uint64_t offset, unsigned size) const {
    return (word(offset).load(std::memory_order_relaxed) >> (offset % 64)) & all(size);
  }
  void markFew(std::uint64_t offset, std::uint64_t bytes) {
    const std::uint64_t bits = bytes << (offset % 64);
    if ((word(offset).load(std::memory_order_relaxed) & bits) != bits)
      word(offset).fetch_or(bits, std::memory_order_relaxed);
  }
  void unmarkFew(std::uint64_t offset, unsigned size) {
    word(offset).fetch_and(~(all(size) << (offset % 64)), std::memory_order_relaxed);
  }
  static std::uint64_t all(unsigned size) { return ~std::uint64_t{0} >> (64 - size); }

  void mark(std::uint64_t offset, std::uint64_t size);
  bool any(std::uint64_t offset, std::uint64_t size) const;
  void copy(std::uint64_t offset, const WrittenBytes& source, std::uint64_t sourceOffset, std::uint64_t size);
  void clear() { bits_.clear(); }

 private:
  std::atomic<std::uint64_t>& word(std::uint64_t offset) const {
    return bits_.as<std::atomic<std::uint64_t>>()[offset / 64];
  }

  LazyBytes bits_;
};

// What has been released at one address.
struct Released {
  Knowledge toSystem;
  std::map<const void*, Knowledge> toDevice;
};

class Shadow {
 public:
  static constexpr std::uint64_t kPageBytes = 4096;

  explicit Shadow(std::uint64_t size);
  ~Shadow();
  Shadow(const Shadow&) = delete;
  Shadow& operator=(const Shadow&) = delete;

  std::uint64_t size() const { return size_; }
  WrittenBytes& written() { return written_; }

  // Calls visit(history, its offset) for the words of the bytes, which lie in one page.
  template <bool OnlyReads = false, typename Visit>
  [[gnu::always_inline]] void visitFew(std::uint64_t offset, std::uint64_t size, const Visit& visit) {
    Page& page = pages()[offset / kPageBytes];
    const std::scoped_lock lock(page);
    if (page.words == nullptr) [[unlikely]]
      split(page);
    if (!OnlyReads && settledFor(offset).load(std::memory_order_relaxed) != 0)
      settledFor(offset).store(0, std::memory_order_relaxed);
    for (std::uint64_t word = offset / kWordBytes; word * kWordBytes < offset + size; ++word)
      visit(page.words[word % kPageWords], word * kWordBytes);
  }

  // A word is *settled* for a kernel, named by its first actor, once more of its reads would tell nothing. A
  // bit for each keeps gathers off the histories, which are too large for the processor's cache.
  bool isSettled(Actor kernel, std::uint64_t offset, unsigned size) const {
    const std::uint64_t bits = bitsOfWords(offset, size);
    return settledFor(offset).load(std::memory_order_acquire) == kernel &&
           (settledBits(offset).load(std::memory_order_relaxed) & bits) == bits;
  }
  template <typename Holds>
  void settleIf(Actor kernel, std::uint64_t offset, unsigned size, const Holds& stillHolds) {
    Page& page = pages()[offset / kPageBytes];
    const std::scoped_lock lock(page);
    if (!stillHolds()) return;
    if (settledFor(offset).load(std::memory_order_relaxed) != kernel) {
      for (std::uint64_t part = 0; part < kPageBytes; part += 64 * kWordBytes)
        settledBits(offset - (offset % kPageBytes) + part).store(0, std::memory_order_relaxed);
      settledFor(offset).store(kernel, std::memory_order_release);
    }
    std::atomic<std::uint64_t>& bits = settledBits(offset);
    bits.store(bits.load(std::memory_order_relaxed) | bitsOfWords(offset, size), std::memory_order_relaxed);
  }
  // Without the lock. Null if the page has one history for all its words.
  const History* peek(std::uint64_t offset) const {
    const History* words = pages()[offset / kPageBytes].words;
    return words != nullptr ? words + (offset / kWordBytes % kPageWords) : nullptr;
  }

  // The same as visitFew() for any bytes. One history stands for a page whose words all have the same. After
  // a visit that `overwrites`, they have.
  template <typename Visit>
  void visit(std::uint64_t offset, std::uint64_t size, bool overwrites, const Visit& visit) {
    for (const std::uint64_t end = offset + size; offset < end;) {
      const std::uint64_t pageEnd = std::min(size_, ((offset / kPageBytes) + 1) * kPageBytes);
      Page& page = pages()[offset / kPageBytes];
      const bool isWhole = offset % kPageBytes == 0 && end >= pageEnd;
      if (!isWhole || !visitIfUniform(page, offset, visit)) {
        visitFew(offset, std::min(end, pageEnd) - offset, visit);
        if (isWhole && overwrites) join(page);
      }
      offset = pageEnd;
    }
  }

  // Visits only what has been touched, and then drops all histories.
  template <typename Visit>
  void drain(const Visit& each) {
    for (std::uint64_t offset = 0; offset < size_; offset += kPageBytes) {
      Page& page = pages()[offset / kPageBytes];
      if (page.words == nullptr && page.common.empty()) continue;
      visit(offset, std::min(kPageBytes, size_ - offset), true, each);
      const std::scoped_lock lock(page);
      page.common = {};
    }
  }

  bool hasReleases() const { return hasReleases_.load(std::memory_order_acquire); }
  template <typename Use>
  void useReleases(std::uint64_t offset, bool creates, const Use& use) {
    const std::scoped_lock lock(releasesMutex_);
    if (!creates && !releases_.contains(offset / kWordBytes)) return;
    hasReleases_ = true;
    use(releases_[offset / kWordBytes]);
  }

 private:
  static constexpr std::uint64_t kPageWords = kPageBytes / kWordBytes;

  // Zeros are a page with no history.
  struct alignas(64) Page {
    void lock() {
      while (isLocked.exchange(true, std::memory_order_acquire)) [[unlikely]]
        awaitUnlock();
    }
    void unlock() { isLocked.store(false, std::memory_order_release); }
    void awaitUnlock() const;

    std::atomic<bool> isLocked;
    History* words;
    History common;  // while there are no `words`
  };

  template <typename Visit>
  static bool visitIfUniform(Page& page, std::uint64_t offset, const Visit& visit) {
    const std::scoped_lock lock(page);
    if (page.words == nullptr) visit(page.common, offset);
    return page.words == nullptr;
  }

  static std::uint64_t bitsOfWords(std::uint64_t offset, unsigned size) {
    return WrittenBytes::all(size / kWordBytes) << (offset / kWordBytes % 64);
  }
  std::atomic<std::uint64_t>& settledBits(std::uint64_t offset) const {
    return settled_.as<std::atomic<std::uint64_t>>()[offset / kWordBytes / 64];
  }
  // For each page, apart from its lock, which workers fight over.
  std::atomic<Actor>& settledFor(std::uint64_t offset) const {
    return settlers_.as<std::atomic<Actor>>()[offset / kPageBytes];
  }
  Page* pages() const { return pages_; }
  std::size_t wordsOf(const Page& page) const;
  void split(Page& page) const;
  void join(Page& page) const;

  const std::uint64_t size_;
  WrittenBytes written_;
  LazyBytes settled_;
  LazyBytes settlers_;
  LazyBytes pageBytes_;
  Page* const pages_;
  std::atomic<bool> hasReleases_ = false;
  std::mutex releasesMutex_;
  std::unordered_map<std::uint64_t, Released> releases_;
};

}  // namespace nogpu::check
