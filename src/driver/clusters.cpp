#include "driver/clusters.hpp"

#include "driver/function_attributes.hpp"

namespace nogpu::driver {
namespace {

constexpr unsigned kPortableBlocks = 8;
constexpr unsigned kNonPortableBlocks = 16;

std::string text(Dim3 size) { return fmt::format("({},{},{})", size.x, size.y, size.z); }

bool divides(Dim3 part, Dim3 whole) {
  return part.x != 0 && part.y != 0 && part.z != 0 && whole.x % part.x == 0 && whole.y % part.y == 0 &&
         whole.z % part.z == 0;
}

// All zeros stand for no size.
std::optional<Dim3> unlessZero(std::optional<Dim3> size) {
  return size == Dim3{0, 0, 0} ? std::nullopt : size;
}

template <typename... Args>
[[noreturn]] void refuseCluster(const Kernel& kernel, fmt::format_string<Args...> reason, Args&&... args) {
  fail(CUDA_ERROR_INVALID_CLUSTER_SIZE, "cannot launch kernel {}: {}", kernel.info().name,
       fmt::format(reason, std::forward<Args>(args)...));
}

void checkPreferred(const Kernel& kernel, Dim3 cluster, const LaunchRequest& request) {
  const std::optional<Dim3> preferred = unlessZero(request.preferredCluster);
  if (!preferred) return;
  if (!divides(cluster, *preferred) || !divides(*preferred, request.grid)) {
    refuseCluster(kernel,
                  "the preferred cluster {} must be a multiple of the cluster {}, and divide the grid {}",
                  text(*preferred), text(cluster), text(request.grid));
  }
  if (const unsigned most = kernel.info().maxClusterBlocks.value_or(kNonPortableBlocks);
      preferred->count() > most)
    refuseCluster(kernel, "the preferred cluster may have {} blocks, not {}", most, preferred->count());
}

}  // namespace

std::optional<Dim3> requiredCluster(Kernel& kernel, const FunctionSettings& settings) {
  const auto read = [&](CUfunction_attribute attribute) {
    return static_cast<std::uint32_t>(functionAttribute(kernel, settings, attribute));
  };
  return unlessZero(Dim3{read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                         read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                         read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)});
}

unsigned mostClusterBlocks(Kernel& kernel, const FunctionSettings& settings, const LaunchRequest& request) {
  const int sm = state().gpu.sm;
  if (sm < 90) return 1;
  const bool mayExceed =
      request.clusterMode == CU_LAUNCH_PORTABLE_CLUSTER_MODE_DEFAULT
          ? functionAttribute(kernel, settings, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) != 0
          : request.clusterMode == CU_LAUNCH_PORTABLE_CLUSTER_MODE_ALLOW_NON_PORTABLE;
  // No larger size is published for compute capability 12.
  unsigned most = mayExceed && sm < 120 ? kNonPortableBlocks : kPortableBlocks;
  if (request.policy) most = std::min<unsigned>(most, request.policy->largestCluster);
  return std::min(most, kernel.info().maxClusterBlocks.value_or(most));
}

std::optional<Dim3> chooseCluster(Kernel& kernel, const FunctionSettings& settings,
                                  const LaunchRequest& request) {
  const std::optional<Dim3> required = requiredCluster(kernel, settings);
  const std::optional<Dim3> asked = unlessZero(request.cluster);
  if (required && asked && required != asked)
    refuseCluster(kernel, "it requires the cluster {}, not {}", text(*required), text(*asked));
  if (!required && !asked) {
    if (kernel.info().explicitCluster) refuseCluster(kernel, "it must be given a cluster size");
    return std::nullopt;
  }
  const Dim3 cluster = asked ? *asked : *required;
  if (state().gpu.sm < 90) {
    if (cluster == Dim3{}) return std::nullopt;
    refuseCluster(kernel, "the {} has no thread block clusters", state().gpu.name);
  }
  if (!divides(cluster, request.grid))
    refuseCluster(kernel, "the grid {} is not a multiple of the cluster {}", text(request.grid),
                  text(cluster));
  if (const unsigned most = mostClusterBlocks(kernel, settings, request); cluster.count() > most) {
    refuseCluster(kernel, "its clusters may have {} blocks, not {}{}", most, cluster.count(),
                  most == kPortableBlocks
                      ? "; cudaFuncAttributeNonPortableClusterSizeAllowed allows more on some GPUs"
                      : "");
  }
  checkPreferred(kernel, cluster, request);
  return cluster;
}

}  // namespace nogpu::driver
