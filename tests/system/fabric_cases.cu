// Logical endpoints and fabric.*, on three GPUs. test_fabric.py runs the cases.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <array>
#include <cuda/ptx>
#include <functional>
#include <random>

#include "../../examples/gemm_all_reduce/team_buffer.cuh"
#include "../conformance/async_support.cuh"
#include "../conformance/harness.cuh"

namespace {

namespace ptx = cuda::ptx;
using Bytes = std::vector<std::uint8_t>;
using std::uint64_t;

constexpr int kGpus = 3;
constexpr int kLanes = 32;
constexpr unsigned kBytes = kLanes * sizeof(uint4);
constexpr uint64_t kPage = 2 << 20;
constexpr uint64_t kCounter = 4096;
constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;

CUlogicalEndpointProp unicastOn(int device, unsigned flags = CU_LOGICAL_ENDPOINT_FLAG_COUNTED_OPS) {
  CUlogicalEndpointProp properties{
      .type = CU_LOGICAL_ENDPOINT_TYPE_UNICAST, .size = 2 * kPage, .flags = flags};
  properties.unicast.device = device;
  return properties;
}

CUlogicalEndpointProp multicastOf(unsigned members) {
  CUlogicalEndpointProp properties = unicastOn(0);
  properties.type = CU_LOGICAL_ENDPOINT_TYPE_MULTICAST;
  properties.multicast.numDevices = members;
  return properties;
}

bool isReady(CUlogicalEndpointId first, unsigned count = 1) {
  int ready = 0;
  CHECK_OK(cuLogicalEndpointQuery(first, count, &ready));
  return ready != 0;
}

// Each GPU has two pages. Endpoint `first + gpu` names them, and `team` names every GPU's.
struct Fabric {
  Fabric() {
    CHECK_OK(cuInit(0));
    CHECK_OK(cuLogicalEndpointIdReserve(&first, kGpus + 2));
    team = first + kGpus;
    spare = team + 1;
    const CUlogicalEndpointProp all = multicastOf(kGpus);
    CHECK_OK(cuLogicalEndpointCreate(team, &all));
    for (int gpu = 0; gpu < kGpus; ++gpu) {
      const CUlogicalEndpointProp own = unicastOn(gpu);
      CHECK_OK(cuLogicalEndpointCreate(first + gpu, &own));
      CHECK(!isReady(team));
      CHECK_OK(cuLogicalEndpointAddDevice(team, gpu));
    }
    while (!isReady(first, kGpus + 1)) {
    }
    for (int gpu = kGpus - 1; gpu >= 0; --gpu) {
      const CUmemAllocationProp properties = memoryOn(gpu);
      CHECK_OK(cudaSetDevice(gpu));
      CHECK_OK(cuMemCreate(&handles[gpu], 2 * kPage, &properties, 0));
      memory[gpu] = reinterpret_cast<std::uint8_t*>(mapFor(handles[gpu], 2 * kPage, gpu));
      CHECK_OK(cudaMemset(memory[gpu], 0, 2 * kCounter));
      CHECK_OK(cudaDeviceSynchronize());
      CHECK_OK(cuLogicalEndpointBindAddr(team, gpu, 0, memory[gpu], 2 * kPage, 0));
      for (const uint64_t at : {uint64_t{0}, kPage})
        CHECK_OK(cuLogicalEndpointBindMem(first + gpu, gpu, at, handles[gpu], at, kPage, 0));
    }
  }

