#pragma once

#include <cstdint>
#include <string>

#include "device/device_view.hpp"

namespace nogpu::device {

// The string at a device address, cut at `limit` bytes. Throws Error 700, which names `what`, if it cannot be
// read.
std::string readDeviceString(const DeviceView& memory, std::uint64_t address, std::size_t limit,
                             const char* what);

struct PrintfText {
  std::string text;
  int argumentCount = 0;
};

// `arguments` is the address of the promoted arguments, each aligned to its size.
PrintfText formatPrintf(const DeviceView& memory, std::uint64_t format, std::uint64_t arguments);

}  // namespace nogpu::device
