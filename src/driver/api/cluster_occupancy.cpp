#include "driver/clusters.hpp"
#include "driver/function_attributes.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

// A launch that the program asks about.
class Question {
 public:
  Question(CUfunction handle, const CUlaunchConfig& config) {
    const Queue queue = healthyStream(config.hStream);
    function_ = resolveFunction(handle, queue.context.get());
    if (state().gpu.sm < 90)
      fail(CUDA_ERROR_NOT_SUPPORTED, "the {} has no thread block clusters", state().gpu.name);
    request_ = {{config.gridDimX, config.gridDimY, config.gridDimZ},
                {config.blockDimX, config.blockDimY, config.blockDimZ},
                config.sharedMemBytes};
    request_.policy = queue.policy();
    require(request_.block.count() > 0 && (config.numAttrs == 0 || config.attrs != nullptr));
    if (request_.block == Dim3{}) request_.block = kernel().info().requiredThreads.value_or(Dim3{});
    if (kernel().info().blocksAreClusters) request_.grid = kernel().info().requiredCluster.value_or(Dim3{});
    for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs))
      applyAttribute(request_, attribute, *queue.context);
    settings_ = function_->settings();
    if (request_.sharedMemoryMode != CU_SHARED_MEMORY_MODE_DEFAULT)
      settings_.attributes[CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE] = request_.sharedMemoryMode;
  }

  int largestCluster() const {
    if (residentBlocks() == 0) return 0;
    const std::optional<Dim3> required = requiredCluster(kernel(), settings_);
    return static_cast<int>(required ? required->count() : mostClusterBlocks(kernel(), settings_, request_));
  }

  int residentClusters() const {
    const std::optional<Dim3> cluster = chooseCluster(kernel(), settings_, request_);
    if (!cluster)
      fail(CUDA_ERROR_INVALID_CLUSTER_SIZE, "neither kernel {} nor the launch gives a cluster size",
           kernel().info().name);
    return residentBlocks() / static_cast<int>(cluster->count());
  }

 private:
  Kernel& kernel() const { return function_->kernel(); }

  int residentBlocks() const {
    const int most = functionAttribute(kernel(), settings_, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    if (std::cmp_greater(request_.block.count(), most)) return 0;
    return blocksPerSm(kernel(), settings_, static_cast<int>(request_.block.count()),
                       request_.dynamicSharedBytes) *
           request_.smCount();
  }

  std::shared_ptr<Function> function_;
  FunctionSettings settings_;
  LaunchRequest request_;
};

}  // namespace

CUresult cuOccupancyMaxPotentialClusterSize(int* blocks, CUfunction function, const CUlaunchConfig* config) {
  return entry([&] { deref(blocks) = Question(function, deref(config)).largestCluster(); });
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function, const CUlaunchConfig* config) {
  return entry([&] { deref(clusters) = Question(function, deref(config)).residentClusters(); });
}
