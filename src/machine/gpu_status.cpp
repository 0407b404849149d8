#include "machine/gpu_status.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "machine/attributes.hpp"
#include "machine/ledger.hpp"

namespace nogpu::machine {
namespace {

template <typename Predicate>
std::optional<GpuStatus> findGpu(const Predicate& matches) {
  for (int index = 0; index < settings().gpuCount; ++index) {
    if (matches(GpuStatus(index))) return GpuStatus(index);
  }
  return std::nullopt;
}

std::string formatBusId(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return fmt::format("{:08X}:{:02X}:{:02X}.{:X}", domain, bus, device, function);
}

}  // namespace

int GpuStatus::attribute(CUdevice_attribute attribute) const {
  return deviceAttribute(profile(), *settings().driver, index_, attribute, settings().link).value_or(0);
}

std::string GpuStatus::uuid() const { return deviceUuid(profile(), index_); }

std::string GpuStatus::busId() const {
  return formatBusId(attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID), attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
                     attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID), 0);
}

// The data-centre GPUs from Ampere on.
bool GpuStatus::hasMig() const {
  return profile().sm >= 80 && attribute(CU_DEVICE_ATTRIBUTE_ECC_ENABLED) != 0;
}

std::uint64_t GpuStatus::usedBytes() const {
  std::uint64_t bytes = 0;
  for (const ProcessUse& process : processesOn(profile(), index_)) bytes += process.bytes;
  return std::min(bytes, profile().memoryBytes);
}

std::optional<GpuStatus> findGpuByUuid(std::string_view uuid) {
  return findGpu(
      [&](const GpuStatus& gpu) { return gpu.uuid() == uuid || gpu.uuid() == fmt::format("GPU-{}", uuid); });
}

std::optional<GpuStatus> findGpuByBusId(const std::string& busId) {
  std::string full = std::ranges::count(busId, ':') == 1 ? "0:" + busId : busId;
  if (full.find('.') == std::string::npos) full += ".0";
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;
  char extra = 0;
  if (std::sscanf(full.c_str(), "%8x:%2x:%2x.%1x%c", &domain, &bus, &device, &function, &extra) != 4) {
    return std::nullopt;
  }
  return findGpu(
      [&](const GpuStatus& gpu) { return gpu.busId() == formatBusId(domain, bus, device, function); });
}

}  // namespace nogpu::machine
