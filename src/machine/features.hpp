#pragma once

#include <cuda.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "machine/profiles.hpp"

// What needs a newer driver or GPU than the oldest. The functions' own dates come from cudaTypedefs.h.
namespace nogpu::machine {

enum class Feature : std::uint8_t {
  BatchCopyInGraph,
  Clusters,
  DependentLaunch,
  GreenContexts,
  LocalityDomains,
  LogicalEndpoints,
  MemoryLimits,
  MpsContainedFaults,
  MpsPartitions,
  MpsR620,
  MpsV3,
  Multicast,
  OversizedSharedMemory,
  PeerAccess,
  SupplementalSms,
  TensorMaps,
  Tile,
  WorkQueues,
};

struct FeatureRule {
  Feature feature;
  std::string_view id;  // in records, and for `doctor --feature`
  std::string_view name;
  int firstCuda;
  int firstSm;
  // What gives its use away, each a list of starts with spaces between them.
  std::string_view calls;  // without "cu" or "cuda"
  std::string_view instructions;
};

std::span<const FeatureRule> featureRules();
const FeatureRule& ruleOf(Feature feature);
// Null if the function, of either API, belongs to none.
const FeatureRule* featureOfCall(std::string_view function);

inline bool driverHas(const DriverProfile& driver, Feature feature) {
  return driver.cudaVersion >= ruleOf(feature).firstCuda;
}

// The version of CUDA that brought a value; 0 if every driver has it, or none.
int firstCudaFor(CUarray_format value);
int firstCudaFor(CUfunction_attribute value);
int firstCudaFor(CUgraphNodeType value);
int firstCudaFor(CUjit_option value);
int firstCudaFor(CUlaunchAttributeID value);
int firstCudaFor(CUlimit value);
int firstCudaFor(CUmemLocationType value);
int firstCudaFor(CUmemPool_attribute value);
int firstCudaFor(CUpointer_attribute value);
int firstCudaFor(CUsharedMemoryMode value);

}  // namespace nogpu::machine
