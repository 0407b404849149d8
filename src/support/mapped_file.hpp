#pragma once

#include <filesystem>
#include <string_view>

namespace nogpu {

// For files that can be large, and of which little may be needed.
class MappedFile {
 public:
  // Throws Error 301, with the system's reason.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }
  // Gives back the memory of what has been read. The bytes stay valid.
  void releasePages() const;

 private:
  std::string_view bytes_;
};

}  // namespace nogpu
