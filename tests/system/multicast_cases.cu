// Multicast objects and multimem.*, on all the machine's GPUs. test_multicast.py runs the cases.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <thread>

#include "../../examples/gemm_all_reduce/team_buffer.cuh"
#include "../conformance/harness.cuh"

namespace {

constexpr std::size_t kPage = 2 << 20;
constexpr int kThreads = 64;
constexpr std::size_t kBytes = kThreads * sizeof(uint4);
using Kernel = void (*)(uint4* multicast, uint4* values);

int gpuCount() {
  int count = 0;
  CHECK_OK(cudaGetDeviceCount(&count));
  return count;
}

template <typename T>
std::vector<T> fetch(const void* device, std::size_t bytes = kBytes) {
  std::vector<T> values(bytes / sizeof(T));
  CHECK_OK(cudaMemcpy(values.data(), device, bytes, cudaMemcpyDefault));
  return values;
}

// Each thread acts on 16 bytes, in `count` instructions.
#define KERNEL(name, count, instruction)                                                            \
  __global__ void name(uint4* multicast, uint4* values) {                                           \
    constexpr int kStep = 16 / (count);                                                             \
    for (int offset = 0; offset < 16; offset += kStep) {                                            \
      char* own = reinterpret_cast<char*>(&values[threadIdx.x]) + offset;                           \
      char* all = reinterpret_cast<char*>(&multicast[threadIdx.x]) + offset;                        \
      asm volatile("{ .reg .b8 c<8>; .reg .b16 h<8>; .reg .b32 r<4>; .reg .b64 d; " instruction "}" \
                   :                                                                                \
                   : "l"(all), "l"(own)                                                             \
                   : "memory");                                                                     \
    }                                                                                               \
  }
#define LOAD(name, count, form, type, registers) \
  KERNEL(name, count, "multimem.ld_reduce" form " " registers ", [%0]; st" type " [%1], " registers ";")
#define WRITE(name, count, form, type, registers) \
  KERNEL(name, count, "ld" type " " registers ", [%1]; multimem" form " [%0], " registers ";")
#define R4 "{r0, r1, r2, r3}"
#define H4 "{h0, h1, h2, h3}"

LOAD(addU32, 4, ".add.u32", ".b32", "r0")
LOAD(minS32, 4, ".acquire.sys.global.min.s32", ".b32", "r0")
LOAD(maxU64, 2, ".relaxed.gpu.max.u64", ".b64", "d")
LOAD(minS64, 2, ".weak.min.s64", ".b64", "d")
LOAD(xorB64, 2, ".xor.b64", ".b64", "d")
LOAD(addF64, 2, ".add.f64", ".b64", "d")
LOAD(addF32, 1, ".add.v4.f32", ".v4.b32", R4)
LOAD(addF16, 2, ".add.v4.f16", ".v4.b16", H4)
LOAD(addF16Wide, 1, ".add.acc::f32.v4.f16x2", ".v4.b32", R4)
LOAD(addBf16, 4, ".add.bf16x2", ".b32", "r0")
LOAD(maxBf16, 2, ".max.v4.bf16", ".v4.b16", H4)
LOAD(addE4m3, 4, ".add.v4.e4m3", ".v4.b8", "{c0, c1, c2, c3}")
LOAD(addE5m2Wide, 1, ".add.acc::f16.v4.e5m2x4", ".v4.b32", R4)
WRITE(store, 1, ".st.release.sys.v4.f32", ".v4.b32", R4)
WRITE(storeBytes, 16, ".st.async.release.sys.global.b8", ".b8", "c0")
WRITE(reduceAnd, 4, ".red.and.b32", ".b32", "r0")
WRITE(reduceMaxS32, 4, ".red.relaxed.sys.max.s32", ".b32", "r0")
WRITE(reduceAddU64, 2, ".red.async.release.sys.global.add.u64", ".b64", "d")
WRITE(reduceAddF32, 1, ".red.add.v4.f32", ".v4.b32", R4)
WRITE(reduceMinF16, 2, ".red.min.v4.f16", ".v4.b16", H4)

#define BULK(name, form, extra)                                                                      \
  __global__ void name(uint4* multicast, uint4* values) {                                            \
    __shared__ uint4 staged[kThreads];                                                               \
    staged[threadIdx.x] = values[threadIdx.x];                                                       \
    asm volatile("fence.proxy.async; multimem" form " [%0], [%1], 16" extra                          \
                 "; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"                         \
                 :                                                                                   \
                 : "l"(&multicast[threadIdx.x]), "l"(__cvta_generic_to_shared(&staged[threadIdx.x])) \
                 : "memory");                                                                        \
  }
BULK(copyLowHalves, ".cp.async.bulk.global.shared::cta.bulk_group.cp_mask", ", 0x3333")
BULK(reduceBulk, ".cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32", "")

template <typename T>
std::vector<T> fill(void* device) {
  static std::mt19937_64 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): failures must repeat
  std::vector<T> values(kBytes / sizeof(T));
  for (T& value : values) {
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(random());
    } else {
      value = T(std::uniform_real_distribution<float>(-8, 8)(random));
    }
  }
  CHECK_OK(cudaMemcpy(device, values.data(), kBytes, cudaMemcpyDefault));
  return values;
}

