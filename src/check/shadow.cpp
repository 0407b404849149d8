#include "check/shadow.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "support/numbers.hpp"

namespace nogpu::check {
namespace {

constexpr std::uint64_t kLeastMappedBytes = 64 << 10;

void* mapZeros(std::uint64_t size) {
  void* bytes =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (bytes == MAP_FAILED) throw std::bad_alloc();
  return bytes;
}

// Histories of whole pages come from large pages: faults on small ones would cost more than the checking.
class PagePool {
 public:
  static constexpr std::size_t kWords = 1024;

  History* take() {
    const std::scoped_lock lock(mutex_);
    if (free_.empty()) grow();
    History* words = free_.back();
    free_.pop_back();
    return words;
  }

  void give(History* words) {
    const std::scoped_lock lock(mutex_);
    free_.push_back(words);
  }

 private:
  void grow() {
    constexpr std::uint64_t kLargePage = 2 << 20;
    constexpr std::uint64_t kSlab = 16 * kLargePage;
    auto* slab = reinterpret_cast<History*>(
        alignUp(reinterpret_cast<std::uintptr_t>(mapZeros(kSlab + kLargePage)), kLargePage));
    // A small program stays small.
    const std::size_t small = std::exchange(isFirst_, false) ? kLargePage : 0;
    madvise(slab + (small / sizeof(History)), kSlab - small, MADV_HUGEPAGE);
    for (std::size_t first = kSlab / sizeof(History); first > 0; first -= kWords)
      free_.push_back(slab + first - kWords);
  }

  std::mutex mutex_;
  std::vector<History*> free_;
  bool isFirst_ = true;
};

PagePool& pagePool() {
  static auto* const pool = new PagePool;
  return *pool;
}

// Calls visit(offset, size) for pieces that cross no multiple of 64, until it returns false.
template <typename Visit>
bool forEachPiece(std::uint64_t offset, std::uint64_t size, const Visit& visit) {
  for (const std::uint64_t end = offset + size; offset < end;) {
    const unsigned piece = std::min(64 - (offset % 64), end - offset);
    if (!visit(offset, piece)) return false;
    offset += piece;
  }
  return true;
}

}  // namespace

LazyBytes::LazyBytes(std::uint64_t size)
    : size_(size), bytes_(size >= kLeastMappedBytes ? mapZeros(size) : std::calloc(size, 1)) {
  if (bytes_ == nullptr) throw std::bad_alloc();
}

LazyBytes::~LazyBytes() {
  if (size_ >= kLeastMappedBytes) {
    munmap(bytes_, size_);
  } else {
    std::free(bytes_);
  }
}

void LazyBytes::clear() {
  if (size_ >= kLeastMappedBytes) {
    madvise(bytes_, size_, MADV_DONTNEED);
  } else {
    std::memset(bytes_, 0, size_);
  }
}

void WrittenBytes::mark(std::uint64_t offset, std::uint64_t size) {
  forEachPiece(offset, size, [&](std::uint64_t first, unsigned count) {
    if (count == 64) {
      word(first).store(all(64), std::memory_order_relaxed);
    } else {
      markFew(first, all(count));
    }
    return true;
  });
}

bool WrittenBytes::any(std::uint64_t offset, std::uint64_t size) const {
  return !forEachPiece(offset, size,
                       [&](std::uint64_t first, unsigned count) { return among(first, count) == 0; });
}

void WrittenBytes::copy(std::uint64_t offset, const WrittenBytes& source, std::uint64_t sourceOffset,
                        std::uint64_t size) {
  forEachPiece(sourceOffset, size, [&](std::uint64_t from, unsigned count) {
    const std::uint64_t bits = source.among(from, count);
    const std::uint64_t start = offset + (from - sourceOffset);
    return forEachPiece(start, count, [&](std::uint64_t to, unsigned part) {
      const std::uint64_t wanted = (bits >> (to - start)) & all(part);
      if (const std::uint64_t change = among(to, part) ^ wanted; change != 0)
        word(to).fetch_xor(change << (to % 64), std::memory_order_relaxed);
      return true;
    });
  });
}

void Shadow::Page::awaitUnlock() const {
  constexpr unsigned kSpinsBeforeYield = 1000;
  for (unsigned spins = 0; isLocked.load(std::memory_order_relaxed); ++spins) {
    if (spins > kSpinsBeforeYield) std::this_thread::yield();
  }
}

Shadow::Shadow(std::uint64_t size)
    : size_(size),
      written_(size),
      settled_(((size / kPageBytes) + 1) * kPageWords / 8),
      settlers_(((size / kPageBytes) + 1) * sizeof(Actor)),
      pageBytes_((divideRoundingUp(size, kPageBytes) + 1) * sizeof(Page)),
      pages_(reinterpret_cast<Page*>(
          alignUp(reinterpret_cast<std::uintptr_t>(pageBytes_.as<void>()), alignof(Page)))) {
  static_assert(kPageWords == PagePool::kWords);
}

Shadow::~Shadow() {
  for (std::uint64_t index = 0; index * kPageBytes < size_; ++index) {
    if (pages_[index].words != nullptr) join(pages_[index]);
  }
}

std::size_t Shadow::wordsOf(const Page& page) const {
  return std::min(kPageWords, divideRoundingUp(size_ - ((&page - pages_) * kPageBytes), kWordBytes));
}

void Shadow::split(Page& page) const {
  const std::size_t count = wordsOf(page);
  page.words = count == kPageWords ? pagePool().take() : new History[count];
  std::fill_n(page.words, count, page.common);
}

void Shadow::join(Page& page) const {
  const std::scoped_lock lock(page);
  if (page.words == nullptr) return;
  page.common = page.words[0];
  if (wordsOf(page) == kPageWords) {
    pagePool().give(page.words);
  } else {
    delete[] page.words;
  }
  page.words = nullptr;
}

}  // namespace nogpu::check