  ~Fabric() {
    for (CUlogicalEndpointId id = first; id <= team; ++id) cuLogicalEndpointDestroy(id);
    for (int gpu = 0; gpu < kGpus; ++gpu) {
      cuMemUnmap(reinterpret_cast<CUdeviceptr>(memory[gpu]), 2 * kPage);
      cuMemRelease(handles[gpu]);
    }
  }
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  template <typename T>
  void fill(int gpu, uint64_t offset, const std::vector<T>& values) const {
    CHECK_OK(cudaSetDevice(gpu));
    CHECK_OK(cudaMemcpy(memory[gpu] + offset, values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
    CHECK_OK(cudaDeviceSynchronize());
    CHECK_OK(cudaSetDevice(0));
  }

  template <typename T>
  std::vector<T> read(int gpu, uint64_t offset, std::size_t count = kBytes / sizeof(T)) const {
    std::vector<T> values(count);
    CHECK_OK(cudaMemcpy(values.data(), memory[gpu] + offset, count * sizeof(T), cudaMemcpyDefault));
    return values;
  }

  CUlogicalEndpointId first = 0;
  CUlogicalEndpointId team = 0;
  CUlogicalEndpointId spare = 0;
  CUmemGenericAllocationHandle handles[kGpus]{};
  std::uint8_t* memory[kGpus]{};
};

enum class Twist { None, OldLayout, NoSubmit, FetchesSubmitted, NoWait, LanesDiffer };

struct Request {
  CUlogicalEndpointId id;
  uint64_t offset = 0;
  unsigned size = kBytes;
  uint64_t counter = kCounter;
  Twist twist = Twist::None;
};

__device__ void initBarrier(uint64_t* barrier, bool isOld = false) {
  if (threadIdx.x == 0)
    isOld ? ptx::mbarrier_init(barrier, 1) : ptx::mbarrier_init(ptx::layout_v1, barrier, 1);
  syncWithCopies();
}

__device__ void expect(uint64_t* barrier, unsigned transactions) {
  static_cast<void>(ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                                   barrier, transactions));
}

__device__ void awaitSuccess(uint64_t* barrier, unsigned parity) {
  bool failed = true;
  std::uint8_t status = 1;
  while (!ptx::mbarrier_try_wait_parity(ptx::mbarrier_phase_primary, ptx::sem_acquire, ptx::scope_cta, failed,
                                        status, barrier, parity)) {
  }
  unsigned errors = 1;
  const cudaError_t decoded =
      cudaFabricOpErrorStatusCount(&status, cudaFabricOpStatusSourceMbarrierV1, &errors);
  if (failed || decoded != cudaSuccess || errors != 0) __trap();
}

// One warp runs one operation. `data` holds its source, and takes what it fetches.
template <typename Operation>
__global__ void runOne(Request request, uint4* data) {
  __shared__ alignas(32) uint4 source[kLanes];
  __shared__ uint4 destination[kLanes];
  __shared__ uint64_t barrier;
  const Twist twist = request.twist;
  source[threadIdx.x] = destination[threadIdx.x] = data[threadIdx.x];
  initBarrier(&barrier, twist == Twist::OldLayout);
  if (twist == Twist::LanesDiffer && threadIdx.x == 7) request.offset += 16;
  if (Operation::kLanes == kLanes || threadIdx.x == 0)
    Operation::issue(request, source, destination, &barrier);
  if (threadIdx.x == 0) {
    if (twist == Twist::FetchesSubmitted) {
      ptx::fabric_submit_op_restrict_fetching();
    } else if (twist != Twist::NoSubmit) {
      ptx::fabric_submit();
    }
    expect(&barrier, request.size / Operation::kUnit);
  }
  if (twist == Twist::NoWait) return;
  awaitSuccess(&barrier, 0);
  data[threadIdx.x] = destination[threadIdx.x];
}

#define OPERATION(name, lanes, unit, text)                                                             \
  struct name {                                                                                        \
    static constexpr int kLanes = lanes;                                                               \
    static constexpr unsigned kUnit = unit;                                                            \
    __device__ static void issue(Request r, uint4* source, uint4* destination, uint64_t* barrier) {    \
      PTX("fabric." text ";" : : "r"(r.id), "l"(r.offset), "l"(r.counter), "r"(sharedAddress(source)), \
          "r"(sharedAddress(destination)), "r"(r.size), "r"(sharedAddress(barrier)));                  \
    }                                                                                                  \
  }
#define REPORTS ".shared::cta.mbarrier::report::fabric.relaxed.sys"
#define IN_UNITS ".mbarrier::complete_tx::16B" REPORTS
#define SEND(name, form, type, extra) \
  OPERATION(name, 1, 16, form IN_UNITS type " [%0, %1], [%3], %5, [%6]" extra)
#define COUNTED(name, form, type) \
  OPERATION(name, 1, 16, form IN_UNITS ".counted::bytes" type " [%0, %1, %2], [%3], %5, [%6]")
#define PULL(name, type) \
  OPERATION(name, 32, 1, \
            "try_pullred.async.multimem" SIGNAL REPORTS type ".sync [%4], [%0, %1], %5, [%6], -1")
#define ATOM(name, type) OPERATION(name, 1, 16, "try_atom.async" IN_UNITS type " [%0, %1], [%4], [%3], [%6]")

OPERATION(Get, 1, 1, "try_get.async" SIGNAL REPORTS ".b128 [%4], [%0, %1], %5, [%6]");
OPERATION(
    HintedGet, 1, 1,
    "submit; { .reg .b64 policy; createpolicy.range.fabric.L2::evict_last.b64 policy, [%0, %1], %5, %5; "
    "fabric.try_get.async" SIGNAL REPORTS
    ".L2::cache_hint.b128 [%4], [%0, %1], %5, [%6], policy; } "
    "fence.proxy.fabric::fabric.alias.acquire.sys");
SEND(Put, "try_put.async", ".b128", "");
SEND(PutToAll, "try_put.async.multimem", ".b128", "");
SEND(PutLowHalves, "try_put.async", ".cp_mask.b128", ", 0x3333");
SEND(AddF32, "try_red.async", ".add.f32", "");
SEND(AddF64ToAll, "try_red.async.multimem", ".add.f64", "");
SEND(MinS32, "try_red.async", ".min.s32", "");
SEND(MaxF16, "try_red.async", ".max.f16", "");
SEND(XorB64, "try_red.async", ".xor.b64", "");
COUNTED(CountedPut, "try_put.async", ".b128");
COUNTED(CountedAddToAll, "try_red.async.multimem", ".add.u32");
PULL(PullAddU32, ".add.u32");
PULL(PullMinS64, ".min.s64");
PULL(PullAddF32, ".add.f32");
PULL(PullAddBf16Wide, ".add.acc::f32.bf16");
PULL(PullMaxE4m3, ".max.e4m3");
ATOM(AtomAddU32, ".add.u32");
ATOM(AtomMaxU64, ".max.u64");
ATOM(AtomAddF16x2, ".add.f16x2");
ATOM(AtomOrB32, ".or.b32");
ATOM(AtomExchangeB64, ".exch.b64");
ATOM(AtomSwapB32, ".cas.b32");
ATOM(AtomSwapB128, ".cas.b128");

template <typename Operation, typename T>
std::vector<T> run(Request request, const std::vector<T>& source) {
  const DeviceArray<T> data(source);
  runOne<Operation><<<1, kLanes>>>(request, reinterpret_cast<uint4*>(data.get()));
  return data.toHost();
}

template <typename T>
std::vector<T> randomValues() {
  static std::mt19937_64 random;
  std::vector<T> values(kBytes / sizeof(T));
  for (T& value : values) {
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(random());
    } else {
      value = T(std::uniform_real_distribution<float>(-100, 100)(random));
    }
  }
  return values;
}

template <typename T>
Bytes bytesOf(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(values.data());
  return {first, first + (values.size() * sizeof(T))};
}

// It spans two bindings.
constexpr uint64_t kAcross = kPage - 48;

template <typename Operation, typename T, typename Model>
void checkSend(const Fabric& fabric, CUlogicalEndpointId id, const Model& model) {
  const auto source = randomValues<T>();
  std::vector<std::vector<T>> expected;
  for (int gpu = 0; gpu < kGpus; ++gpu) {
    auto& values = expected.emplace_back(randomValues<T>());
    fabric.fill(gpu, kAcross, values);
    if (id == fabric.team || id == fabric.first + gpu)
      std::ranges::transform(values, source, values.begin(), model);
  }
  run<Operation>({id, kAcross}, source);
  for (int gpu = 0; gpu < kGpus; ++gpu)
    CHECK_EQ(fabric.read<std::uint8_t>(gpu, kAcross), bytesOf(expected[gpu]));
}

template <typename Operation, typename T, typename Model>
void checkPull(const Fabric& fabric, const Model& model) {
  const std::array values{randomValues<T>(), randomValues<T>(), randomValues<T>()};
  std::vector<T> expected;
  for (int gpu = 0; gpu < kGpus; ++gpu) fabric.fill(gpu, kAcross, values[gpu]);
  expected.reserve(values[0].size());
  for (std::size_t index = 0; index < values[0].size(); ++index)
    expected.push_back(T(model(values[0][index], values[1][index], values[2][index])));
  CHECK_EQ(run<Operation>({fabric.team, kAcross}, Bytes(kBytes)), bytesOf(expected));
}

// The value has `width` elements. The model takes an old one, the operand, and the one 16 bytes on.
template <typename Operation, typename T, typename Model>
void checkAtomic(const Fabric& fabric, unsigned width, const Model& model, bool operandMatches = false) {
  constexpr unsigned kInLine = 16 / sizeof(T);
  for (unsigned slot = 0; slot < kInLine; slot += width) {
    const auto before = randomValues<T>();
    const auto source = operandMatches ? before : randomValues<T>();
    fabric.fill(1, 0, before);
    const auto result = run<Operation>({fabric.first + 1, slot * sizeof(T), 16}, source);
    auto expected = before;
    for (unsigned index = slot; index < slot + width; ++index) {
      CHECK(result[index] == before[index]);
      expected[index] = model(before[index], source[index], source[kInLine + index]);
    }
    CHECK_EQ(fabric.read<std::uint8_t>(1, 0), bytesOf(expected));
  }
}

const auto kReplace = [](auto /*old*/, auto value, auto... /*more*/) { return value; };

TEST_CASE(copies) {
  const Fabric fabric;
  const Bytes remote = randomValues<std::uint8_t>();
  fabric.fill(2, kAcross, remote);
  CHECK_EQ(run<Get>({fabric.first + 2, kAcross}, Bytes(kBytes)), remote);
  CHECK_EQ(run<HintedGet>({.id = fabric.first + 2, .offset = kAcross, .twist = Twist::FetchesSubmitted},
                          Bytes(kBytes)),
           remote);
  CHECK_EQ(run<Get>({fabric.first + 2, kAcross, 0}, Bytes(kBytes)), Bytes(kBytes));
  for (int gpu = 0; gpu < kGpus; ++gpu) checkSend<Put, unsigned>(fabric, fabric.first + gpu, kReplace);
  checkSend<PutToAll, unsigned>(fabric, fabric.team, kReplace);
  checkSend<PutLowHalves, unsigned>(fabric, fabric.first + 1, [](unsigned old, unsigned value) {
    return (old & ~0xFFFFU) | (value & 0xFFFF);
  });
}

TEST_CASE(reductions) {
  const Fabric fabric;
  const CUlogicalEndpointId peer = fabric.first + 1;
  checkSend<AddF32, float>(fabric, peer, std::plus());
  checkSend<AddF64ToAll, double>(fabric, fabric.team, std::plus());
  checkSend<MinS32, int>(fabric, peer, std::ranges::min);
  checkSend<MaxF16, __half>(fabric, peer, [](__half a, __half b) { return __hmax(a, b); });
  checkSend<XorB64, uint64_t>(fabric, peer, std::bit_xor());
  checkSend<CountedPut, unsigned>(fabric, peer, kReplace);
  checkSend<CountedAddToAll, unsigned>(fabric, fabric.team, std::plus());
  for (int gpu = 0; gpu < kGpus; ++gpu)
    CHECK_EQ(fabric.read<uint64_t>(gpu, kCounter)[0], (gpu == 1 ? 2 : 1) * kBytes);

  const auto sum = [](auto a, auto b, auto c) { return a + b + c; };
  checkPull<PullAddU32, unsigned>(fabric, sum);
  checkPull<PullAddF32, float>(fabric, sum);
  checkPull<PullMinS64, std::int64_t>(fabric, [](auto... all) { return std::min({all...}); });
  checkPull<PullAddBf16Wide, __nv_bfloat16>(fabric, [&](auto... all) { return sum(float(all)...); });
  checkPull<PullMaxE4m3, __nv_fp8_e4m3>(fabric, [](auto... all) { return std::max({float(all)...}); });
}

TEST_CASE(atomics) {
  const Fabric fabric;
  const auto binary = [](auto model) {
    return [=](auto old, auto value, auto) { return model(old, value); };
  };
  checkAtomic<AtomAddU32, unsigned>(fabric, 1, binary(std::plus()));
  checkAtomic<AtomMaxU64, uint64_t>(fabric, 1, binary(std::ranges::max));
  checkAtomic<AtomAddF16x2, __half>(fabric, 2, binary(std::plus()));
  checkAtomic<AtomOrB32, unsigned>(fabric, 1, binary(std::bit_or()));
  checkAtomic<AtomExchangeB64, uint64_t>(fabric, 1, kReplace);
  const auto swap = [](auto old, auto expected, auto wanted) { return old == expected ? wanted : old; };
  for (const bool matches : {false, true}) {
    checkAtomic<AtomSwapB32, unsigned>(fabric, 1, swap, matches);
    checkAtomic<AtomSwapB128, uint64_t>(fabric, 2, swap, matches);
  }
}

__global__ void takeTicket(CUlogicalEndpointId id, unsigned* tickets) {
  __shared__ uint4 lines[kLanes];
  __shared__ uint64_t barrier;
  lines[threadIdx.x] = {0, 1, 0, 0};
  if (threadIdx.x == 0) ptx::mbarrier_init(ptx::layout_v1, &barrier, kLanes);
  syncWithCopies();
  AtomAddU32::issue({id, 4}, &lines[threadIdx.x], &lines[threadIdx.x], &barrier);
  ptx::fabric_submit();
  expect(&barrier, 1);
  awaitSuccess(&barrier, 0);
  tickets[(blockIdx.x * kLanes) + threadIdx.x] = lines[threadIdx.x].y;
}

TEST_CASE(tickets) {
  constexpr unsigned kBlocks = 64;
  const Fabric fabric;
  const DeviceArray<unsigned> tickets(kBlocks * kLanes);
  takeTicket<<<kBlocks, kLanes>>>(fabric.first + 2, tickets.get());
  auto sorted = tickets.toHost();
  std::ranges::sort(sorted);
  for (unsigned index = 0; index < sorted.size(); ++index) CHECK_EQ(sorted[index], index);
}

// Each GPU sends a value to the next, and looks for the one before's while its own is still under way.
__global__ void passOn(CUlogicalEndpointId next, unsigned value, std::uint8_t* own, bool byCounter,
                       bool waits) {
  __shared__ uint4 data[kLanes];
  __shared__ uint4 flag;
  __shared__ uint64_t barrier;
  data[threadIdx.x] = {value, threadIdx.x, 0, 0};
  if (threadIdx.x == 0) flag = {0, 0, kBytes, 0};
  initBarrier(&barrier);
  if (threadIdx.x == 0) {
    if (byCounter) {
      ptx::fabric_try_put_counted(ptx::space_shared, ptx::sem_relaxed, ptx::scope_sys, next, 0, kCounter,
                                  data, kBytes, &barrier);
    } else {
      ptx::fabric_try_put(ptx::space_shared, ptx::sem_relaxed, ptx::scope_sys, next, 0, data, kBytes,
                          &barrier);
      ptx::fabric_submit();
      expect(&barrier, kBytes / 16);
      awaitSuccess(&barrier, 0);
      ptx::fence_proxy_generic_fabric_alias(ptx::sem_release);
      ptx::fabric_try_put(ptx::space_shared, ptx::sem_relaxed, ptx::scope_sys, next, kCounter, &flag, 16,
                          &barrier);
    }
    ptx::fabric_submit();
    expect(&barrier, byCounter ? kBytes / 16 : 1);
    for (uint64_t seen = 0; waits && seen != kBytes;)
      PTX("ld.relaxed.sys.u64 %0, [%1];" : "=l"(seen) : "l"(own + kCounter + (byCounter ? 0 : 8)));
    ptx::fence_proxy_generic_fabric_alias(ptx::sem_acquire);
  }
  __syncthreads();
  reinterpret_cast<uint4*>(own + kBytes)[threadIdx.x] = reinterpret_cast<uint4*>(own)[threadIdx.x];
  if (threadIdx.x == 0) awaitSuccess(&barrier, byCounter ? 0 : 1);
}

void runRing(const Fabric& fabric, bool byCounter, bool waits) {
  for (int gpu = 0; gpu < kGpus; ++gpu) {
    CHECK_OK(cudaSetDevice(gpu));
    passOn<<<1, kLanes>>>(fabric.first + ((gpu + 1) % kGpus), 100 + gpu, fabric.memory[gpu], byCounter,
                          waits);
  }
  for (int gpu = 0; gpu < kGpus; ++gpu) {
    CHECK_OK(cudaSetDevice(gpu));
    CHECK_OK(cudaDeviceSynchronize());
  }
}

TEST_CASE(ring) {
  for (const bool byCounter : {true, false}) {
    const Fabric fabric;
    runRing(fabric, byCounter, true);
    for (int gpu = 0; gpu < kGpus; ++gpu) {
      std::vector<unsigned> expected;
      for (unsigned lane = 0; lane < kLanes; ++lane)
        expected.insert(expected.end(), {100U + ((gpu + kGpus - 1) % kGpus), lane, 0, 0});
      CHECK_EQ(fabric.read<unsigned>(gpu, kBytes), expected);
    }
  }
}

TEST_CASE(ringWithoutWait) { runRing(Fabric(), true, false); }

// Sends the numbers from 1 on through two buffers. All but the last `Pending` groups must have been read.
template <int Pending>
__global__ void stream(CUlogicalEndpointId id, bool commits) {
  __shared__ uint4 buffers[2];
  __shared__ uint64_t barrier;
  initBarrier(&barrier);
  for (unsigned step = 0; step < kLanes; ++step) {
    ptx::fabric_wait(ptx::n32_t<Pending>());
    buffers[step % 2].x = step + 1;
    ptx::fence_proxy_async(ptx::space_shared);
    Put::issue({id, step * sizeof(uint4), sizeof(uint4)}, &buffers[step % 2], nullptr, &barrier);
    commits ? ptx::fabric_submit_commit_group() : ptx::fabric_submit();
  }
  expect(&barrier, kLanes);
  awaitSuccess(&barrier, 0);
}

TEST_CASE(groups) {
  const Fabric fabric;
  stream<1><<<1, 1>>>(fabric.first + 1, true);
  CHECK_OK(cudaDeviceSynchronize());
  const auto words = fabric.read<unsigned>(1, 0);
  for (unsigned step = 0; step < kLanes; ++step) CHECK_EQ(words[4 * step], step + 1);
}

TEST_CASE(rebinding) {
  const Fabric fabric;
  const CUlogicalEndpointId own = fabric.first;
  std::uint8_t* pooled = nullptr;
  CHECK_OK(cudaMallocAsync(&pooled, kPage, nullptr));
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_OK(cuLogicalEndpointUnbind(own, 0, 0, 2 * kPage));
  CHECK_OK(cuLogicalEndpointBindAddr(own, 0, kPage, pooled, kPage, 0));
  const Bytes sent = randomValues<std::uint8_t>();
  run<Put>({own, kPage}, sent);
  Bytes found(kBytes);
  CHECK_OK(cudaMemcpy(found.data(), pooled, kBytes, cudaMemcpyDefault));
  CHECK_EQ(found, sent);
  CHECK_OK(cuLogicalEndpointUnbind(own, 0, kPage, kPage));
  CHECK_OK(cudaFree(pooled));
}

TEST_CASE(badCalls) {
  const Fabric fabric;
  const auto [first, team, spare] = std::tuple(fabric.first, fabric.team, fabric.spare);
  const auto create = [](CUlogicalEndpointId id, CUlogicalEndpointProp properties) {
    return cuLogicalEndpointCreate(id, &properties);
  };
  CUlogicalEndpointProp odd = unicastOn(0);
  cuuint64_t alignment = 0;
  cuuint64_t largest = 0;
  CHECK_OK(cuLogicalEndpointGetLimits(&alignment, &largest, &odd));
  for (const uint64_t size : {uint64_t{0}, alignment / 2, largest + alignment}) {
    odd.size = size;
    CHECK_EQ(create(spare, odd), kInvalid);
  }
  CHECK_EQ(create(spare + 1, unicastOn(0)), kInvalid);
  CHECK_EQ(create(first, unicastOn(0)), kInvalid);
  CHECK_EQ(create(spare, unicastOn(0, 2)), kInvalid);
  CHECK_EQ(create(spare, multicastOf(kGpus + 1)), kInvalid);
  CHECK_EQ(cuLogicalEndpointAddDevice(first, 1), kInvalid);
  CHECK_EQ(cuLogicalEndpointAddDevice(team, 1), kInvalid);
  CHECK_EQ(cuLogicalEndpointIdRelease(first, 1), kInvalid);
  CHECK_EQ(cuLogicalEndpointDestroy(spare), kInvalid);

  odd = unicastOn(0);
  odd.ipcHandleTypes = CU_LOGICAL_ENDPOINT_IPC_HANDLE_TYPE_FABRIC;
  CUlogicalEndpointFabricHandle shared{};
  CHECK_EQ(create(spare, odd), CUDA_ERROR_NOT_PERMITTED);
  CHECK_EQ(cuLogicalEndpointImport(spare, &shared, CU_LOGICAL_ENDPOINT_IPC_HANDLE_TYPE_FABRIC),
           CUDA_ERROR_NOT_PERMITTED);

  const auto bind = [&](int device, uint64_t offset, int owner, uint64_t size) {
    return cuLogicalEndpointBindMem(fabric.spare, device, offset, fabric.handles[owner], 0, size, 0);
  };
  const DeviceArray<char> plain(kPage);
  CHECK_OK(create(spare, unicastOn(0)));
  CHECK_EQ(bind(0, 0, 0, kPage), kInvalid);
  CHECK(isReady(spare));
  CHECK_EQ(bind(1, 0, 1, kPage), kInvalid);
  CHECK_EQ(bind(0, 0, 1, kPage), kInvalid);
  CHECK_EQ(bind(0, 256, 0, kPage), kInvalid);
  CHECK_EQ(bind(0, kPage, 0, 2 * kPage), kInvalid);
  CHECK_EQ(cuLogicalEndpointBindAddr(spare, 0, 0, plain.get(), kPage, 0), kInvalid);
  CHECK_OK(bind(0, 0, 0, 2 * kPage));
  CHECK_EQ(bind(0, kPage, 0, kPage), kInvalid);
  CHECK_EQ(cuLogicalEndpointUnbind(spare, 0, 0, kPage), kInvalid);
  CHECK_EQ(cuLogicalEndpointUnbind(spare, 0, kPage, kPage), kInvalid);
  CHECK_OK(cuLogicalEndpointDestroy(spare));
  CHECK_OK(cuLogicalEndpointIdRelease(spare, 1));
  CHECK_EQ(cuLogicalEndpointIdRelease(spare, 1), kInvalid);
}

// The attributes, the cliques and the calls agree on what the machine has.
TEST_CASE(support) {
  CHECK_OK(cuInit(0));
  std::size_t count = 0;
  CHECK_OK(cuDeviceGetCliqueCount(&count, 0));
  std::vector<CUcliqueInfo> cliques(count);
  CHECK_OK(cuDeviceGetCliqueInfo(cliques.data(), &count, 0));
  const auto check = [&](CUdevice_attribute attribute, CUcliqueType type, CUlogicalEndpointProp properties) {
    int has = -1;
    cuuint64_t limit = 0;
    CHECK_OK(cuDeviceGetAttribute(&has, attribute, 0));
    CHECK_EQ(std::ranges::count(cliques, type, &CUcliqueInfo::type), has);
    CHECK_EQ(cuLogicalEndpointGetLimits(&limit, &limit, &properties),
             has != 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
  };
  check(CU_DEVICE_ATTRIBUTE_LOGICAL_ENDPOINT_UNICAST_SUPPORTED, CU_CLIQUE_TYPE_UNICAST_LOGICAL_ENDPOINT,
        unicastOn(0));
  check(CU_DEVICE_ATTRIBUTE_LOGICAL_ENDPOINT_MULTICAST_SUPPORTED, CU_CLIQUE_TYPE_MULTICAST_LOGICAL_ENDPOINT,
        multicastOf(2));
}

TEST_CASE(oldDriver) {
  CUlogicalEndpointId id = 0;
  CHECK_OK(cuInit(0));
  CHECK_EQ(cuLogicalEndpointIdReserve(&id, 1), CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER);
}

template <typename Operation>
void launch(Request request) {
  const DeviceArray<uint4> data(kLanes);
  runOne<Operation><<<1, kLanes>>>(request, data.get());
  cudaDeviceSynchronize();
}

// Gives the spare id an endpoint with no memory.
CUlogicalEndpointId bare(const Fabric& fabric, CUlogicalEndpointProp properties, bool asks = true) {
  CHECK_OK(cuLogicalEndpointCreate(fabric.spare, &properties));
  if (properties.type == CU_LOGICAL_ENDPOINT_TYPE_MULTICAST)
    CHECK_OK(cuLogicalEndpointAddDevice(fabric.spare, 1));
  CHECK(!asks || isReady(fabric.spare));
  return fabric.spare;
}

#define FAULT(name, code, ...)               \
  TEST_CASE(name) {                          \
    const Fabric f;                          \
    __VA_ARGS__;                             \
    CHECK_EQ(cudaDeviceSynchronize(), code); \
  }

FAULT(noEndpoint, cudaErrorIllegalAddress, launch<Put>({f.spare}))
FAULT(notQueried, cudaErrorIllegalAddress, launch<Put>({bare(f, unicastOn(1), false)}))
FAULT(unbound, cudaErrorIllegalAddress, launch<Get>({bare(f, unicastOn(1))}))
FAULT(pastTheEnd, cudaErrorIllegalAddress, launch<Put>({f.first, (2 * kPage) - 16}))
FAULT(notUnicast, cudaErrorIllegalAddress, launch<Get>({f.team}))
FAULT(notMulticast, cudaErrorIllegalAddress, launch<PutToAll>({f.first}))
FAULT(notInTeam, cudaErrorIllegalAddress, launch<PutToAll>({bare(f, multicastOf(1))}))
FAULT(notCounted, cudaErrorIllegalAddress, launch<CountedPut>({bare(f, unicastOn(1, 0))}))
FAULT(misaligned, cudaErrorMisalignedAddress, launch<Put>({f.first, 8}))
FAULT(misalignedCounter, cudaErrorMisalignedAddress, launch<CountedPut>({f.first, 0, kBytes, kCounter + 8}))
FAULT(counterInData, cudaErrorIllegalInstruction, launch<CountedPut>({f.first, 0, kBytes, 256}))
FAULT(oddSize, cudaErrorIllegalInstruction, launch<Put>({f.first, 0, 24}))
FAULT(lanesDiffer, cudaErrorIllegalInstruction,
      launch<PullAddU32>({.id = f.team, .twist = Twist::LanesDiffer}))
FAULT(halfWarp, cudaErrorIllegalInstruction,
      runOne<PullAddU32><<<1, 16>>>({f.team}, reinterpret_cast<uint4*>(f.memory[0])))
FAULT(oldLayout, cudaErrorLaunchFailure, launch<Put>({.id = f.first, .twist = Twist::OldLayout}))
FAULT(noSubmit, cudaErrorLaunchFailure, launch<Get>({.id = f.first, .twist = Twist::NoSubmit}))
FAULT(putNotSubmitted, cudaErrorLaunchFailure, launch<Put>({.id = f.first, .twist = Twist::FetchesSubmitted}))
FAULT(noWait, cudaErrorLaunchFailure, launch<Put>({.id = f.first, .twist = Twist::NoWait}))
FAULT(shortWait, cudaErrorLaunchFailure, stream<2><<<1, 1>>>(f.first, true))
FAULT(noCommit, cudaErrorLaunchFailure, stream<0><<<1, 1>>>(f.first, false))

}  // namespace
