// mbarrier, cp.async and bulk copies within one block.

#include <numeric>

#include "async_support.cuh"
#include "harness.cuh"

namespace {

using Words = std::vector<unsigned>;

Words counting(std::size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 1);
  return words;
}

__device__ unsigned isComplete(const Barrier& barrier, std::uint64_t state) {
  unsigned done = 0;
  PTX("{ .reg .pred p; mbarrier.test_wait.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" : "=r"(done) : "l"(
          &barrier),
      "l"(state));
  return done;
}

__global__ void countArrivals(unsigned* out) {
  __shared__ Barrier barrier;
  barrier.init(5);
  std::uint64_t state = 0;
  PTX("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 2;" : "=l"(state) : "r"(barrier.address()));
  PTX("mbarrier.pending_count.b64 %0, %1;" : "=r"(out[0]) : "l"(state));
  PTX("mbarrier.arrive_drop.noComplete.b64 %0, [%1], 2;" : "=l"(state) : "l"(&barrier));
  PTX("mbarrier.pending_count.b64 %0, %1;" : "=r"(out[1]) : "l"(state));
  out[2] = isComplete(barrier, state);
  barrier.arrive();
  out[3] = isComplete(barrier, state);
  // Two have dropped out, so this phase expects three.
  PTX("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 2;" : "=l"(state) : "r"(barrier.address()));
  PTX("mbarrier.pending_count.b64 %0, %1;" : "=r"(out[4]) : "l"(state));
  barrier.arriveExpecting(100);
  out[5] = isComplete(barrier, state);
  PTX("mbarrier.complete_tx.shared.b64 [%0], 99;" : : "r"(barrier.address()));
  out[6] = isComplete(barrier, state);
  PTX("mbarrier.complete_tx.shared.b64 [%0], 1;" : : "r"(barrier.address()));
  out[7] = isComplete(barrier, state);
  // Bytes may complete before they are expected.
  PTX("mbarrier.complete_tx.shared.b64 [%0], 1048575;" : : "r"(barrier.address()));
  PTX("mbarrier.expect_tx.shared.b64 [%0], 1048575;" : : "r"(barrier.address()));
  PTX("mbarrier.arrive.shared.b64 %0, [%1], 3;" : "=l"(state) : "r"(barrier.address()));
  out[8] = isComplete(barrier, state);
  PTX("mbarrier.inval.shared.b64 [%0];" : : "r"(barrier.address()));
  barrier.init(1048575);
  // A new barrier counts the phase before its first as complete.
  out[9] = barrier.hasCompleted(1) ? 1 : 0;
  PTX("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 1;" : "=l"(state) : "r"(barrier.address()));
  PTX("mbarrier.pending_count.b64 %0, %1;" : "=r"(out[10]) : "l"(state));
}

// Each round, every thread that is left takes its neighbour's value, and the last 8 then drop out.
__global__ void rotate(unsigned* out) {
  __shared__ Barrier barrier;
  __shared__ unsigned values[2][96];
  barrier.init(blockDim.x);
  unsigned value = threadIdx.x;
  for (unsigned round = 0, left = blockDim.x; round < 5; ++round, left -= 8) {
    values[round % 2][threadIdx.x] = value;
    if (threadIdx.x >= left - 8) {
      PTX("mbarrier.arrive_drop.shared.b64 _, [%0];" : : "r"(barrier.address()));
      break;
    }
    barrier.arrive();
    barrier.wait(round % 2);
    value = values[round % 2][threadIdx.x + 8];
  }
  out[(blockIdx.x * blockDim.x) + threadIdx.x] = value;
}

