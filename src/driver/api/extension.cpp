#include "driver/extension.hpp"

#include "device/queue/commands.hpp"
#include "driver/graph/capture.hpp"
#include "driver/observation.hpp"

using namespace nogpu;
using namespace nogpu::driver;

struct NogpuMemory {
  std::shared_ptr<Execution> context;
};

namespace {

std::string describeUnreachable(const device::DeviceView& memory, CUdeviceptr address, std::size_t size) {
  const bool startsWell = memory.translate(address, 1) != nullptr;
  return fmt::format("{} bytes that the device cannot reach: they {} {}", size,
                     startsWell ? "end at" : "start at",
                     memory.describe(startsWell ? address + size - 1 : address));
}

}  // namespace

CUresult nogpuLaunchChunks(CUstream stream, const NogpuChunks* work) {
  return entryBeforeInit([&] {
    const std::shared_ptr<void> data(deref(work).data, [release = work->release](void* last) {
      if (release != nullptr) release(last);
    });
    requireInitialized();
    require(work->name != nullptr && work->run != nullptr);
    const Queue queue = healthyStream(stream);
    auto command = device::makeChunks(
        work->name, work->count,
        [data, run = work->run](std::size_t chunk) { return run(data.get(), chunk); }, queue.policy());
    if (queue.capturing()) return captureLibraryWork(queue, work->name, std::move(command));
    const auto task = queue.submit({observed(queue, std::move(command), labelLibraryWork(work->name))});
    if (state().launchesBlock) queue.waitFor(task);
  });
}

CUresult nogpuTranslate(void** host, CUdeviceptr address, std::size_t size, CUstream stream) {
  return entry([&] {
    const auto context = resolveStream(stream).context;
    const device::DeviceView& memory = context->execution()->view;
    deref(host) = memory.translate(address, size);
    if (*host != nullptr) return;
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "a library call was given {}",
         describeUnreachable(memory, address, size));
  });
}

CUresult nogpuRetainMemory(NogpuMemory** memory, CUstream stream) {
  return entry([&] { deref(memory) = new NogpuMemory{resolveStream(stream).context->execution()}; });
}

void nogpuReleaseMemory(NogpuMemory* memory) { delete memory; }

void* nogpuReach(const NogpuMemory* memory, CUdeviceptr address, std::size_t size, char* why,
                 std::size_t capacity) {
  const device::DeviceView& view = memory->context->view;
  void* host = view.translate(address, size);
  if (host == nullptr) copyText(describeUnreachable(view, address, size), why, capacity);
  return host;
}

void nogpuTouch(const NogpuMemory* memory, CUdeviceptr address, std::size_t width, std::size_t rows,
                std::size_t pitch) {
  if (abi::eventSink == nullptr) return;
  const device::DeviceView& view = memory->context->view;
  const std::size_t span = ((rows - 1) * pitch) + width;
  entryBeforeInit([&] {
    const std::byte* first = view.translate(address, span);
    if (first == nullptr)
      return abi::eventSink->badAddress(address,
                                        "a library was given " + describeUnreachable(view, address, span));
    abi::eventSink->libraryReaches({.first = first, .width = width, .height = rows, .rowPitch = pitch});
  });
}

bool nogpuExchangePerThreadDefault(bool perThread) {
  return std::exchange(defaultStreamIsPerThread(), perThread);
}
