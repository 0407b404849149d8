#include "support/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/error.hpp"

namespace nogpu {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const auto refuse = [&](int error) {
    fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot read '{}': {}", path.string(),
         error == ENOTSUP ? "it is not a regular file" : std::strerror(error));
  };
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error) refuse(error.value());
  if (size == 0) return;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) refuse(errno);
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  const int mapError = errno;
  close(file);
  if (start == MAP_FAILED) refuse(mapError);
  bytes_ = {static_cast<const char*>(start), size};
}

MappedFile::~MappedFile() { munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

void MappedFile::releasePages() const {
  madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

}  // namespace nogpu