__global__ void copyParts(const std::uint8_t* in, std::uint8_t* out) {
  __shared__ alignas(16) std::uint8_t tile[40][48];
  const unsigned t = threadIdx.x;
  for (std::uint8_t& byte : tile[t]) byte = 0xFF;
  const unsigned to = sharedAddress(tile[t]);
  const std::uint8_t* from = in + (t * 48);
  PTX("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" : : "r"(to), "l"(from), "r"(t % 17));
  PTX("cp.async.ca.shared.global [%0+16], [%1+16], 8, 3;" : : "r"(to), "l"(from));
  PTX("cp.async.ca.shared.global [%0+24], [%1+24], 4;" : : "r"(to), "l"(from));
  // A source that is ignored need not exist.
  PTX("{ .reg .pred p; setp.eq.u64 p, %1, 0; cp.async.ca.shared.global [%0+32], [%1], 16, p; }" : : "r"(to),
      "l"(t % 3 == 0 ? nullptr : from + 32));
  PTX("cp.async.wait_all;" : :);
  for (unsigned index = 0; index < 48; ++index) out[(t * 48) + index] = tile[t][index];
}

constexpr unsigned kThreads = 64;
constexpr unsigned kTiles = 10;
constexpr unsigned kStages = 3;

__device__ void loadWord(unsigned* to, const unsigned* from) {
  PTX("cp.async.ca.shared.global [%0], [%1], 4;" : : "r"(sharedAddress(to)), "l"(from));
}

// These three reverse each tile.
__global__ void reverseByGroups(const unsigned* in, unsigned* out) {
  __shared__ unsigned stages[kStages][kThreads];
  const unsigned t = threadIdx.x;
  for (unsigned step = 0; step < kTiles + kStages - 1; ++step) {
    if (step < kTiles) loadWord(&stages[step % kStages][t], &in[(step * kThreads) + t]);
    PTX("cp.async.commit_group; cp.async.wait_group %0;" : : "n"(kStages - 1));
    __syncthreads();
    if (const unsigned tile = step - (kStages - 1); tile < kTiles)
      out[(tile * kThreads) + t] = stages[tile % kStages][kThreads - 1 - t];
    __syncthreads();
  }
}

__global__ void reverseByBarrier(const unsigned* in, unsigned* out) {
  __shared__ unsigned stage[kThreads];
  __shared__ Barrier barrier;
  const unsigned t = threadIdx.x;
  barrier.init(kThreads);
  for (unsigned tile = 0; tile < kTiles; ++tile) {
    loadWord(&stage[t], &in[(tile * kThreads) + t]);
    if (tile % 3 == 0) {
      PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" : : "r"(barrier.address()));
    } else {
      PTX("cp.async.mbarrier.arrive.b64 [%0];" : : "l"(&barrier));
      barrier.arrive();
    }
    barrier.wait(tile % 2);
    out[(tile * kThreads) + t] = stage[kThreads - 1 - t];
    __syncthreads();
  }
}

// One thread of an extra warp loads, while the others work and store.
__global__ void reverseInBulk(const unsigned* in, unsigned* out) {
  __shared__ alignas(16) unsigned stages[kStages][kThreads];
  __shared__ alignas(16) unsigned reversed[kThreads];
  __shared__ Barrier full[kStages];
  __shared__ Barrier empty[kStages];
  const unsigned t = threadIdx.x;
  for (unsigned stage = 0; stage < kStages; ++stage) {
    full[stage].init(1);
    empty[stage].init(kThreads);
  }
  for (unsigned tile = 0; tile < kTiles && t <= kThreads; ++tile) {
    const unsigned stage = tile % kStages;
    const unsigned parity = tile / kStages % 2;
    if (t == kThreads) {
      empty[stage].wait(parity ^ 1);
      full[stage].arriveExpecting(sizeof reversed);
      loadBulk(stages[stage], &in[tile * kThreads], 16, full[stage]);
      loadBulk(&stages[stage][4], &in[(tile * kThreads) + 4], sizeof reversed - 16, full[stage]);
      continue;
    }
    full[stage].wait(parity);
    reversed[t] = stages[stage][kThreads - 1 - t];
    empty[stage].arrive();
    PTX("fence.proxy.async; bar.sync 1, %0;" : : "n"(kThreads));
    if (t == 0) {
      storeBulk(&out[tile * kThreads], reversed, sizeof reversed);
      PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" : :);
    }
    PTX("bar.sync 1, %0;" : : "n"(kThreads));
  }
}

