// Initialisation, versions, entry points by name, and the profiler's switches.
#include <cudaProfiler.h>

#include <algorithm>
#include <string_view>

#include "driver/context.hpp"
#include "driver/generated.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

CUdriverProcAddressQueryResult findEntryPoint(std::string_view name, int version, bool perThread,
                                              void*& address) {
  const int newest = machine::settings().driver->cudaVersion;
  require(version <= newest);
  auto status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  const auto nameOf = [](const EntryPoint& point) { return std::string_view(point.name); };
  for (const EntryPoint& point : std::ranges::equal_range(entryPoints(), name, {}, nameOf)) {
    if (point.since <= version) {
      const bool twin = perThread && point.perThreadAddress != nullptr && point.perThreadSince <= version;
      address = reinterpret_cast<void*>(twin ? point.perThreadAddress : point.address);
      status = CU_GET_PROC_ADDRESS_SUCCESS;
    } else if (point.since <= newest && address == nullptr) {
      status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
  }
  return status;
}

}  // namespace

CUresult cuInit(unsigned flags) {
  return entryBeforeInit([&] {
    require(flags == 0);
    initialize();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return entryBeforeInit([&] { deref(version) = machine::settings().driver->cudaVersion; });
}

CUresult cuGetProcAddress_v2(const char* symbol, void** address, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  return entryBeforeInit([&] {
    require(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    deref(address) = nullptr;
    const bool perThread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    setIfAsked(status, findEntryPoint(&deref(symbol), version, perThread, *address));
  });
}

CUresult cuGetProcAddress(const char* symbol, void** address, int version, cuuint64_t flags) {
  const CUresult result = cuGetProcAddress_v2(symbol, address, version, flags, nullptr);
  return result == CUDA_SUCCESS && *address == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

// They only signal to a profiler, so with none attached they do nothing on a GPU either.
CUresult cuProfilerStart() {
  return entry([] { resolveContext(); });
}

CUresult cuProfilerStop() { return cuProfilerStart(); }