template <typename T>
void checkBits(const void* device, const std::vector<T>& expected) {
  CHECK_EQ(fetch<unsigned>(device), fetch<unsigned>(expected.data()));
}

// The members are combined in order, and each step is rounded to `Sum`.
template <typename T, typename Sum = T, typename Combine>
void checkLoad(const TeamBuffer<uint4>& team, Kernel kernel, Combine combine) {
  std::vector<Sum> sums;
  for (uint4* copy : team.copies) {
    const std::vector<T> values = fill<T>(copy);
    const bool isFirst = sums.empty();
    sums.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      using Plain = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
      const auto value = static_cast<Plain>(values[i]);
      sums[i] = Sum(isFirst ? value : combine(static_cast<Plain>(sums[i]), value));
    }
  }
  const DeviceArray<uint4> result(kThreads);
  kernel<<<1, kThreads>>>(team.multicast, result.get());
  std::vector<T> expected;
  expected.reserve(sums.size());
  for (const Sum sum : sums) expected.push_back(T(sum));
  checkBits(result.get(), expected);
}

template <typename T, typename Combine>
void checkWrite(const TeamBuffer<uint4>& team, Kernel kernel, Combine combine) {
  const DeviceArray<uint4> operand(kThreads);
  const std::vector<T> values = fill<T>(operand.get());
  std::vector<std::vector<T>> expected;
  for (uint4* copy : team.copies) {
    auto& old = expected.emplace_back(fill<T>(copy));
    std::transform(old.begin(), old.end(), values.begin(), old.begin(), combine);
  }
  kernel<<<1, kThreads>>>(team.multicast, operand.get());
  CHECK_OK(cudaDeviceSynchronize());
  for (std::size_t rank = 0; rank < expected.size(); ++rank) checkBits(team.copies[rank], expected[rank]);
}

constexpr auto kLeast = [](auto a, auto b) { return b < a ? b : a; };
constexpr auto kMost = [](auto a, auto b) { return a < b ? b : a; };
constexpr auto kSecond = [](auto, auto b) { return b; };

__global__ void meet(unsigned* multicast, unsigned share, unsigned total) {
  asm volatile("multimem.red.release.sys.add.u32 [%0], %1;" : : "l"(multicast), "r"(share) : "memory");
  for (unsigned least = 0; least != total;)  // NOLINT(bugprone-infinite-loop): asm sets it
    asm volatile("multimem.ld_reduce.acquire.sys.min.u32 %0, [%1];"
                 : "=r"(least)
                 : "l"(multicast)
                 : "memory");
}

__global__ void copyOne(const uint4* from, uint4* to) { *to = *from; }

void checkFault(const std::function<void(TeamBuffer<uint4>&)>& launch, cudaError_t expected) {
  TeamBuffer<uint4> team(gpuCount(), kThreads);
  launch(team);
  CHECK_EQ(cudaDeviceSynchronize(), expected);
}

