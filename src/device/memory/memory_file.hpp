#pragma once

#include <cstddef>
#include <cstdint>

namespace nogpu::device {

// How another process of the same user finds a file that this one holds open.
struct FileLocator {
  std::int32_t process = 0;
  std::int32_t descriptor = 0;
  std::uint64_t inode = 0;
};

// An open file that lives in memory, and commits pages as they are touched. Failures throw Error.
class MemoryFile {
 public:
  // A new file of zeros.
  explicit MemoryFile(std::uint64_t size);
  // Throws Error 1 if the file is gone.
  explicit MemoryFile(const FileLocator& locator);
  // Takes a descriptor of its own for the file that the program's `descriptor` names.
  static MemoryFile duplicate(int descriptor);
  MemoryFile(MemoryFile&& other) noexcept;
  MemoryFile& operator=(MemoryFile&&) = delete;
  ~MemoryFile();

  int descriptor() const { return descriptor_; }
  // A descriptor that the program owns, and that its children inherit.
  int share() const;
  FileLocator locator() const { return locatorOf(descriptor_); }
  static FileLocator locatorOf(int descriptor);
  std::uint64_t size() const;

  // Makes the bytes zero without committing them.
  void discard(std::uint64_t offset, std::uint64_t size) const;
  void write(std::uint64_t offset, const void* bytes, std::size_t size) const;
  // False if the file has no such bytes.
  bool read(std::uint64_t offset, void* bytes, std::size_t size) const;

 private:
  MemoryFile() = default;

  int descriptor_ = -1;
};

}  // namespace nogpu::device
