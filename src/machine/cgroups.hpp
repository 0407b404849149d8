#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// A cgroup is named by its *plain* path in the version 2 hierarchy, such as "/jobs/a". Making a real one
// needs root, so a process may instead say with NOGPU_CGROUP which one it is in, and that one need not exist.
namespace nogpu::machine {

inline constexpr std::size_t kMostCgroupBytes = 1023;

// Takes a path with or without the hierarchy's mount point. Throws Error 1.
std::string plainCgroup(std::string_view path);
// As it was when this was first asked. Throws Error 1 for a bad NOGPU_CGROUP.
const std::string& ownCgroup();
// Whether the path starts with the mount point, and so must exist.
bool namesRealCgroup(std::string_view path);
// Tells a real cgroup from an earlier one of the same name. 0 if there is none.
std::uint64_t cgroupIdentity(const std::string& plain);
// 0 for the same cgroup. Empty if `inner` is outside `outer`.
std::optional<int> depthBelow(std::string_view outer, std::string_view inner);

}  // namespace nogpu::machine
