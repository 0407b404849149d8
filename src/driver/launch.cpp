#include "driver/launch.hpp"

#include <cstring>

#include "device/queue/commands.hpp"
#include "driver/clusters.hpp"
#include "driver/device_runtime.hpp"
#include "driver/function_attributes.hpp"
#include "driver/observation.hpp"
#include "machine/attributes.hpp"

namespace nogpu::driver {
namespace {

// Even at the most registers that a thread can have, a block of this size fits.
constexpr int kThreadsThatAlwaysFit = 256;

std::string text(Dim3 size) { return fmt::format("({},{},{})", size.x, size.y, size.z); }

bool fitsIn(Dim3 size, Dim3 most) {
  return size.x <= most.x && size.y <= most.y && size.z <= most.z && size.count() > 0;
}

template <typename... Args>
[[noreturn]] void refuseLaunch(CUresult code, const Kernel& kernel, fmt::format_string<Args...> reason,
                               Args&&... args) {
  fail(code, "cannot launch kernel {}: {}", kernel.info().name,
       fmt::format(reason, std::forward<Args>(args)...));
}

void checkShape(const Kernel& kernel, const LaunchRequest& request) {
  constexpr Dim3 kLargestGrid{machine::kMostGridWidth, machine::kMostGridHeight, machine::kMostGridHeight};
  constexpr Dim3 kLargestBlock{machine::kMostThreadsPerBlock, machine::kMostThreadsPerBlock,
                               machine::kMostBlockDepth};
  constexpr CUresult kCode = CUDA_ERROR_INVALID_VALUE;
  const ptx::KernelInfo& info = kernel.info();
  if (!fitsIn(request.grid, kLargestGrid)) {
    refuseLaunch(kCode, kernel, "the grid {} is not within (1,1,1) to {}", text(request.grid),
                 text(kLargestGrid));
  }
  if (!fitsIn(request.block, kLargestBlock) || request.block.count() > machine::kMostThreadsPerBlock) {
    refuseLaunch(kCode, kernel, "the block {} is not within (1,1,1) to {} and {} threads",
                 text(request.block), text(kLargestBlock), machine::kMostThreadsPerBlock);
  }
  if (info.maxThreads && request.block.count() > info.maxThreads->count()) {
    refuseLaunch(kCode, kernel, "its launch bounds allow {} threads in a block, not {}",
                 info.maxThreads->count(), request.block.count());
  }
  if (info.requiredThreads && request.block != *info.requiredThreads) {
    refuseLaunch(kCode, kernel, "it requires the block {}, not {}", text(*info.requiredThreads),
                 text(request.block));
  }
}

void checkTileLaunch(const Kernel& kernel, ptx::TileTraits traits, const LaunchRequest& request) {
  if (request.block != Dim3{}) {
    refuseLaunch(CUDA_ERROR_INVALID_VALUE, kernel, "a Tile kernel takes the block (1,1,1), not {}",
                 text(request.block));
  }
  if (traits.usesMulticast)
    state().settings.require(machine::LinkFeature::Multicast, CUDA_ERROR_NOT_SUPPORTED);
  if (traits.usesUnicast) state().settings.require(machine::LinkFeature::Unicast, CUDA_ERROR_NOT_SUPPORTED);
}

// Under .blocksareclusters a launch counts clusters. A product that is too large stays so.
Dim3 gridInBlocks(const ptx::KernelInfo& info, Dim3 grid) {
  if (!info.blocksAreClusters) return grid;
  const auto times = [](std::uint64_t a, std::uint64_t b) {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(a * b, ~0U));
  };
  const Dim3 cluster = info.requiredCluster.value_or(Dim3{});
  return {times(grid.x, cluster.x), times(grid.y, cluster.y), times(grid.z, cluster.z)};
}

void checkResources(Kernel& kernel, const FunctionSettings& settings, const LaunchRequest& request) {
  if (const int most = mostDynamicSharedBytes(kernel, settings);
      std::cmp_greater(request.dynamicSharedBytes, most)) {
    refuseLaunch(CUDA_ERROR_INVALID_VALUE, kernel,
                 "it may have {} bytes of dynamic shared memory, not {}; "
                 "cudaFuncAttributeMaxDynamicSharedMemorySize raises that, to {} with its static share",
                 most, request.dynamicSharedBytes, state().gpu.sharedBytesPerBlockOptIn);
  }
  const auto threads = static_cast<int>(request.block.count());
  if (threads > kThreadsThatAlwaysFit && threads > mostThreadsByRegisters(kernel)) {
    refuseLaunch(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, kernel,
                 "it needs {} registers a thread, so a block holds {} threads, not {}",
                 kernel.resources().registers, mostThreadsByRegisters(kernel), threads);
  }
  if (!request.cooperative) return;
  const int resident = blocksPerSm(kernel, settings, threads, request.dynamicSharedBytes) * request.smCount();
  if (std::cmp_greater(request.grid.count(), resident)) {
    refuseLaunch(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, kernel,
                 "a cooperative grid must fit on {}, which holds {} of these blocks, not {}",
                 request.smCount() < state().gpu.smCount ? "its context's part of the GPU" : "the GPU",
                 resident, request.grid.count());
  }
}

std::span<const std::byte> bufferIn(void** extra) {
  const void* buffer = nullptr;
  const std::size_t* size = nullptr;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else {
      require(*extra == CU_LAUNCH_PARAM_BUFFER_SIZE);
      size = static_cast<const std::size_t*>(extra[1]);
    }
  }
  if (buffer == nullptr) return {};
  return {static_cast<const std::byte*>(buffer), deref(size)};
}

}  // namespace

