#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

// Finds NVIDIA's toolkit, which no package of nogpu holds.
namespace nogpu::machine {

// In a view of a toolkit (toolchain/toolkit_view.hpp), the link to the toolkit itself.
inline constexpr std::string_view kToolkitLink = "libexec/toolkit";

// The toolkit that this build tree was configured with. An installed nogpu has none.
std::optional<std::filesystem::path> configuredToolkit();

// The root of the first CUDA 13 toolkit in the order that docs/installing.md gives. Throws Error if
// NOGPU_TOOLKIT names anything else.
std::optional<std::filesystem::path> findToolkit();

// Throws the Error that says how to get a toolkit.
[[noreturn]] void failWithoutToolkit();

// The folder of a toolkit's libraries.
std::filesystem::path librariesOf(const std::filesystem::path& toolkit);

// NVIDIA's own library of that name. Throws Error if there is none.
std::filesystem::path toolkitLibrary(std::string_view name);

}  // namespace nogpu::machine
