#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "machine/settings.hpp"

namespace nogpu::machine {

// One GPU of the chosen machine as NVML and nvidia-smi describe it. It agrees with the driver's attributes.
class GpuStatus {
 public:
  explicit GpuStatus(int index) : index_(index) {}

  int index() const { return index_; }
  const GpuProfile& profile() const { return *settings().gpu; }
  int attribute(CUdevice_attribute attribute) const;

  std::string uuid() const;
  std::string busId() const;  // "00000000:01:00.0"
  bool hasMig() const;
  // Of all this user's processes, and never more than the GPU has.
  std::uint64_t usedBytes() const;

 private:
  int index_;
};

// The "GPU-" may be left out, as cuda.core does.
std::optional<GpuStatus> findGpuByUuid(std::string_view uuid);
// Takes "DOMAIN:BUS:DEVICE.FUNCTION"; the domain and the function may be left out.
std::optional<GpuStatus> findGpuByBusId(const std::string& busId);

}  // namespace nogpu::machine
