#include "driver/sharing.hpp"

#include "driver/driver.hpp"

namespace nogpu::driver {

const DeviceShare& shareOf(CUdevice device) {
  state().device(device);
  static const auto* const whole =
      new DeviceShare{machine::allSms(state().gpu), machine::localityDomains(state().gpu)};
  return *whole;
}

}  // namespace nogpu::driver
