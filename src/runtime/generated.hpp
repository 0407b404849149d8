#pragma once

// What scripts/generate_api.py defines from the toolkit's headers, and what its code calls.
// This header must not include CUDA's: the unsupported entries are defined without their parameters.
namespace nogpu::runtime {

// Null for an unknown code.
const char* errorName(int code);

int refuseUnsupported(const char* symbol) noexcept;

}  // namespace nogpu::runtime
