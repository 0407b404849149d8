#pragma once

#include <string>

namespace nogpu {

// Differs between processors that may not run the same machine code.
std::string hostCpuIdentity();

// Whether this processor runs code for `cpu`: its own identity, or a level such as x86-64-v3.
bool hostRuns(const std::string& cpu);

}  // namespace nogpu
