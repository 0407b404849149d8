#include "machine/cgroups.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace nogpu::machine {
namespace {

constexpr std::string_view kUsualMount = "/sys/fs/cgroup";

// A system that also has version 1 keeps version 2 apart.
std::string_view mountPoint() {
  static constexpr std::string_view kApart = "/sys/fs/cgroup/unified";
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::path(kApart) / "cgroup.controllers", ignored) &&
                 !std::filesystem::exists(std::filesystem::path(kUsualMount) / "cgroup.controllers", ignored)
             ? kApart
             : kUsualMount;
}

std::string readOwnCgroup() {
  if (const std::string chosen = environmentVariable("NOGPU_CGROUP"); !chosen.empty())
    return plainCgroup(chosen);
  constexpr std::string_view kVersion2 = "\n0::";
  const std::string lines = '\n' + readFile("/proc/self/cgroup").value_or("");
  const std::size_t line = lines.find(kVersion2);
  if (line == std::string::npos) return "/";
  const std::size_t start = line + kVersion2.size();
  return lines.substr(start, std::min(lines.find('\n', start) - start, kMostCgroupBytes));
}

}  // namespace

std::string plainCgroup(std::string_view path) {
  const auto isControl = [](unsigned char byte) { return byte < ' '; };
  if (path.empty() || path.size() >= kMostCgroupBytes || std::ranges::any_of(path, isControl)) {
    fail(CUDA_ERROR_INVALID_VALUE, "a cgroup's path has 1 to {} bytes, and no control characters",
         kMostCgroupBytes - 1);
  }
  std::string plain = std::filesystem::path("/" + std::string(path) + "/").lexically_normal();
  for (const std::string_view mount : {mountPoint(), kUsualMount}) {
    if (!depthBelow(mount, plain)) continue;
    plain.erase(0, mount.size());
    break;
  }
  plain.erase(plain.find_last_not_of('/') + 1);
  return plain.empty() ? "/" : plain;
}

const std::string& ownCgroup() {
  static const auto* const own = new std::string(readOwnCgroup());
  return *own;
}

bool namesRealCgroup(std::string_view path) { return depthBelow(kUsualMount, path).has_value(); }

std::uint64_t cgroupIdentity(const std::string& plain) {
  struct stat status{};
  const bool exists = stat((std::string(mountPoint()) + plain).c_str(), &status) == 0;
  return exists && S_ISDIR(status.st_mode) ? status.st_ino : 0;
}

std::optional<int> depthBelow(std::string_view outer, std::string_view inner) {
  if (outer == inner) return 0;
  if (outer == "/") outer = "";
  if (!inner.starts_with(outer) || !inner.substr(outer.size()).starts_with('/')) return std::nullopt;
  return static_cast<int>(std::ranges::count(inner.substr(outer.size()), '/'));
}

}  // namespace nogpu::machine
