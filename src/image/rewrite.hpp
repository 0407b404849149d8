#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "image/inventory.hpp"

namespace nogpu::image {

using FatbinReplacer = std::function<std::string(const Unit&)>;

// An object, an archive, a program, a shared library or a file of fatbins, with each fatbin replaced.
// Throws Error 200 for damage, and 801 for a file that cannot be rewritten.
std::string rewriteFatbins(std::string_view file, const FatbinReplacer& replace);

}  // namespace nogpu::image