CUmemGenericAllocationHandle createMemory(int device, std::size_t bytes, bool shareable = false) {
  CUmemAllocationProp properties = memoryOn(device);
  if (shareable) properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemGenericAllocationHandle memory = 0;
  CHECK_OK(cuMemCreate(&memory, bytes, &properties, 0));
  return memory;
}

CUmemGenericAllocationHandle createTeam(unsigned members, std::size_t bytes, unsigned added,
                                        unsigned handleTypes = 0) {
  const CUmulticastObjectProp properties{members, bytes, handleTypes};
  CUmemGenericAllocationHandle object = 0;
  CHECK_OK(cudaFree(nullptr));
  CHECK_OK(cuMulticastCreate(&object, &properties));
  for (unsigned device = 0; device < added; ++device) CHECK_OK(cuMulticastAddDevice(object, device));
  return object;
}

// Sends `descriptor`, or with -1 receives one.
int passDescriptor(int socket, int descriptor) {
  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{nullptr, 0, &payload, 1, control.data(), control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  CHECK_EQ(descriptor < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0), 1);
  std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return descriptor;
}

void meetOtherProcess(int socket) {
  char byte = 0;
  CHECK(write(socket, &byte, 1) == 1 && read(socket, &byte, 1) == 1);
}

}  // namespace

TEST_CASE(loads) {
  const TeamBuffer<uint4> team(gpuCount(), kThreads);
  checkLoad<unsigned>(team, addU32, std::plus());
  checkLoad<int>(team, minS32, kLeast);
  checkLoad<std::uint64_t>(team, maxU64, kMost);
  checkLoad<std::int64_t>(team, minS64, kLeast);
  checkLoad<std::uint64_t>(team, xorB64, std::bit_xor());
  checkLoad<double>(team, addF64, std::plus());
  checkLoad<float>(team, addF32, std::plus());
  checkLoad<__half>(team, addF16, std::plus());
  checkLoad<__half, float>(team, addF16Wide, std::plus());
  checkLoad<__nv_bfloat16>(team, addBf16, std::plus());
  checkLoad<__nv_bfloat16>(team, maxBf16, kMost);
  checkLoad<__nv_fp8_e4m3>(team, addE4m3, std::plus());
  checkLoad<__nv_fp8_e5m2, __half>(team, addE5m2Wide, std::plus());
}

TEST_CASE(writes) {
  const TeamBuffer<uint4> team(gpuCount(), kThreads);
  checkWrite<unsigned>(team, store, kSecond);
  checkWrite<unsigned>(team, storeBytes, kSecond);
  checkWrite<unsigned>(team, reduceAnd, std::bit_and());
  checkWrite<int>(team, reduceMaxS32, kMost);
  checkWrite<std::uint64_t>(team, reduceAddU64, std::plus());
  checkWrite<float>(team, reduceAddF32, std::plus());
  checkWrite<__half>(team, reduceMinF16, kLeast);
  checkWrite<unsigned>(team, reduceBulk, std::plus());
  checkWrite<unsigned>(team, copyLowHalves,
                       [](unsigned old, unsigned value) { return (old & 0xFFFF0000) | (value & 0xFFFF); });
}

TEST_CASE(allGpusMeet) {
  const int count = gpuCount();
  const TeamBuffer<unsigned> team(count, 1);
  for (unsigned* copy : team.copies) CHECK_OK(cudaMemset(copy, 0, sizeof *copy));
  CHECK_OK(cudaDeviceSynchronize());
  for (int rank = 0; rank < count; ++rank) {
    CHECK_OK(cudaSetDevice(rank));
    meet<<<1, 1>>>(team.multicast, 1, count);
  }
  for (int rank = 0; rank < count; ++rank) {
    CHECK_OK(cudaSetDevice(rank));
    CHECK_EQ(fetch<int>(team.copies[rank], sizeof(int))[0], count);
  }
}

