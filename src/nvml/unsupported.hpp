#pragma once

namespace nogpu::nvml {

// Returns an nvmlReturn_t, whose header the generated entries cannot include.
int refuseUnsupported(const char* function) noexcept;

}  // namespace nogpu::nvml
