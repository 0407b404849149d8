#include "device/memory/multicast.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <thread>

#include "device/exec/host_waits.hpp"
#include "device/exec/launch.hpp"
#include "machine/settings.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint32_t kMagic = 0x636d676e;  // "ngmc"
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kMostBindings = 16384;

std::span<std::byte> mapShared(int file, std::uint64_t offset, std::uint64_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(offset));
  if (start == MAP_FAILED) fail(CUDA_ERROR_OUT_OF_MEMORY, "cannot map the memory of a multicast object");
  madvise(start, size, MADV_DONTDUMP);
  return {static_cast<std::byte*>(start), size};
}

}  // namespace

struct MulticastObject::Record {
  struct Entry : Binding {
    std::uint64_t revision;
  };

  std::span<Entry> bindings() { return std::span(entries).first(bindingCount); }
  std::span<const int> members() const { return std::span(gpus).first(added); }

  template <typename Predicate>
  void removeIf(const Predicate& goes) {
    bindingCount -= std::ranges::remove_if(bindings(), goes).size();
    ++revision;
  }

  std::uint32_t magic;
  std::uint32_t version;
  std::uint64_t size;
  std::uint32_t memberCount;
  bool shareable;
  pthread_mutex_t mutex;
  std::atomic<std::uint64_t> revision;
  std::atomic<std::uint32_t> added;
  std::size_t bindingCount;
  std::array<int, machine::kMostGpus> gpus;
  std::array<Entry, kMostBindings> entries;
};

class MulticastObject::Lock {
 public:
  explicit Lock(Record& record) : mutex_(record.mutex) {
    if (pthread_mutex_lock(&mutex_) == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
  }
  ~Lock() { pthread_mutex_unlock(&mutex_); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  pthread_mutex_t& mutex_;
};

MulticastCopies::~MulticastCopies() {
  for (const std::span<std::byte> pages : mapped_) munmap(pages.data(), pages.size());
}

std::span<std::byte> MulticastCopies::from(std::size_t member, std::uint64_t offset) const {
  const auto& [gpu, bound, places] = members_[member];
  const auto found = entryAtOrBefore(bound, offset);
  if (found != bound.end() && found->second.empty()) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "the process that bound GPU {}'s memory to the multicast object has ended", gpu);
  }
  if (found == bound.end() || offset - found->first >= found->second.size()) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "GPU {} has no memory bound at offset {:#x} of the {}", gpu, offset,
         noun_);
  }
  return found->second.subspan(offset - found->first);
}

abi::PlaceInFile MulticastCopies::placeOf(std::size_t member, std::uint64_t offset) const {
  const auto [start, place] = *entryAtOrBefore(members_[member].places, offset);
  return {place.inode, place.offset + (offset - start)};
}

MulticastObject::MulticastObject(unsigned memberCount, std::uint64_t size, bool shareable,
                                 std::string_view noun)
    : file_(sizeof(Record)),
      record_(reinterpret_cast<Record*>(mapShared(file_.descriptor(), 0, sizeof(Record)).data())),
      noun_(noun) {
  record_->magic = kMagic;
  record_->version = kVersion;
  record_->size = size;
  record_->memberCount = memberCount;
  record_->shareable = shareable;
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&record_->mutex, &kind);
  pthread_mutexattr_destroy(&kind);
}

MulticastObject::MulticastObject(MemoryFile record)
    : file_(std::move(record)),
      record_(reinterpret_cast<Record*>(mapShared(file_.descriptor(), 0, sizeof(Record)).data())) {
  if (record_->version == kVersion) return;
  munmap(record_, sizeof(Record));
  fail(CUDA_ERROR_INVALID_VALUE, "the multicast object was exported by another version of nogpu");
}

MulticastObject::~MulticastObject() {
  if (!ownPages_.empty()) {
    const Lock lock(*record_);
    record_->removeIf([&](const Record::Entry& entry) { return ownPages_.contains(entry.revision); });
  }
  munmap(record_, sizeof(Record));
}

bool MulticastObject::isRecord(const MemoryFile& file) {
  std::uint32_t magic = 0;
  return file.size() == sizeof(Record) && file.read(0, &magic, sizeof magic) && magic == kMagic;
}

std::uint64_t MulticastObject::size() const { return record_->size; }
bool MulticastObject::isShareable() const { return record_->shareable; }

void MulticastObject::add(int gpu) {
  const Lock lock(*record_);
  if (hasMember(gpu)) {
    fail(CUDA_ERROR_INVALID_VALUE, "GPU {} is in the multicast team already", gpu);
  }
  if (isComplete()) {
    fail(CUDA_ERROR_INVALID_VALUE, "the multicast team is full: it was created for {} devices",
         record_->memberCount);
  }
  record_->gpus[record_->added] = gpu;
  ++record_->added;
  ++record_->revision;
}

