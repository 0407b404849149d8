#include "record/real/real_call.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <map>
#include <mutex>

#include "record/real/timing.hpp"
#include "support/demangle.hpp"

namespace nogpu::record {
namespace {

struct Allocations {
  struct Block {
    CUdevice device;
    std::uint64_t bytes;
  };
  std::mutex mutex;
  std::map<CUdeviceptr, Block> blocks;
  std::map<CUdevice, std::uint64_t> totals;
};

Allocations& allocations() {
  static auto* const instance = new Allocations;
  return *instance;
}

bool isOnHost(CUdeviceptr address) {
  unsigned type = 0;
  NOGPU_REAL(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  return type != CU_MEMORYTYPE_DEVICE;
}

// The runtime launches a library's kernel as if it were a function.
std::string noteKernel(CUfunction function) {
  const char* name = "unnamed kernel";
  int version = 0;
  if (NOGPU_REAL(cuFuncGetName, &name, function) == CUDA_SUCCESS) {
    NOGPU_REAL(cuFuncGetAttribute, &version, CU_FUNC_ATTRIBUTE_BINARY_VERSION, function);
  } else if (auto* kernel = reinterpret_cast<CUkernel>(function);
             NOGPU_REAL(cuKernelGetName, &name, kernel) == CUDA_SUCCESS) {
    NOGPU_REAL(cuKernelGetAttribute, &version, CU_FUNC_ATTRIBUTE_BINARY_VERSION, kernel, currentDevice());
  }
  std::string demangled = demangle(name);
  if (version != 0)
    noteOnce({.kind = EventKind::Image, .name = demangled, .details = {fmt::format("sm_{}", version), ""}});
  return demangled;
}

}  // namespace

void* realFunction(const char* symbol) {
  static void* const driver = dlopen("libnogpu-real-driver.so", RTLD_LAZY | RTLD_NOLOAD);
  return driver != nullptr ? dlsym(driver, symbol) : nullptr;
}

RealTransfer transferBetween(CUdeviceptr to, CUdeviceptr from, std::uint64_t bytes) {
  return {isOnHost(from), isOnHost(to), bytes};
}

RealCall::RealCall(const char* symbol) : symbol_(symbol), start_(now()) {
  static std::once_flag opened;
  std::call_once(opened, openRealJournal);
}

RealCall::~RealCall() = default;

bool RealCall::queues(EventKind kind, std::string name, CUstream stream) {
  const std::string_view symbol = symbol_;
  if (stream == nullptr)
    stream = symbol.ends_with("_ptsz") || symbol.ends_with("_ptds") ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  CUstreamCaptureStatus status{};
  if (NOGPU_REAL(cuStreamIsCapturing, stream, &status) != CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_NONE)
    return false;
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
    noteOnce({.kind = EventKind::StreamMode, .name = stream == CU_STREAM_LEGACY ? "legacy" : "per-thread"});
  if (kind != EventKind::Work) flags_ |= kLaunched;
  afterSuccess_.emplace_back([work = beginWork(kind, std::move(name), stream)] { endWork(work); });
  return true;
}

void RealCall::launchesKernel(CUfunction function, CUstream stream) {
  queues(EventKind::Kernel, noteKernel(function), stream);
}

void RealCall::launchesGraph(CUstream stream) { queues(EventKind::Graph, "graph", stream); }

void RealCall::copies(std::vector<RealTransfer> transfers, CUstream stream) {
  if (!queues(EventKind::Work, "copy", stream)) return;
  afterSuccess_.emplace_back([all = std::move(transfers)] {
    for (const RealTransfer& each : all)
      note({.kind = EventKind::Transfer,
            .name = transferDirection(each.fromHost, each.toHost),
            .amount = each.bytes});
  });
}

void RealCall::copiesAndWaits(RealTransfer transfer) {
  copies({transfer}, nullptr);
  if (transfer.fromHost || transfer.toHost) waits();
}

void RealCall::allocates(const CUdeviceptr* address, std::uint64_t bytes) {
  afterSuccess_.emplace_back([=] {
    const CUdevice device = currentDevice();
    const std::scoped_lock lock(allocations().mutex);
    if (!allocations().blocks.try_emplace(*address, Allocations::Block{device, bytes}).second) return;
    note({.kind = EventKind::Memory,
          .amount = allocations().totals[device] += bytes,
          .start = now(),
          .device = device});
  });
}

void RealCall::frees(CUdeviceptr address) {
  afterSuccess_.emplace_back([=] {
    const std::scoped_lock lock(allocations().mutex);
    const auto block = allocations().blocks.extract(address);
    if (!block) return;
    const auto [device, bytes] = block.mapped();
    note({.kind = EventKind::Memory,
          .amount = allocations().totals[device] -= bytes,
          .start = now(),
          .device = device});
  });
}

void RealCall::findsFunction(const char* name, void** address, int version, cuuint64_t flags) {
  // A later version of a function may take other parameters.
  if (version > CUDA_VERSION) return;
  afterSuccess_.emplace_back([=] {
    const Wrapper* found = nullptr;
    for (const Wrapper& wrapper : wrappers()) {
      if (wrapper.name == std::string_view(name) && wrapper.since <= version &&
          (!wrapper.isPerThread || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM))
        found = &wrapper;
    }
    if (*address != nullptr && found != nullptr && found->address != nullptr &&
        realFunction(found->symbol) != nullptr)
      *address = found->address;
  });
}

CUresult RealCall::end(CUresult result) noexcept {
  const std::int64_t end = now();
  const char* error = "";
  if (result == CUDA_SUCCESS) {
    for (const auto& action : afterSuccess_) action();
  } else if (NOGPU_REAL(cuGetErrorName, result, &error) != CUDA_SUCCESS) {
    error = "";
  }
  std::string_view name = symbol_;
  if (name.ends_with("_ptsz") || name.ends_with("_ptds")) name = name.substr(0, name.rfind('_'));
  noteCall({.kind = EventKind::Call,
            .name = name,
            .details = {"", error},
            .amount = result,
            .start = start_,
            .end = end,
            .flags = flags_});
  if ((flags_ & kWaited) != 0) collectWork();
  return result;
}

}  // namespace nogpu::record