void checkReverses(void (*kernel)(const unsigned*, unsigned*), unsigned threads) {
  const DeviceArray<unsigned> in(counting(kTiles * kThreads));
  const DeviceArray<unsigned> out(in.size());
  kernel<<<1, threads>>>(in.get(), out.get());
  Words expected(in.size());
  for (unsigned index = 0; index < in.size(); ++index) expected[index] = (index ^ (kThreads - 1)) + 1;
  CHECK_EQ(out.toHost(), expected);
}

#define REDUCTION(name, suffix)                                                                          \
  __global__ void name(void* target, const std::uint8_t* values) {                                       \
    __shared__ alignas(16) std::uint8_t tile[16];                                                        \
    copyByThreads(tile, values, 16);                                                                     \
    syncWithCopies();                                                                                    \
    PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group." suffix " [%0], [%1], 16;" : : "l"(target), \
        "r"(sharedAddress(tile)));                                                                       \
    finishStores();                                                                                      \
  }

REDUCTION(addU32, "add.u32")
REDUCTION(addU64, "add.u64")
REDUCTION(minS32, "min.s32")
REDUCTION(maxU32, "max.u32")
REDUCTION(maxS64, "max.s64")
REDUCTION(increment, "inc.u32")
REDUCTION(decrement, "dec.u32")
REDUCTION(andB32, "and.b32")
REDUCTION(orB64, "or.b64")
REDUCTION(xorB32, "xor.b32")
REDUCTION(addF32, "add.f32")
REDUCTION(addF64, "add.f64")
REDUCTION(addF16, "add.noftz.f16")
REDUCTION(addBf16, "add.noftz.bf16")
REDUCTION(minF16, "min.f16")
REDUCTION(maxBf16, "max.bf16")

template <typename T>
void checkReduction(void (*kernel)(void*, const std::uint8_t*), const std::vector<T>& before,
                    const std::vector<T>& values, const std::vector<T>& after, unsigned blocks = 1) {
  const DeviceArray<T> target(before);
  const DeviceArray<T> source(values);
  kernel<<<blocks, 1>>>(target.get(), reinterpret_cast<const std::uint8_t*>(source.get()));
  CHECK_EQ(target.toHost(), after);
}

}  // namespace

TEST_CASE(barrierCounts) {
  const DeviceArray<unsigned> out(11);
  countArrivals<<<1, 1>>>(out.get());
  CHECK_EQ(out.toHost(), (Words{5, 3, 0, 1, 3, 0, 0, 1, 1, 1, 1048575}));
}

TEST_CASE(barrierPhasesWithDropouts) {
  const DeviceArray<unsigned> out(3 * 96);
  rotate<<<3, 96>>>(out.get());
  Words expected(out.size());
  for (unsigned index = 0; index < out.size(); ++index) {
    const unsigned thread = index % 96;
    expected[index] = thread + (8 * std::min(5U, 11 - (thread / 8)));
  }
  CHECK_EQ(out.toHost(), expected);
}

TEST_CASE(smallCopiesFillWithZeros) {
  std::vector<std::uint8_t> source(40 * 48);
  std::vector<std::uint8_t> expected(source.size());
  for (unsigned index = 0; index < source.size(); ++index) {
    const unsigned t = index / 48;
    const unsigned byte = index % 48;
    source[index] = 1 + (index % 251);
    const bool isRead =
        byte < t % 17 || (byte >= 16 && byte < 19) || (byte >= 24 && byte < 28) || (byte >= 32 && t % 3 != 0);
    expected[index] = isRead ? source[index] : 0;
    if (byte >= 28 && byte < 32) expected[index] = 0xFF;
  }
  const DeviceArray<std::uint8_t> in(source);
  const DeviceArray<std::uint8_t> out(source.size());
  copyParts<<<1, 40>>>(in.get(), out.get());
  CHECK_EQ(out.toHost(), expected);
}

