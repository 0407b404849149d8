#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace nogpu {

// A program's path, or its name in PATH, and then its arguments. No shell reads it.
using Command = std::vector<std::string>;

// The exit status, or 128 plus the signal. With `output`, both output streams go to that file.
// Throws Error if the program cannot start.
int runAndWait(const Command& command, const std::optional<std::filesystem::path>& output = std::nullopt);

// Becomes the program. Returns errno if that fails.
int replaceProcess(const Command& command);

// A private folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // Returns the new file's path. Throws Error if it cannot be written.
  std::filesystem::path write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace nogpu