TEST_CASE(betweenProcesses) {
  std::array<int, 2> sockets{};
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()), 0);
  const pid_t child = fork();
  const int rank = child == 0 ? 1 : 0;
  close(sockets[1 - rank]);
  setenv("CUDA_VISIBLE_DEVICES", rank == 0 ? "0" : "1", 1);
  constexpr auto kType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemGenericAllocationHandle object = 0;
  CHECK_OK(cudaFree(nullptr));
  if (rank == 0) {
    int descriptor = -1;
    object = createTeam(2, kPage, 0, kType);
    CHECK_OK(cuMemExportToShareableHandle(&descriptor, object, kType, 0));
    passDescriptor(sockets[rank], descriptor);
  } else {
    const std::intptr_t descriptor = passDescriptor(sockets[rank], -1);
    CHECK_OK(cuMemImportFromShareableHandle(&object, reinterpret_cast<void*>(descriptor), kType));
  }
  CHECK_OK(cuMulticastAddDevice(object, 0));
  CHECK_EQ(cuMulticastBindMem(object, 0, createMemory(0, kPage), 0, kPage, 0), CUDA_ERROR_INVALID_VALUE);
  const CUdeviceptr own = mapFor(createMemory(0, kPage, true), kPage, 0);
  CHECK_OK(cuMulticastBindAddr(object, 0, own, kPage, 0));
  CHECK_OK(cuMemsetD32(own, 0, 1));
  CHECK_OK(cudaDeviceSynchronize());
  meetOtherProcess(sockets[rank]);
  meet<<<1, 1>>>(reinterpret_cast<unsigned*>(mapFor(object, kPage, 0)), rank == 0 ? 3 : 40, 43);
  CHECK_EQ(fetch<int>(reinterpret_cast<void*>(own), sizeof(int))[0], 43);
  meetOtherProcess(sockets[rank]);
  if (rank == 1) std::exit(EXIT_SUCCESS);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// For Rubin, where memory may be bound from any multiple of 256 bytes.
