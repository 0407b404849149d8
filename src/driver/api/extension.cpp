#include "driver/extension.hpp"

#include "device/queue/commands.hpp"
#include "driver/graph/capture.hpp"

using namespace nogpu;
using namespace nogpu::driver;

CUresult nogpuLaunchChunks(CUstream stream, const NogpuChunks* work) {
  return entryBeforeInit([&] {
    const std::shared_ptr<void> data(deref(work).data, [release = work->release](void* last) {
      if (release != nullptr) release(last);
    });
    requireInitialized();
    require(work->name != nullptr && work->run != nullptr);
    const Queue queue = healthyStream(stream);
    auto command = device::makeChunks(work->name, work->count, [data, run = work->run](std::size_t chunk) {
      return run(data.get(), chunk);
    });
    if (queue.capturing()) return captureLibraryWork(queue, work->name, std::move(command));
    const auto task = queue.submit({std::move(command)});
    if (state().launchesBlock) queue.waitFor(task);
  });
}

CUresult nogpuTranslate(void** host, CUdeviceptr address, std::size_t size, CUstream stream) {
  return entry([&] {
    const auto context = resolveStream(stream).context;
    const device::DeviceView& memory = context->execution()->view;
    deref(host) = memory.translate(address, size);
    if (*host != nullptr) return;
    const bool startsWell = memory.translate(address, 1) != nullptr;
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "a library call was given {} bytes that the device cannot reach: they {} {}", size,
         startsWell ? "end at" : "start at", memory.describe(startsWell ? address + size - 1 : address));
  });
}

bool nogpuExchangePerThreadDefault(bool perThread) {
  return std::exchange(defaultStreamIsPerThread(), perThread);
}
