#include "device/routines/warp_routines.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <utility>

#include "abi/address_layout.hpp"
#include "ptx/float_formats.hpp"

// Everything in matrix/ is inlined into one function for each routine and instruction set, so no wide vector
// is ever passed in a call. The headers that it needs come first, to stay clear of this.
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#include "device/routines/matrix/group_product.hpp"
#include "device/routines/matrix/product.hpp"
#include "device/routines/matrix/quad_pair_product.hpp"
#include "device/routines/matrix/transfers.hpp"
#pragma clang attribute pop

namespace nogpu::device {
namespace {

using namespace matrix;

using Body = void (*)(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& scratch);

template <Body Routine>
struct Baseline {
  static void run(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& scratch) {
    Routine(detail, words, memory, scratch);
  }
};

#ifdef __x86_64__
template <Body Routine>
struct Avx2 {
  [[gnu::target("avx2,fma,f16c,bmi2")]] static void run(std::uint32_t detail, Words* words, WarpMemory memory,
                                                        Scratch& scratch) {
    Routine(detail, words, memory, scratch);
  }
};

template <Body Routine>
struct Avx512 {
  [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c,bmi2"),
    clang::min_vector_width(512)]] static void
  run(std::uint32_t detail, Words* words, WarpMemory memory, Scratch& scratch) {
    Routine(detail, words, memory, scratch);
  }
};
#else
template <Body Routine>
using Avx2 = Baseline<Routine>;
template <Body Routine>
using Avx512 = Baseline<Routine>;
#endif

// In the order of abi::WarpRoutine.
template <template <Body> typename Level, unsigned RowTiles>
constexpr auto kBodies = std::to_array<Body>({
    Level<multiplyInWarp<RowTiles>>::run,
    Level<multiplyInGroup<RowTiles>>::run,
    Baseline<multiplyInQuadPairs>::run,
    Level<transferFragment<Direction::Load>>::run,
    Level<transferFragment<Direction::Store>>::run,
    Level<loadRows>::run,
    Level<storeRows>::run,
    Level<transposeInPlace>::run,
});
constexpr std::array kLevels{kBodies<Baseline, 1>, kBodies<Avx2, 1>, kBodies<Avx512, 2>};

}  // namespace

VectorLevel hostVectorLevel() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4")) return VectorLevel::Avx512;
  if (__builtin_cpu_supports("x86-64-v3")) return VectorLevel::Avx2;
#endif
  return VectorLevel::Baseline;
}

void runWarpRoutine(VectorLevel level, abi::WarpRoutine routine, std::uint32_t detail, unsigned site,
                    abi::WarpWords& words, abi::KernelContext& context) {
  // Too large for a fiber's stack, and for the thread-local storage of a library that dlopen loads. A routine
  // never yields.
  static thread_local const auto scratch = std::make_unique<Scratch>();
  kLevels[static_cast<std::size_t>(level)][static_cast<std::size_t>(routine)](
      detail, reinterpret_cast<Words*>(words.data()), WarpMemory(context, site), *scratch);
}

void runWarpRoutine(abi::WarpRoutine routine, std::uint32_t detail, unsigned site, abi::WarpWords& words,
                    abi::KernelContext& context) {
  runWarpRoutine(hostVectorLevel(), routine, detail, site, words, context);
}

}  // namespace nogpu::device