TEST_CASE(offsetsAndPools) {
  const auto object = createTeam(2, 3 * kPage, 1);
  std::thread late([&] { CHECK_OK(cuMulticastAddDevice(object, 1)); });
  void* pooled = nullptr;
  CHECK_OK(cudaMallocAsync(&pooled, 2 * kPage, nullptr));
  const CUdeviceptr first = reinterpret_cast<CUdeviceptr>(pooled) + 512;
  CHECK_OK(cuMulticastBindAddr_v2(object, 0, kPage, first, kPage, 0));
  late.join();
  const auto memory = createMemory(1, 2 * kPage);
  CHECK_OK(cuMulticastBindMem_v2(object, 1, kPage, memory, kPage, kPage, 0));
  CUdeviceptr multicast = 0;
  const CUmemAccessDesc grant{memoryOn(0).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK_OK(cuMemAddressReserve(&multicast, kPage, 0, 0, 0));
  CHECK_OK(cuMemMap(multicast, kPage, kPage, object, 0));
  CHECK_OK(cuMemSetAccess(multicast, kPage, &grant, 1));
  const DeviceArray<uint4> operand(kThreads);
  const auto values = fill<unsigned>(operand.get());
  store<<<1, kThreads>>>(reinterpret_cast<uint4*>(multicast), operand.get());
  checkBits(reinterpret_cast<void*>(first), values);
  checkBits(reinterpret_cast<void*>(mapFor(memory, 2 * kPage, 0) + kPage), values);
  CHECK_OK(cuMulticastUnbind(object, 0, kPage, kPage));
  CHECK_OK(cuMemUnmap(multicast, kPage));
  CHECK_OK(cuMemRelease(object));
}

TEST_CASE(badCalls) {
  constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
  auto object = createTeam(2, 2 * kPage, 2);
  const auto memory = createMemory(0, 2 * kPage);
  for (const CUmulticastObjectProp bad : {CUmulticastObjectProp{0, kPage},
                                          {4, kPage},
                                          {2, 0},
                                          {2, kPage + 1},
                                          {2, kPage, 64},
                                          {2, kPage, 0, 1}})
    CHECK_EQ(cuMulticastCreate(&object, &bad), kInvalid);
  CHECK_EQ(cuMulticastAddDevice(object, 1), kInvalid);
  CHECK_EQ(cuMulticastAddDevice(object, 2), kInvalid);
  CHECK_EQ(cuMulticastAddDevice(object, 9), CUDA_ERROR_INVALID_DEVICE);
  CHECK_EQ(cuMulticastAddDevice(memory, 0), kInvalid);
  CHECK_EQ(cuMulticastBindMem(object, 0, memory, 256, kPage, 0), kInvalid);
  CHECK_EQ(cuMulticastBindMem(object, kPage, memory, 0, 2 * kPage, 0), kInvalid);
  CHECK_EQ(cuMulticastBindMem(object, 0, memory, kPage, 2 * kPage, 0), kInvalid);
  CHECK_EQ(cuMulticastBindMem(object, 0, object, 0, kPage, 0), kInvalid);
  CHECK_EQ(cuMulticastBindMem_v2(object, 1, 0, memory, 0, kPage, 0), kInvalid);
  CHECK_EQ(cuMulticastBindMem(object, 0, createMemory(2, kPage), 0, kPage, 0), CUDA_ERROR_INVALID_DEVICE);
  CHECK_EQ(
      cuMulticastBindAddr(object, 0, reinterpret_cast<CUdeviceptr>(DeviceArray<char>(kPage).get()), kPage, 0),
      kInvalid);
  CHECK_OK(cuMulticastBindMem(object, 0, memory, 0, 2 * kPage, 0));
  CHECK_EQ(cuMulticastBindMem(object, kPage, memory, 0, kPage, 0), kInvalid);
  CHECK_EQ(cuMulticastUnbind(object, 0, 0, kPage), kInvalid);
  int value = 0;
  CHECK_EQ(cuMemExportToShareableHandle(&value, object, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
           kInvalid);
  CHECK_EQ(cuMemcpyDtoH(&value, mapFor(object, kPage, 0), sizeof value), kInvalid);
  CHECK_EQ(cuMulticastBindMem(createTeam(2, kPage, 1), 0, memory, 0, kPage, 0), CUDA_ERROR_ILLEGAL_STATE);
}

TEST_CASE(unsupported) {
  const CUmulticastObjectProp properties{2, kPage};
  CUmemGenericAllocationHandle object = 0;
  CHECK_OK(cuInit(0));
  CHECK_EQ(cuMulticastCreate(&object, &properties), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_CASE(ordinaryLoad) {
  checkFault([](auto& team) { copyOne<<<1, 1>>>(team.multicast, team.copies[0]); }, cudaErrorIllegalAddress);
}

TEST_CASE(ordinaryAddress) {
  checkFault([](auto& team) { addU32<<<1, 1>>>(team.copies[0], team.copies[0]); }, cudaErrorIllegalAddress);
}

TEST_CASE(misaligned) {
  const auto launch = [](auto& team) {
    addF32<<<1, 1>>>(reinterpret_cast<uint4*>(&team.multicast->z), team.copies[0]);
  };
  checkFault(launch, cudaErrorMisalignedAddress);
}

TEST_CASE(unbound) {
  const auto launch = [](auto& team) {
    CHECK_OK(cuMulticastUnbind(team.object, 1, 0, kPage));
    store<<<1, 1>>>(team.multicast, team.copies[0]);
  };
  checkFault(launch, cudaErrorIllegalAddress);
}

TEST_CASE(noAccess) {
  const auto launch = [](auto& team) {
    store<<<1, 1>>>(reinterpret_cast<uint4*>(mapFor(team.object, kPage, 1)), team.copies[0]);
  };
  checkFault(launch, cudaErrorIllegalAddress);
}

TEST_CASE(unmapped) {
  const auto launch = [](auto& team) {
    CHECK_OK(cuMemUnmap(reinterpret_cast<CUdeviceptr>(team.multicast), kPage));
    store<<<1, 1>>>(team.multicast, team.copies[0]);
  };
  checkFault(launch, cudaErrorIllegalAddress);
}