TEST_CASE(pipelineOfGroups) { checkReverses(reverseByGroups, kThreads); }
TEST_CASE(smallCopiesArrive) { checkReverses(reverseByBarrier, kThreads); }
TEST_CASE(pipelineOfBulkCopies) { checkReverses(reverseInBulk, kThreads + 32); }

TEST_CASE(integerReductions) {
  checkReduction<unsigned>(addU32, {1, 2, ~0U, 0}, {1, 0, 1, 7}, {501, 2, 499, 3500}, 500);
  checkReduction<std::uint64_t>(addU64, {0xFFFFFFFF, 5}, {1, ~0ULL}, {0x100000000, 4});
  checkReduction<int>(minS32, {1, -2, 3, 0}, {-1, 2, 4, 0}, {-1, -2, 3, 0});
  checkReduction<unsigned>(maxU32, {1, ~0U, 3, 0}, {~1U, 2, 4, 0}, {~1U, ~0U, 4, 0});
  checkReduction<std::int64_t>(maxS64, {-5, 1}, {2, -9}, {2, 1});
  checkReduction<unsigned>(increment, {0, 4, 5, 9}, {5, 5, 5, 5}, {1, 5, 0, 0});
  checkReduction<unsigned>(decrement, {0, 4, 5, 9}, {5, 5, 5, 5}, {5, 3, 4, 5});
  checkReduction<unsigned>(andB32, {12, 1, 0, 7}, {10, 1, 1, 8}, {8, 1, 0, 0});
  checkReduction<std::uint64_t>(orB64, {12, 1ULL << 40}, {10, 1}, {14, (1ULL << 40) + 1});
  checkReduction<unsigned>(xorB32, {12, 1, 0, 7}, {10, 1, 1, 8}, {6, 0, 1, 15});
}

TEST_CASE(floatingReductions) {
  using Halves = std::vector<std::uint16_t>;
  checkReduction<float>(addF32, {1, 0x1p-140F, 0x1p24F, -3}, {0.5, 0x1p-140F, 1, 1}, {1.5, 0, 0x1p24F, -2});
  checkReduction<double>(addF64, {1, 0x1p-1060}, {0.25, 0x1p-1060}, {1.25, 0x1p-1059});
  // 1 + 1, subnormals, a tie down and a tie up to even, an overflow, and 1 - 1.
  checkReduction(addF16, Halves{0x3C00, 1, 0x6800, 0x6801, 0x7BFF, 0x3C00, 0, 0},
                 Halves{0x3C00, 2, 0x3C00, 0x3C00, 0x7BFF, 0xBC00, 0, 0},
                 Halves{0x4000, 3, 0x6800, 0x6802, 0x7C00, 0, 0, 0});
  checkReduction(addBf16, Halves{0x3F80, 1, 0x4380, 0x4381, 0x7F7F, 0x3F80, 0, 0},
                 Halves{0x3F80, 2, 0x3F80, 0x3F80, 0x7F7F, 0xBF80, 0, 0},
                 Halves{0x4000, 3, 0x4380, 0x4382, 0x7F80, 0, 0, 0});
  checkReduction(minF16, Halves{0x3C00, 0xBC00, 0x7FFF, 0x3C00, 0, 0, 0, 0},
                 Halves{0x4000, 0xC000, 0x4000, 0x7FFF, 0x8000, 0, 0, 0},
                 Halves{0x3C00, 0xC000, 0x4000, 0x3C00, 0x8000, 0, 0, 0});
  checkReduction(maxBf16, Halves{0x3F80, 0xBF80, 0x7FFF, 0x8000, 0, 0, 0, 0},
                 Halves{0x4000, 0xC000, 0x4000, 0, 0, 0, 0, 0},
                 Halves{0x4000, 0xBF80, 0x4000, 0, 0, 0, 0, 0});
}
