#include "device/memory/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "support/error.hpp"

namespace nogpu::device {
namespace {

struct stat statusOf(int descriptor) {
  struct stat status{};
  fstat(descriptor, &status);
  return status;
}

[[noreturn]] void failTo(const char* action) {
  fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot {} device memory: {}", action, std::strerror(errno));
}

}  // namespace

MemoryFile::MemoryFile(std::uint64_t size) : MemoryFile() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "device memory is a sparse file of {} GiB, which `ulimit -f` forbids",
         size >> 30);
  }
  descriptor_ = memfd_create("nogpu-memory", MFD_CLOEXEC);
  if (descriptor_ < 0 || ftruncate(descriptor_, static_cast<off_t>(size)) != 0) failTo("create");
}

MemoryFile::MemoryFile(const FileLocator& locator) : MemoryFile() {
  const std::string path = fmt::format("/proc/{}/fd/{}", locator.process, locator.descriptor);
  // Checked before it is opened, because the numbers may have passed to another process and another file.
  struct stat status{};
  const bool found = stat(path.c_str(), &status) == 0;
  if (found && S_ISREG(status.st_mode) && status.st_ino == locator.inode) {
    descriptor_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
  }
  if (descriptor_ < 0) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "cannot open what process {} exported: it must still hold it, as the same user and in the same PID "
         "namespace",
         locator.process);
  }
}

MemoryFile MemoryFile::duplicate(int descriptor) {
  MemoryFile file;
  file.descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (file.descriptor_ < 0) {
    fail(CUDA_ERROR_INVALID_VALUE, "cannot import file descriptor {}: {}", descriptor, std::strerror(errno));
  }
  return file;
}

MemoryFile::MemoryFile(MemoryFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

MemoryFile::~MemoryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

int MemoryFile::share() const {
  const int shared = dup(descriptor_);
  if (shared < 0) failTo("export");
  return shared;
}

FileLocator MemoryFile::locatorOf(int descriptor) {
  return {getpid(), descriptor, statusOf(descriptor).st_ino};
}

std::uint64_t MemoryFile::size() const { return statusOf(descriptor_).st_size; }

void MemoryFile::discard(std::uint64_t offset, std::uint64_t size) const {
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(size));
}

void MemoryFile::write(std::uint64_t offset, const void* bytes, std::size_t size) const {
  if (!std::cmp_equal(pwrite(descriptor_, bytes, size, static_cast<off_t>(offset)), size)) failTo("describe");
}

bool MemoryFile::read(std::uint64_t offset, void* bytes, std::size_t size) const {
  return std::cmp_equal(pread(descriptor_, bytes, size, static_cast<off_t>(offset)), size);
}

}  // namespace nogpu::device
