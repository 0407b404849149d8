#pragma once

#include <string>

namespace nogpu {

// Differs between processors that may not run the same machine code.
std::string hostCpuIdentity();

}  // namespace nogpu
