#include "support/files.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace nogpu {
namespace fs = std::filesystem;

namespace {

fs::path ownBinary() {
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&ownBinary), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  const bool isLibrary = map != nullptr && map->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(isLibrary ? map->l_name : "/proc/self/exe", ignored);
}

}  // namespace

std::optional<std::string> readFile(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  std::string contents;
  std::array<char, 16384> buffer{};
  ssize_t got = 0;
  while ((got = read(file, buffer.data(), buffer.size())) != 0) {
    if (got < 0 && errno != EINTR) break;
    if (got > 0) contents.append(buffer.data(), got);
  }
  close(file);
  if (got < 0) return std::nullopt;
  return contents;
}

bool writeFileAtomically(const fs::path& path, std::string_view contents) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return false;
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) break;
    if (written > 0) contents.remove_prefix(written);
  }
  const bool closed = close(file) == 0;
  if (closed && contents.empty() && rename(temporary.c_str(), path.c_str()) == 0) return true;
  const int cause = errno;
  unlink(temporary.c_str());
  errno = cause;
  return false;
}

fs::path installRoot() {
  static const auto* const root = new fs::path(ownBinary().parent_path().parent_path());
  return *root;
}

}  // namespace nogpu
