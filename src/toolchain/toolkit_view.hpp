#pragma once

#include <filesystem>

namespace nogpu::toolchain {

// The toolkit as builds under nogpu see it: links to NVIDIA's files, except that some tools are links to the
// nogpu command, which acts on the name it is called by. The real tools are in libexec. With no toolkit it
// holds only nogpu's own files.
//
// The first call makes it or brings it up to date: build/cuda in a build tree, and otherwise a folder in the
// cache. Throws Error if that fails.
std::filesystem::path toolkitView();

// In the view, the names such as libcuda.so for nogpu's libraries. An installed nogpu has none beside the
// libraries themselves, because a wheel cannot hold links.
inline constexpr const char* kPlainNamesFolder = "libexec/names";

}  // namespace nogpu::toolchain
