#pragma once

#include <cstdint>

#include "abi/routines.hpp"
#include "device/device_view.hpp"

namespace nogpu::device {

// See abi::Routine.
std::uint64_t roundedDouble(const abi::RoutineArguments& arguments);
void exchange128(const DeviceView& memory, const abi::RoutineArguments& arguments);

}  // namespace nogpu::device
