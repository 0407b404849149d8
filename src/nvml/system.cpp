// Initialisation, versions and the names of errors.
#include <fmt/core.h>

#include <algorithm>

#include "machine/ledger.hpp"
#include "nvml/entry.hpp"

using namespace nogpu;
using namespace nogpu::nvml;

nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) { return entryBeforeInit(addUser); }
nvmlReturn_t nvmlInit_v2() { return nvmlInitWithFlags(0); }
nvmlReturn_t nvmlInit() { return nvmlInitWithFlags(0); }
nvmlReturn_t nvmlShutdown() { return entryBeforeInit(removeUser); }

// For the codes that nogpu returns, and the others that programs commonly test for.
const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS:
      return "Success";
    case NVML_ERROR_UNINITIALIZED:
      return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
      return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
      return "Not Supported";
    case NVML_ERROR_NO_PERMISSION:
      return "Insufficient Permissions";
    case NVML_ERROR_ALREADY_INITIALIZED:
      return "Already Initialized";
    case NVML_ERROR_NOT_FOUND:
      return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE:
      return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "Driver Not Loaded";
    case NVML_ERROR_TIMEOUT:
      return "Timeout";
    case NVML_ERROR_FUNCTION_NOT_FOUND:
      return "Function Not Found";
    case NVML_ERROR_GPU_IS_LOST:
      return "GPU is lost";
    case NVML_ERROR_MEMORY:
      return "Insufficient Memory";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH:
      return "Argument Version Mismatch";
    default:
      return "Unknown Error";
  }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  return entry([&] { copyText(machine::settings().driver->release, version, length); });
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char* version, unsigned length) {
  return entryBeforeInit([&] {
    const machine::DriverProfile& driver = *machine::settings().driver;
    copyText(fmt::format("{}.{}", driver.cudaVersion / 1000, driver.release), version, length);
  });
}

nvmlReturn_t nvmlSystemGetDriverBranch(nvmlSystemDriverBranchInfo_t* info, unsigned length) {
  return entry([&] {
    auto& branch = versioned(info, nvmlSystemDriverBranchInfo_v1).branch;
    copyText(fmt::format("r{}_00", machine::settings().driver->branch), branch,
             std::min<unsigned>(length, sizeof branch));
  });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return entryBeforeInit([&] { deref(version) = machine::settings().driver->cudaVersion; });
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int* version) {
  return nvmlSystemGetCudaDriverVersion_v2(version);
}

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char* name, unsigned length) {
  return entry([&] {
    require(length > 0);
    const std::string found = machine::processName(static_cast<int>(pid));
    require(!found.empty(), NVML_ERROR_NOT_FOUND);
    copyText(found.substr(0, length - 1), name, length);
  });
}

nvmlReturn_t nvmlUnitGetCount(unsigned* count) {
  return entry([&] { deref(count) = 0; });
}