std::vector<std::byte> copyParameters(const ptx::KernelInfo& kernel, std::span<const std::byte> buffer) {
  const std::size_t needed =
      kernel.parameters.empty() ? 0 : kernel.parameters.back().offset + kernel.parameters.back().size;
  if (buffer.size() < needed) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "cannot launch kernel {}: it takes {} bytes of parameters, and was given {}", kernel.name, needed,
         buffer.size());
  }
  std::vector<std::byte> block(kernel.parameterBytes);
  std::copy_n(buffer.begin(), needed, block.begin());
  return block;
}

std::vector<std::byte> packParameters(const ptx::KernelInfo& kernel, void** arguments, void** extra) {
  require(arguments == nullptr || extra == nullptr);
  if (arguments == nullptr)
    return copyParameters(kernel, extra != nullptr ? bufferIn(extra) : std::span<std::byte>());
  std::vector<std::byte> block(kernel.parameterBytes);
  for (const ptx::Parameter& parameter : kernel.parameters) {
    require(*arguments != nullptr);
    std::memcpy(block.data() + parameter.offset, *arguments++, parameter.size);
  }
  return block;
}

void applyAttribute(LaunchRequest& request, const CUlaunchAttribute& attribute, const Context& context) {
  const CUlaunchAttributeValue& value = attribute.value;
  switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_IGNORE:
      break;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      request.overlaps = value.programmaticStreamSerializationAllowed != 0 && kernelsCanOverlap();
      break;
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
      request.cooperative = value.cooperative != 0;
      break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      request.cluster = Dim3{value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      break;
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION:
      request.preferredCluster =
          Dim3{value.preferredClusterDim.x, value.preferredClusterDim.y, value.preferredClusterDim.z};
      break;
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      request.priority = clampPriority(value.priority);
      break;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
      (kernelsCanOverlap() ? request.signalEvents : request.events)
          .push_back(eventToRecord(value.programmaticEvent.event, context));
      break;
    case CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT:
      request.events.push_back(eventToRecord(value.launchCompletionEvent.event, context));
      break;
    case CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE:
      require(value.sharedMemoryMode <= CU_SHARED_MEMORY_MODE_PREFER_OVERSIZED_SHARED_MEMORY);
      request.sharedMemoryMode = value.sharedMemoryMode;
      break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      require(value.clusterSchedulingPolicyPreference <= CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING);
      break;
    case CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE:
      require(value.portableClusterSizeMode <= CU_LAUNCH_PORTABLE_CLUSTER_MODE_ALLOW_NON_PORTABLE);
      request.clusterMode = value.portableClusterSizeMode;
      break;
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      require(value.sharedMemCarveout <= CU_SHAREDMEM_CARVEOUT_MAX_SHARED || value.sharedMemCarveout == ~0U);
      break;
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:  // only for a launch that is being captured
      require(value.deviceUpdatableKernelNode.deviceUpdatable == 0);
      break;
    default:
      require(checkHint(attribute.id, value, context.device()));
  }
}

