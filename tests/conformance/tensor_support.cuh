// Tensor maps for tests, and a kernel that shows what a tensor load leaves in shared memory.
#pragma once

#include <algorithm>

#include "async_support.cuh"
#include "harness.cuh"

using Bytes = std::vector<std::uint8_t>;

constexpr unsigned kTileBytes = 8192;
constexpr std::uint8_t kUntouched = 0xEE;

struct Tensor {
  CUtensorMapDataType type;
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> strides;
  std::vector<cuuint32_t> box;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
  std::vector<cuuint32_t> steps = {1, 1, 1, 1, 1};
  CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  CUtensorMapInterleave interleave = CU_TENSOR_MAP_INTERLEAVE_NONE;

  CUresult encode(CUtensorMap* map, void* address) const {
    const cuuint64_t unused = 0;
    return cuTensorMapEncodeTiled(map, type, sizes.size(), address, sizes.data(),
                                  strides.empty() ? &unused : strides.data(), box.data(), steps.data(),
                                  interleave, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, fill);
  }

  CUtensorMap at(void* address) const {
    CUtensorMap map;
    CHECK_OK(encode(&map, address));
    return map;
  }
};

// No two runs of 8 bytes are alike, and no byte is zero.
inline Bytes distinctBytes(std::size_t count) {
  Bytes bytes(count);
  for (std::size_t index = 0; index < count; ++index) bytes[index] = 1 + ((index * 2654435761U >> 11) % 199);
  return bytes;
}

struct Start {
  int c[5];
  std::uint16_t offsets[3];
};

// Issue::run(shared address, map, start, barrier address) issues the copy.
template <typename Issue>
__global__ void showLoad(const __grid_constant__ CUtensorMap map, Start start, unsigned bytes,
                         unsigned offset, std::uint8_t* out) {
  __shared__ alignas(1024) std::uint8_t tile[kTileBytes];
  __shared__ Barrier barrier;
  for (unsigned index = threadIdx.x; index < kTileBytes; index += blockDim.x) tile[index] = kUntouched;
  barrier.init(1);
  if (threadIdx.x == 0) {
    barrier.arriveExpecting(bytes);
    Issue::run(sharedAddress(tile + offset), &map, start, barrier.address());
  }
  barrier.wait(0);
  copyByThreads(out, tile, kTileBytes);
}

template <typename Issue>
Bytes loaded(const CUtensorMap& map, Start start, unsigned bytes, unsigned offset = 0) {
  const DeviceArray<std::uint8_t> out(kTileBytes);
  showLoad<Issue><<<1, 64>>>(map, start, bytes, offset, out.get());
  return out.toHost();
}

template <typename Issue>
__global__ void storeTile(const __grid_constant__ CUtensorMap map, Start start, const std::uint8_t* in) {
  __shared__ alignas(1024) std::uint8_t tile[kTileBytes];
  copyByThreads(tile, in, kTileBytes);
  syncWithCopies();
  if (threadIdx.x != 0) return;
  Issue::run(sharedAddress(tile), &map, start, 0);
  finishStores();
}

template <typename Issue>
void store(const CUtensorMap& map, Start start, Bytes tile) {
  tile.resize(kTileBytes);
  const DeviceArray<std::uint8_t> in(tile);
  storeTile<Issue><<<1, 64>>>(map, start, in.get());
  CHECK_OK(cudaDeviceSynchronize());
}

inline Bytes asTile(Bytes bytes) {
  bytes.resize(kTileBytes, kUntouched);
  return bytes;
}

// In the text, %0 is the shared address, %1 the map, %2 the barrier, %3 to %7 the coordinates and %8 to %10
// the im2col offsets.
// NOLINTBEGIN(bugprone-macro-parentheses): assembly text cannot have them
#define TENSOR_COPY(name, text)                                                                             \
  struct name {                                                                                             \
    static __device__ void run(unsigned shared, const CUtensorMap* map, const Start& s, unsigned barrier) { \
      PTX(text : : "r"(shared), "l"(map), "r"(barrier), "r"(s.c[0]), "r"(s.c[1]), "r"(s.c[2]), "r"(s.c[3]), \
          "r"(s.c[4]), "h"(s.offsets[0]), "h"(s.offsets[1]), "h"(s.offsets[2]));                            \
    }                                                                                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

TENSOR_COPY(Load2d, "cp.async.bulk.tensor.2d.shared::cluster.global" SIGNAL " [%0], [%1, {%3, %4}], [%2];");
TENSOR_COPY(Store2d, "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%3, %4}], [%0];");

// `pattern` is one of the ISA's tables: for each 128-byte line, the 16-byte piece that each place holds.
inline Bytes swizzled(const Bytes& tile, const std::vector<std::string>& pattern) {
  Bytes result(tile.size());
  for (std::size_t index = 0; index < tile.size(); ++index) {
    const std::size_t line = index / 128;
    const std::size_t piece = pattern[line % pattern.size()][index / 16 % 8] - '0';
    result[index] = tile[(line * 128) + (piece * 16) + (index % 16)];
  }
  return result;
}
