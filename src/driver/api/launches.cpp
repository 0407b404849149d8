#include <algorithm>

#include "driver/graph/capture.hpp"
#include "driver/launch.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

constexpr std::size_t kMostParameterBytes = 32764;

CUresult setStagedParameter(CUfunction function, int offset, const void* value, std::size_t size) {
  return entry([&] {
    require(offset >= 0 && offset + size <= kMostParameterBytes && (value != nullptr || size == 0));
    resolveFunction(function)->withStagedLaunch([&](StagedLaunch& staged) {
      staged.parameters.resize(std::max(staged.parameters.size(), offset + size));
      std::copy_n(static_cast<const std::byte*>(value), size, staged.parameters.begin() + offset);
    });
  });
}

}  // namespace

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** arguments, void** extra) {
  return entry([&] {
    const Queue queue = healthyStream(deref(config).hStream);
    require(config->numAttrs == 0 || config->attrs != nullptr);
    if (queue.capturing()) return captureLaunch(queue, handle, *config, arguments, extra);
    const auto function = resolveFunction(handle, queue.context.get());
    LaunchRequest request{{config->gridDimX, config->gridDimY, config->gridDimZ},
                          {config->blockDimX, config->blockDimY, config->blockDimZ},
                          config->sharedMemBytes,
                          packParameters(function->kernel().info(), arguments, extra)};

    for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
      applyAttribute(request, attribute, *queue.context);
    }
    launch(queue, function, std::move(request));
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                        unsigned blockY, unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void** arguments, void** extra) {
  const CUlaunchConfig config{gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream};
  return cuLaunchKernelEx(&config, function, arguments, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                                   unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                                   CUstream stream, void** arguments) {
  CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
  const CUlaunchConfig config{gridX,  gridY,       gridZ,  blockX,       blockY,
                              blockZ, sharedBytes, stream, &cooperative, 1};
  return cuLaunchKernelEx(&config, function, arguments, nullptr);
}

CUresult cuFuncSetBlockShape(CUfunction function, int x, int y, int z) {
  return entry([&] {
    require(x > 0 && y > 0 && z > 0);
    const Dim3 block{static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
    resolveFunction(function)->withStagedLaunch([&](StagedLaunch& staged) { staged.block = block; });
  });
}

CUresult cuFuncSetSharedSize(CUfunction function, unsigned bytes) {
  return entry([&] {
    resolveFunction(function)->withStagedLaunch([&](StagedLaunch& staged) { staged.sharedBytes = bytes; });
  });
}

CUresult cuParamSetSize(CUfunction function, unsigned bytes) {
  return entry([&] {
    require(bytes <= kMostParameterBytes);
    resolveFunction(function)->withStagedLaunch([&](StagedLaunch& staged) { staged.parameterBytes = bytes; });
  });
}

CUresult cuParamSeti(CUfunction function, int offset, unsigned value) {
  return setStagedParameter(function, offset, &value, sizeof value);
}

CUresult cuParamSetf(CUfunction function, int offset, float value) {
  return setStagedParameter(function, offset, &value, sizeof value);
}

CUresult cuParamSetv(CUfunction function, int offset, void* value, unsigned size) {
  return setStagedParameter(function, offset, value, size);
}

CUresult cuLaunchGridAsync(CUfunction handle, int width, int height, CUstream stream) {
  return entry([&] {
    const Queue queue = healthyStream(stream);
    const auto function = resolveFunction(handle, queue.context.get());
    StagedLaunch staged = function->withStagedLaunch([](const StagedLaunch& current) { return current; });
    staged.parameters.resize(staged.parameterBytes);
    launch(queue, function,
           {{static_cast<unsigned>(width), static_cast<unsigned>(height)},
            staged.block,
            staged.sharedBytes,
            copyParameters(function->kernel().info(), staged.parameters)});
  });
}

CUresult cuLaunchGrid(CUfunction function, int width, int height) {
  return cuLaunchGridAsync(function, width, height, nullptr);
}

CUresult cuLaunch(CUfunction function) { return cuLaunchGrid(function, 1, 1); }