device::Launch checkLaunch(Context& context, const std::shared_ptr<Function>& function,
                           LaunchRequest request) {
  Kernel& kernel = function->kernel();
  if (function->module().owner.id() != context.id()) {
    refuseLaunch(CUDA_ERROR_INVALID_HANDLE, kernel, "the stream belongs to another device or context");
  }
  FunctionSettings settings = function->settings();
  if (request.sharedMemoryMode != CU_SHARED_MEMORY_MODE_DEFAULT) {
    settings.attributes[CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE] = request.sharedMemoryMode;
  }
  if (const auto traits = kernel.info().tile) checkTileLaunch(kernel, *traits, request);
  // A block of CU_LAUNCH_KERNEL_REQUIRED_BLOCK_DIM stands for the size that the kernel requires.
  if (request.block == Dim3{}) request.block = kernel.info().requiredThreads.value_or(Dim3{});
  request.grid = gridInBlocks(kernel.info(), request.grid);
  checkShape(kernel, request);
  request.cluster = chooseCluster(kernel, settings, request);
  checkResources(kernel, settings, request);
  noteLaunch(kernel, request);

  const auto threads = static_cast<int>(request.block.count());
  return {
      .code = kernel.code(),
      .context = &context.execution()->kernels,
      .grid = request.grid,
      .block = request.block,
      .cluster = request.cluster,
      .dynamicSharedBytes = request.dynamicSharedBytes,
      .stackLimitBytes = static_cast<std::uint32_t>(context.limit(CU_LIMIT_STACK_SIZE)),
      .parameters = std::move(request.parameters),
      .segments = function->module().segments(),
      .cooperative = request.cooperative,
      .priority = request.priority.value_or(0),
      .policy = std::move(request.policy),
      .blocksPerSm =
          [function, settings, threads, shared = request.dynamicSharedBytes,
           keepAlive = context.execution()] {
            return blocksPerSm(function->kernel(), settings, threads, shared);
          },
      // The function above keeps the module alive, and a plain pointer spares each launch an allocation.
      .makeDeviceRuntime = [module = &function->module()](
                               const device::Launch& parent) { return makeDeviceRuntime(*module, parent); },
  };
}

void launch(const Queue& queue, const std::shared_ptr<Function>& function, LaunchRequest request) {
  const int priority = *(request.priority = request.priority.value_or(queue.stream->priority));
  const auto events = std::exchange(request.events, {});
  const auto signalEvents = std::exchange(request.signalEvents, {});
  const bool overlaps = request.overlaps;
  request.policy = queue.policy();
  device::Launch checked = checkLaunch(*queue.context, function, std::move(request));
  Label label = labelKernel(checked);
  auto grid = device::prepareGrid(std::move(checked));
  queue.context->flushOutput();
  const auto task =
      queue.submit({.command = observed(queue, device::makeKernelRun(std::move(grid)), std::move(label)),
                    .priority = priority,
                    .overlaps = overlaps,
                    .retiresLate = true});
  for (const auto& event : signalEvents) event->record(task->signalPoint());
  for (const auto& event : events) event->record(task);
  if (state().launchesBlock) queue.waitFor(task);
}

}  // namespace nogpu::driver
