#pragma once

#include <string>

namespace nogpu {

// A kernel's name as its source has it.
std::string demangle(const std::string& name);

}  // namespace nogpu
