#include "libs/common/entry.hpp"

#include <cuda_runtime_api.h>

#include <mutex>
#include <stdexcept>

#include "support/log.hpp"

namespace nogpu::libs {
namespace {

struct LastReason {
  std::mutex mutex;
  std::string text;
};

LastReason& last() {
  static auto* const instance = new LastReason;
  return *instance;
}

std::string remember(std::string reason) {
  const std::scoped_lock lock(last().mutex);
  last().text = reason;
  return reason;
}

int report(Fault fault, const char* reason) {
  log("{}: {}", currentCall(), remember(reason));
  return kStatusOfFault[static_cast<int>(fault)];
}

}  // namespace

void throwRefusal(int status, fmt::string_view reason, fmt::format_args args) {
  throw Refusal{status, fmt::vformat(reason, args)};
}

void requireAtLeast(const char* name, Index value, Index least) {
  require(value >= least, "{} is {}, and must be at least {}", name, value, least);
}

void requireWithin(const char* name, Index value, Index least, Index most) {
  require(value >= least && value <= most, "{} is {}, and must be from {} to {}", name, value, least, most);
}

void requireEqual(const char* name, Index value, const char* otherName, Index other) {
  require(value == other, "{} ({}) and {} ({}) differ", name, value, otherName, other);
}

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  refuse(Fault::Execution, "the device answered {}", name);
}

int startDevice() {
  CUcontext context = nullptr;
  int device = 0;
  int major = 0;
  int minor = 0;
  cudaError_t error = cudaGetDevice(&device);
  cuCtxGetCurrent(&context);
  if (error == cudaSuccess && context == nullptr) error = cudaSetDevice(device);
  if (error != cudaSuccess) refuse(Fault::NotInitialized, "CUDA did not start: {}", cudaGetErrorName(error));
  check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  return (major * 10) + minor;
}

int versionPart(libraryPropertyType part, int major, int minor, int patch) {
  requireWithin("the property", part, MAJOR_VERSION, PATCH_LEVEL);
  return part == MAJOR_VERSION ? major : part == MINOR_VERSION ? minor : patch;
}

const char*& currentCall() {
  thread_local const char* name = "";
  return name;
}

int reportCurrentException() noexcept {
  try {
    throw;
  } catch (const Refusal& refusal) {
    if (!refusal.reason.empty()) log("{}: {}", currentCall(), remember(refusal.reason));
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return report(Fault::NoMemory, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(Fault::Internal, error.what());
  }
}

std::string lastReason() {
  const std::scoped_lock lock(last().mutex);
  return last().text;
}

int refuseUnsupported(const char* name) noexcept {
  logLineOnce(remember(fmt::format("{} is not supported", name)));
  return kStatusOfFault[static_cast<int>(Fault::NotSupported)];
}

}  // namespace nogpu::libs
