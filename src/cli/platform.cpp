#include "cli/platform.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>

namespace nogpu::cli {
namespace {

class RealDriver {
 public:
  void* find(const char* symbol) const { return library_ != nullptr ? dlsym(library_, symbol) : nullptr; }

  template <typename... Arguments>
  CUresult call(const char* symbol, Arguments... arguments) const {
    auto* function = reinterpret_cast<CUresult (*)(Arguments...)>(find(symbol));
    return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
  }

  // 0 if the driver does not know it.
  int attribute(CUdevice_attribute attribute) const {
    int value = 0;
    call("cuDeviceGetAttribute", &value, attribute, CUdevice{0});
    return value;
  }

 private:
  void* library_ = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
};

// A driver may be older or newer than every profile. Each CUDA 13.N has had PTX 9.N.
machine::DriverProfile driverFor(int cudaVersion) {
  machine::DriverProfile driver = machine::firstDriverWith(cudaVersion);
  driver.newestPtx += (cudaVersion - driver.cudaVersion) / 10;
  driver.cudaVersion = cudaVersion;
  return driver;
}

void probeGpus(const RealDriver& driver, Platform& platform, Platform::Probed& probed) {
  probed.status = driver.call("cuInit", 0U);
  if (probed.status == CUDA_SUCCESS) probed.status = driver.call("cuDeviceGetCount", &platform.gpuCount);
  if (probed.status == CUDA_SUCCESS && platform.gpuCount == 0) probed.status = CUDA_ERROR_NO_DEVICE;
  if (probed.status != CUDA_SUCCESS) {
    const char* name = nullptr;
    driver.call("cuGetErrorName", probed.status, &name);
    probed.failure = fmt::format("the driver {} does not start: error {} ({})", probed.library.string(),
                                 static_cast<int>(probed.status), name != nullptr ? name : "with no name");
    return;
  }
  std::array<char, 256> name{};
  driver.call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), CUdevice{0});
  probed.gpuName = name.data();
  platform.gpu = {.id = probed.gpuName,
                  .name = probed.gpuName,
                  .sm = (10 * driver.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
                        driver.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)};
  probed.hasMulticast = driver.attribute(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED) != 0;
  int reachesPeer = 0;
  if (platform.gpuCount > 1) driver.call("cuDeviceCanAccessPeer", &reachesPeer, CUdevice{0}, CUdevice{1});
  probed.hasPeerAccess = reachesPeer != 0;
}

}  // namespace

Platform platformOf(const machine::Settings& settings) {
  return {*settings.gpu, *settings.driver, settings.gpuCount, settings.link};
}

Platform probePlatform() {
  const auto probed = std::make_shared<Platform::Probed>();
  Platform platform{.probed = probed};
  const RealDriver driver;
  Dl_info place{};
  if (const void* function = driver.find("cuInit"); function == nullptr || dladdr(function, &place) == 0) {
    probed->status = CUDA_ERROR_NO_DEVICE;
    probed->failure = "this machine has no NVIDIA driver: libcuda.so.1 cannot be loaded";
    return platform;
  }
  probed->library = std::filesystem::canonical(place.dli_fname);
  probed->isNogpu = driver.find("nogpuLaunchChunks") != nullptr;

  int version = 0;
  driver.call("cuDriverGetVersion", &version);
  platform.driver = driverFor(version);
  // NVIDIA names the file for its release: libcuda.so.580.65.06.
  const std::string file = probed->library.filename();
  const std::string release = file.substr(std::min(file.size(), std::string_view("libcuda.so.").size()));
  if (std::atoi(release.c_str()) > 1) {
    probed->release = release;
    platform.driver.branch = std::atoi(release.c_str());
  }
  platform.driver.release = probed->release;
  probeGpus(driver, platform, *probed);
  return platform;
}

}  // namespace nogpu::cli
