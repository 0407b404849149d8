#pragma once

#include <string>

#include "device/routines/routines.hpp"

namespace nogpu::device {

// Runs Routine::Tile, and gives the text that it prints. An Error thrown here is the kernel's fault.
std::string runTileRoutine(const DeviceView& memory, const abi::RoutineArguments& arguments, Dim3 block);

}  // namespace nogpu::device
