// Finding GPUs, and what does not change about them.
#include "nvml/entry.hpp"

using namespace nogpu;
using namespace nogpu::nvml;
using machine::GpuStatus;

namespace {

bool isDataCentre(const GpuStatus& gpu) { return gpu.attribute(CU_DEVICE_ATTRIBUTE_ECC_ENABLED) != 0; }

nvmlDevice_t found(const std::optional<GpuStatus>& gpu) {
  require(gpu.has_value(), NVML_ERROR_NOT_FOUND);
  return handleOf(*gpu);
}

nvmlDeviceArchitecture_t architectureOf(int sm) {
  constexpr nvmlDeviceArchitecture_t kRubin = 13;  // older toolkits do not name it
  if (sm == 107) return kRubin;
  if (sm >= 100) return NVML_DEVICE_ARCH_BLACKWELL;
  if (sm >= 90) return NVML_DEVICE_ARCH_HOPPER;
  if (sm == 89) return NVML_DEVICE_ARCH_ADA;
  return sm >= 80 ? NVML_DEVICE_ARCH_AMPERE : NVML_DEVICE_ARCH_TURING;
}

template <typename PciInfo>
void describePci(const GpuStatus& gpu, PciInfo& pci) {
  pci.domain = gpu.attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID);
  pci.bus = gpu.attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
  pci.device = gpu.attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
  pci.pciDeviceId = gpu.attribute(CU_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID);
  pci.pciSubSystemId = gpu.attribute(CU_DEVICE_ATTRIBUTE_GPU_PCI_SUBSYSTEM_ID);
}

}  // namespace

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return entry([&] {
    const machine::Settings& chosen = machine::settings();
    deref(count) = driverKnows(*chosen.driver, *chosen.gpu) ? chosen.gpuCount : 0;
  });
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return entry([&] {
    require(std::cmp_less(index, machine::settings().gpuCount));
    deref(device) = handleOf(GpuStatus(static_cast<int>(index)));
  });
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  return entry([&] { deref(device) = found(machine::findGpuByUuid(&deref(uuid))); });
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* busId, nvmlDevice_t* device) {
  return entry([&] { deref(device) = found(machine::findGpuByBusId(&deref(busId))); });
}

nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return nvmlDeviceGetCount_v2(count); }

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  return nvmlDeviceGetHandleByIndex_v2(index, device);
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* busId, nvmlDevice_t* device) {
  return nvmlDeviceGetHandleByPciBusId_v2(busId, device);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return gpuEntry(device, [&](const GpuStatus& gpu) { deref(index) = gpu.index(); });
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* number) {
  return nvmlDeviceGetIndex(device, number);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  return gpuEntry(device, [&](const GpuStatus& gpu) { copyText(gpu.profile().name, name, length); });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  return gpuEntry(device, [&](const GpuStatus& gpu) { copyText(gpu.uuid(), uuid, length); });
}

nvmlReturn_t nvmlDeviceGetBrand(nvmlDevice_t device, nvmlBrandType_t* brand) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    deref(brand) = isDataCentre(gpu) ? NVML_BRAND_NVIDIA : NVML_BRAND_GEFORCE;
  });
}

nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, nvmlDeviceArchitecture_t* architecture) {
  return gpuEntry(device,
                  [&](const GpuStatus& gpu) { deref(architecture) = architectureOf(gpu.profile().sm); });
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    deref(major) = gpu.profile().sm / 10;
    deref(minor) = gpu.profile().sm % 10;
  });
}

// The older versions end before the long form of the bus id.
nvmlReturn_t nvmlDeviceGetPciInfo_v2(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    describePci(gpu, deref(pci));
    copyText(gpu.busId().substr(4), pci->busIdLegacy, sizeof pci->busIdLegacy);
  });
}

nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  return nvmlDeviceGetPciInfo_v2(device, pci);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  if (const nvmlReturn_t result = nvmlDeviceGetPciInfo_v2(device, pci); result != NVML_SUCCESS) return result;
  return gpuEntry(device,
                  [&](const GpuStatus& gpu) { copyText(gpu.busId(), pci->busId, sizeof pci->busId); });
}

nvmlReturn_t nvmlDeviceGetPciInfoExt(nvmlDevice_t device, nvmlPciInfoExt_t* pci) {
  constexpr unsigned kDisplayClass = 3;
  constexpr unsigned kVgaController = 0;
  constexpr unsigned kController3d = 2;
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    describePci(gpu, versioned(pci, nvmlPciInfoExt_v1));
    pci->baseClass = kDisplayClass;
    pci->subClass = isDataCentre(gpu) ? kController3d : kVgaController;
    copyText(gpu.busId(), pci->busId, sizeof pci->busId);
  });
}

nvmlReturn_t nvmlDeviceGetMemoryBusWidth(nvmlDevice_t device, unsigned* bits) {
  return gpuEntry(device, [&](const GpuStatus& gpu) { deref(bits) = gpu.profile().memoryBusBits; });
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* megahertz) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    require(type < NVML_CLOCK_COUNT);
    require(type != NVML_CLOCK_VIDEO, NVML_ERROR_NOT_SUPPORTED);
    const machine::GpuProfile& profile = gpu.profile();
    deref(megahertz) =
        (type == NVML_CLOCK_MEM ? profile.memoryClockKilohertz : profile.clockKilohertz) / 1000;
  });
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t* mode) {
  return answer(device, mode, NVML_COMPUTEMODE_DEFAULT);
}

nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t* mode) {
  return answer(device, mode, NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetDisplayMode(nvmlDevice_t device, nvmlEnableState_t* connected) {
  return answer(device, connected, NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetDisplayActive(nvmlDevice_t device, nvmlEnableState_t* active) {
  return answer(device, active, NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetNumFans(nvmlDevice_t device, unsigned* count) { return answer(device, count, 0); }

nvmlReturn_t nvmlDeviceGetMultiGpuBoard(nvmlDevice_t device, unsigned* shared) {
  return answer(device, shared, 0);
}

nvmlReturn_t nvmlDeviceOnSameBoard(nvmlDevice_t first, nvmlDevice_t second, int* same) {
  return entry([&] { deref(same) = gpuOf(first).index() == gpuOf(second).index() ? 1 : 0; });
}

nvmlReturn_t nvmlDeviceGetVirtualizationMode(nvmlDevice_t device, nvmlGpuVirtualizationMode_t* mode) {
  return answer(device, mode, NVML_GPU_VIRTUALIZATION_MODE_NONE);
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t* current,
                                  nvmlEnableState_t* pending) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    require(isDataCentre(gpu), NVML_ERROR_NOT_SUPPORTED);
    deref(current) = deref(pending) = NVML_FEATURE_ENABLED;
  });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  return gpuEntry(device, [&](const GpuStatus& gpu) {
    require(gpu.hasMig(), NVML_ERROR_NOT_SUPPORTED);
    deref(current) = deref(pending) = NVML_DEVICE_MIG_DISABLE;
  });
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned* isMig) {
  return answer(device, isMig, 0);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return answer(device, count, 0);
}