bool MulticastObject::hasMember(int gpu) const { return std::ranges::count(record_->members(), gpu) > 0; }
bool MulticastObject::isComplete() const { return record_->added == record_->memberCount; }

void MulticastObject::awaitTeam() const {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kPatience{3};
  const HostWaitScope waiting;
  const auto stall = Clock::now() + kPatience;
  for (bool reported = false; record_->added < record_->memberCount;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (Clock::now() < stall) continue;
    const std::string text = fmt::format("only {} of the multicast team's {} devices have been added",
                                         record_->added.load(), record_->memberCount);
    if (!isShareable() && everyHostThreadWaits() && record_->added < record_->memberCount) {
      fail(CUDA_ERROR_ILLEGAL_STATE, "{}, and no thread is left to add the others; a GPU would hang", text);
    }
    if (!std::exchange(reported, true)) log("still waiting: {}", text);
  }
}

void MulticastObject::requireMember(int gpu) const {
  if (!hasMember(gpu)) {
    fail(CUDA_ERROR_INVALID_DEVICE, "GPU {} was not added to the multicast team", gpu);
  }
}

void MulticastObject::bind(const Binding& binding, std::shared_ptr<const void> pages) {
  awaitTeam();
  const Lock lock(*record_);
  requireMember(binding.gpu);
  for (const Binding& other : record_->bindings()) {
    if (other.gpu == binding.gpu && other.range.address < binding.range.address + binding.occupied &&
        binding.range.address < other.range.address + other.occupied) {
      fail(CUDA_ERROR_INVALID_VALUE, "GPU {} has memory bound at offset {:#x} of the {} already", other.gpu,
           other.range.address, noun_);
    }
  }
  if (record_->bindingCount == kMostBindings) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "a {} holds at most {} bindings", noun_, kMostBindings);
  }
  const std::uint64_t revision = ++record_->revision;
  ownPages_.emplace(revision, std::move(pages));
  record_->entries[record_->bindingCount] = {binding, revision};
  ++record_->bindingCount;
}

void MulticastObject::unbind(int gpu, AddressRange range) {
  const Lock lock(*record_);
  requireMember(gpu);
  const auto matches = [&](const Binding& each) {
    return each.gpu == gpu && range.holds(each.range.address, each.range.size);
  };
  const auto isCut = [&](const Binding& each) {
    return each.gpu == gpu && !matches(each) && each.range.address < range.end() &&
           range.address < each.range.end();
  };
  if (std::ranges::any_of(record_->bindings(), isCut)) {
    fail(CUDA_ERROR_INVALID_VALUE, "the offset and size must be those of the call that bound the memory");
  }
  for (const Record::Entry& entry : record_->bindings()) {
    if (matches(entry)) ownPages_.erase(entry.revision);
  }
  record_->removeIf(matches);
  const std::scoped_lock copiesLock(copiesMutex_);
  copies_.reset();
}

bool MulticastObject::startsBinding(int gpu, std::uint64_t offset) const {
  const Lock lock(*record_);
  return std::ranges::any_of(record_->bindings(), [&](const Binding& each) {
    return each.gpu == gpu && each.range.address == offset;
  });
}

std::shared_ptr<const MulticastCopies> MulticastObject::copies() {
  if (const std::scoped_lock lock(copiesMutex_); copies_ && copies_->revision_ == record_->revision) {
    return copies_;
  }
  const auto fresh = std::make_shared<MulticastCopies>();
  const Lock lock(*record_);
  fresh->noun_ = noun_;
  fresh->revision_ = record_->revision;
  // By number, so that sums do not depend on the order in which processes arrived.
  for (const int gpu : record_->members()) fresh->members_.push_back({gpu});
  std::ranges::sort(fresh->members_, {}, &MulticastCopies::Member::gpu);
  for (const Binding& binding : record_->bindings()) {
    const auto member = std::ranges::find(fresh->members_, binding.gpu, &MulticastCopies::Member::gpu);
    member->places[binding.range.address] = {binding.file.inode, binding.fileOffset};
    auto& bytes = member->bound[binding.range.address];
    try {
      const std::uint64_t inPage = binding.fileOffset % getpagesize();
      const auto pages = mapShared(MemoryFile(binding.file).descriptor(), binding.fileOffset - inPage,
                                   inPage + binding.range.size);
      bytes = fresh->mapped_.emplace_back(pages).subspan(inPage);
    } catch (const Error& error) {
      if (error.code() != CUDA_ERROR_INVALID_VALUE) throw;  // otherwise only a use of that part is a fault
    }
  }
  const std::scoped_lock copiesLock(copiesMutex_);
  return copies_ = fresh;
}

}  // namespace nogpu::device
