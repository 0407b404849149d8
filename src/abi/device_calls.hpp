#pragma once

// The CUDA runtime calls that a kernel can make. They go through Routine::DeviceRuntime.

#include <array>
#include <cstdint>
#include <string_view>

namespace nogpu::abi {

// Each but the last has a row below.
enum class DeviceCall : std::uint8_t {
  GetParameterBuffer,
  GetParameterBufferV2,
  LaunchDevice,
  LaunchDeviceV2,
  GetLastError,
  PeekAtLastError,
  GetErrorString,
  GetErrorName,
  StreamCreate,
  StreamDestroy,
  StreamWaitEvent,
  EventCreate,
  EventRecord,
  EventRecordWithFlags,
  EventDestroy,
  Malloc,
  Free,
  Memcpy,
  Memcpy2D,
  Memcpy3D,
  Memset,
  Memset2D,
  Memset3D,
  GetDevice,
  GetDeviceCount,
  DeviceGetAttribute,
  DeviceGetLimit,
  DeviceGetCacheConfig,
  DeviceGetSharedMemConfig,
  RuntimeGetVersion,
  FuncGetAttributes,
  Occupancy,
  OccupancyWithFlags,
  GraphLaunch,
  FabricErrorCount,
  FabricError,
  CurrentGraph,  // %current_graph_exec
};

// Added to a DeviceCall whose stream 0 is the thread's own, and not the block's.
inline constexpr std::uint64_t kPerThreadStreamCall = 1 << 8;

struct DeviceCallName {
  std::string_view name;  // after "__cudaCDP2"
  DeviceCall call;
  unsigned argumentCount;  // with a structure's fields counted singly
};

inline constexpr auto kDeviceCalls = std::to_array<DeviceCallName>({
    {"GetParameterBuffer", DeviceCall::GetParameterBuffer, 2},
    {"GetParameterBufferV2", DeviceCall::GetParameterBufferV2, 8},
    {"LaunchDevice", DeviceCall::LaunchDevice, 10},
    {"LaunchDeviceV2", DeviceCall::LaunchDeviceV2, 2},
    {"GetLastError", DeviceCall::GetLastError, 0},
    {"PeekAtLastError", DeviceCall::PeekAtLastError, 0},
    {"GetErrorString", DeviceCall::GetErrorString, 1},
    {"GetErrorName", DeviceCall::GetErrorName, 1},
    {"StreamCreateWithFlags", DeviceCall::StreamCreate, 2},
    {"StreamDestroy", DeviceCall::StreamDestroy, 1},
    {"StreamWaitEvent", DeviceCall::StreamWaitEvent, 3},
    {"EventCreateWithFlags", DeviceCall::EventCreate, 2},
    {"EventRecord", DeviceCall::EventRecord, 2},
    {"EventRecordWithFlags", DeviceCall::EventRecordWithFlags, 3},
    {"EventDestroy", DeviceCall::EventDestroy, 1},
    {"Malloc", DeviceCall::Malloc, 2},
    {"Free", DeviceCall::Free, 1},
    {"MemcpyAsync", DeviceCall::Memcpy, 5},
    {"Memcpy2DAsync", DeviceCall::Memcpy2D, 8},
    {"Memcpy3DAsync", DeviceCall::Memcpy3D, 2},
    {"MemsetAsync", DeviceCall::Memset, 4},
    {"Memset2DAsync", DeviceCall::Memset2D, 6},
    {"Memset3DAsync", DeviceCall::Memset3D, 9},
    {"GetDevice", DeviceCall::GetDevice, 1},
    {"GetDeviceCount", DeviceCall::GetDeviceCount, 1},
    {"DeviceGetAttribute", DeviceCall::DeviceGetAttribute, 3},
    {"DeviceGetLimit", DeviceCall::DeviceGetLimit, 2},
    {"DeviceGetCacheConfig", DeviceCall::DeviceGetCacheConfig, 1},
    {"DeviceGetSharedMemConfig", DeviceCall::DeviceGetSharedMemConfig, 1},
    {"RuntimeGetVersion", DeviceCall::RuntimeGetVersion, 1},
    {"FuncGetAttributes", DeviceCall::FuncGetAttributes, 2},
    {"OccupancyMaxActiveBlocksPerMultiprocessor", DeviceCall::Occupancy, 4},
    {"OccupancyMaxActiveBlocksPerMultiprocessorWithFlags", DeviceCall::OccupancyWithFlags, 5},
    {"GraphLaunch", DeviceCall::GraphLaunch, 2},
    {"FabricOpErrorStatusCount", DeviceCall::FabricErrorCount, 3},
    {"FabricOpErrorStatusGet", DeviceCall::FabricError, 4},
});

}  // namespace nogpu::abi
