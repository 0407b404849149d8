#include "machine/features.hpp"

#include <algorithm>
#include <array>

namespace nogpu::machine {
namespace {

// clang-format off
constexpr auto kFeatures = std::to_array<FeatureRule>({
  // feature                       id                         name                               CUDA   sm   calls                                            instructions
  {Feature::BatchCopyInGraph,      "batch-copy-in-graph",     "batched copies in graphs",        13050, 75,  "",                                              ""},
  {Feature::Clusters,              "clusters",                "thread block clusters",           13000, 90,  "",                                              "barrier.cluster .reqnctapercluster"},
  {Feature::DependentLaunch,       "dependent-launch",        "programmatic dependent launch",   13000, 90,  "",                                              "griddepcontrol."},
  {Feature::GreenContexts,         "green-contexts",          "green contexts",                  13000, 75,  "GreenCtxCreate",                                ""},
  {Feature::LocalityDomains,       "locality-domains",        "locality domains",                13040, 75,  "",                                              "%locality_domain"},
  {Feature::LogicalEndpoints,      "logical-endpoints",       "logical endpoints",               13030, 100, "LogicalEndpoint",                               "fabric.try_"},
  {Feature::MemoryLimits,          "memory-limits",           "memory limits for cgroups",       13040, 75,  "",                                              ""},
  {Feature::MpsContainedFaults,    "mps-contained-faults",    "faults kept to an MPS partition", 13030, 80,  "",                                              ""},
  {Feature::MpsPartitions,         "mps-partitions",          "MPS partitions",                  13010, 80,  "",                                              ""},
  {Feature::MpsR620,               "mps-weights",             "MPS weights and borrowing",       13050, 75,  "",                                              ""},
  {Feature::MpsV3,                 "mps-v3",                  "MPS v3",                          13040, 75,  "",                                              ""},
  {Feature::Multicast,             "multicast",               "multicast memory",                13000, 90,  "MulticastCreate",                               "multimem."},
  {Feature::OversizedSharedMemory, "oversized-shared-memory", "oversized shared memory",         13040, 107, "",                                              ""},
  {Feature::PeerAccess,            "peer-access",             "peer access",                     13000, 75,  "CtxEnablePeerAccess DeviceEnablePeerAccess",    ""},
  {Feature::SupplementalSms,       "supplemental-sms",        "splits with supplemental SMs",    13050, 75,  "",                                              ""},
  {Feature::TensorMaps,            "tensor-maps",             "tensor maps (TMA)",               13000, 90,  "TensorMapEncode",                               "cp.async.bulk.tensor"},
  {Feature::Tile,                  "tile",                    "Tile kernels",                    13010, 80,  "",                                              ""},
  {Feature::WorkQueues,            "work-queues",             "work queue resources",            13010, 75,  "",                                              ""},
});
// clang-format on

// Values `first` to `last` of an enumeration came with `cuda`.
struct Dated {
  int first;
  int last;
  int cuda;
};

int dateOf(int value, std::initializer_list<Dated> rows) {
  for (const Dated& row : rows) {
    if (value >= row.first && value <= row.last) return row.cuda;
  }
  return 0;
}

constexpr Dated one(int value, int cuda) { return {value, value, cuda}; }

}  // namespace

std::span<const FeatureRule> featureRules() { return kFeatures; }

const FeatureRule& ruleOf(Feature feature) {
  return *std::ranges::find(kFeatures, feature, &FeatureRule::feature);
}

const FeatureRule* featureOfCall(std::string_view function) {
  function.remove_prefix(std::min<std::size_t>(function.size(), function.starts_with("cuda") ? 4 : 2));
  for (const FeatureRule& rule : kFeatures) {
    for (std::string_view rest = rule.calls; !rest.empty();) {
      const std::string_view start = rest.substr(0, rest.find(' '));
      if (function.starts_with(start)) return &rule;
      rest.remove_prefix(std::min(rest.size(), start.size() + 1));
    }
  }
  return nullptr;
}

// The dates are those of the first cuda.h that has each value.

int firstCudaFor(CUarray_format value) {
  return dateOf(value, {{CU_AD_FORMAT_UINT8_PACKED_422, CU_AD_FORMAT_UINT16_PLANAR_444, 13010}});
}

int firstCudaFor(CUfunction_attribute value) {
  return dateOf(value, {one(CU_FUNC_ATTRIBUTE_DEVICE_NODE_UPDATE_SUPPORTED, 13030),
                        one(CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE, 13040)});
}

int firstCudaFor(CUgraphNodeType value) {
  return dateOf(value, {one(CU_GRAPH_NODE_TYPE_MEMCPY_BATCH, ruleOf(Feature::BatchCopyInGraph).firstCuda),
                        {CU_GRAPH_NODE_TYPE_EXTERNAL_ENGINE, CU_GRAPH_NODE_TYPE_FABRIC_CPY_BATCH, 13050}});
}

int firstCudaFor(CUjit_option value) {
  return dateOf(value, {one(CU_JIT_BINARY_LOADER_THREAD_COUNT, 13010)});
}

int firstCudaFor(CUlaunchAttributeID value) {
  return dateOf(value, {{CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE,
                         CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE, 13020}});
}

int firstCudaFor(CUlimit value) { return dateOf(value, {one(CU_LIMIT_PER_BLOCK_MEMORY_SIZE, 13040)}); }

int firstCudaFor(CUmemLocationType value) {
  return dateOf(
      value, {one(CU_MEM_LOCATION_TYPE_INVISIBLE, 13020),
              one(CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN, ruleOf(Feature::LocalityDomains).firstCuda)});
}

int firstCudaFor(CUmemPool_attribute value) {
  return dateOf(value, {{CU_MEMPOOL_ATTR_ALLOCATION_TYPE, CU_MEMPOOL_ATTR_HW_DECOMPRESS_ENABLED, 13020},
                        one(CU_MEMPOOL_ATTR_LOCALITY_DOMAIN_ID, ruleOf(Feature::LocalityDomains).firstCuda)});
}

int firstCudaFor(CUpointer_attribute value) {
  return dateOf(
      value, {one(CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL, ruleOf(Feature::LocalityDomains).firstCuda)});
}

int firstCudaFor(CUsharedMemoryMode value) {
  return dateOf(value, {{CU_SHARED_MEMORY_MODE_ALLOW_OVERSIZED_SHARED_MEMORY,
                         CU_SHARED_MEMORY_MODE_PREFER_OVERSIZED_SHARED_MEMORY,
                         ruleOf(Feature::OversizedSharedMemory).firstCuda}});
}

}  // namespace nogpu::machine
