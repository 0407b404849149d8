#include "driver/event.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>

#include "device/queue/commands.hpp"

namespace nogpu::driver {

// The records of an event, in a page that processes share. They are numbered from 1.
class SharedEvent {
 public:
  struct Page {
    std::atomic<std::uint64_t> lastRecord;
    // Records in different streams can be reached in any order, so each has a slot.
    std::array<std::atomic<std::uint64_t>, 511> reached;
  };

  explicit SharedEvent(device::MemoryFile file) : file_(std::move(file)) {
    require(file_.size() == sizeof(Page));
    void* mapped = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file_.descriptor(), 0);
    require(mapped != MAP_FAILED, CUDA_ERROR_MAP_FAILED);
    page_ = static_cast<Page*>(mapped);
  }
  ~SharedEvent() { munmap(page_, sizeof(Page)); }
  SharedEvent(const SharedEvent&) = delete;
  SharedEvent& operator=(const SharedEvent&) = delete;

  const device::MemoryFile& file() const { return file_; }
  std::uint64_t addRecord() { return ++page_->lastRecord; }
  std::uint64_t lastRecord() const { return page_->lastRecord; }
  bool isReached(std::uint64_t record) const { return slot(record) >= record; }

  void reach(std::uint64_t record) {
    std::uint64_t seen = slot(record);
    while (seen < record && !slot(record).compare_exchange_weak(seen, record)) {
    }
  }

 private:
  std::atomic<std::uint64_t>& slot(std::uint64_t record) const {
    return page_->reached[record % page_->reached.size()];
  }

  device::MemoryFile file_;
  Page* page_ = nullptr;
};

namespace {

device::CommandPtr announce(const std::shared_ptr<SharedEvent>& shared) {
  return device::makeAction([shared, record = shared->addRecord()] { shared->reach(record); });
}

}  // namespace

Event::Event(Context& context, const device::FileLocator& locator)
    : owner(context),
      flags(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING),
      shared_(std::make_shared<SharedEvent>(device::MemoryFile(locator))) {}

device::CommandPtr Event::announceRecord() {
  const std::scoped_lock lock(mutex_);
  return shared_ ? announce(shared_) : nullptr;
}

void Event::record(device::TaskPtr point) {
  const std::scoped_lock lock(mutex_);
  point_ = std::move(point);
  captured_.reset();
}

void Event::recordInCapture(std::shared_ptr<const CapturedPoint> point) {
  const std::scoped_lock lock(mutex_);
  captured_ = std::move(point);
}

device::TaskPtr Event::point() const {
  const std::scoped_lock lock(mutex_);
  if (!shared_) return point_;
  const auto execution = owner.context()->execution();
  const auto watch = std::make_shared<device::QueuedTask>(
      device::makePoll([execution, shared = shared_, record = shared_->lastRecord()] {
        return shared->isReached(record);
      }),
      execution->kernels, 0);
  watch->release();
  return watch;
}

bool Event::isPending() const {
  const std::scoped_lock lock(mutex_);
  return shared_ ? !shared_->isReached(shared_->lastRecord()) : point_ && !point_->query();
}

std::shared_ptr<const CapturedPoint> Event::capturedPoint() const {
  const std::scoped_lock lock(mutex_);
  return captured_;
}

device::FileLocator Event::share() {
  const std::scoped_lock lock(mutex_);
  if (!shared_) {
    shared_ = std::make_shared<SharedEvent>(device::MemoryFile(sizeof(SharedEvent::Page)));
    const auto follower =
        std::make_shared<device::QueuedTask>(announce(shared_), owner.context()->execution()->kernels, 0);
    follower->dependOn(point_);
    follower->release();
  }
  return shared_->file().locator();
}

std::shared_ptr<Event> eventToRecord(CUevent handle, const Context& context) {
  auto event = state().events.get(handle);
  if (event->owner.id() != context.id()) {
    fail(CUDA_ERROR_INVALID_HANDLE,
         "an event can be recorded only on the device and context that it was made in");
  }
  return event;
}

}  // namespace nogpu::driver
