#pragma once

#include <memory>

#include "device/exec/device_runtime.hpp"
#include "driver/module.hpp"

namespace nogpu::driver {

// Dynamic parallelism, for one run of a kernel of `module`.
std::unique_ptr<device::DeviceRuntime> makeDeviceRuntime(Module& module, const device::Launch& parent);

}  // namespace nogpu::driver
