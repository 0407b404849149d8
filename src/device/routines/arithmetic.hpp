#pragma once

#include <cstdint>

#include "abi/routines.hpp"
#include "device/device_view.hpp"

namespace nogpu::device {

using Wide = unsigned __int128;

// Gives the value that it found.
Wide compareExchange(Wide* place, Wide expected, Wide wanted);

// See abi::Routine.
std::uint64_t roundedDouble(const abi::RoutineArguments& arguments);
void exchange128(const DeviceView& memory, const abi::RoutineArguments& arguments);

}  // namespace nogpu::device
