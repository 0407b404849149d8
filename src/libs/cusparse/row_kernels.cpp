#include "libs/cusparse/row_kernels.hpp"

#include "libs/cusparse/simd_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libs/cusparse/row_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nogpu::libs::sparse::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

constexpr int64_t kPrefetchDistance = 12;
constexpr std::size_t kCacheLine = 64;

// Keeps kVectors vectors of each row in registers, for the columns from `first`. Returns a bad entry, or -1.
template <int kVectors, typename I, typename D>
int64_t multiplyStrip(
    D d, const RowProducts task,
    int64_t first) {  // NOLINT(performance-unnecessary-value-param): stores cannot alias a copy
  using T = hn::TFromD<D>;
  constexpr int64_t kLanes = hn::MaxLanes(D());
  constexpr std::size_t kBytes = kVectors * kLanes * sizeof(T);
  const auto* indices = static_cast<const I*>(task.indices);
  const auto* values = static_cast<const T*>(task.values);
  const T* b = static_cast<const T*>(task.b);
  if (task.depth != 0) b += first - (task.base * task.bStep);  // an empty matrix may be null
  T* c = static_cast<T*>(task.c) + first;
  const auto alpha = hn::Set(d, static_cast<T>(task.alpha));
  const auto beta = hn::Set(d, static_cast<T>(task.beta));
  const bool streams = kBytes >= kCacheLine && task.bypassesCache && task.beta == 0 &&
                       (reinterpret_cast<std::uintptr_t>(c) | (task.cStep * sizeof(T))) % kCacheLine == 0;
  const int64_t prefetchEnd = task.prefetches ? task.nnz - kPrefetchDistance : 0;
  for (int64_t row = 0; row < task.rows; ++row, c += task.cStep) {
    hn::Vec<D> sums[kVectors];
    for (auto& sum : sums) sum = hn::Zero(d);
    for (int64_t entry = task.offsets[row], end = task.offsets[row + 1]; entry < end; ++entry) {
      const int64_t index = indices[entry];
      if (static_cast<std::uint64_t>(index) - task.base >= static_cast<std::uint64_t>(task.depth))
        return entry;
      if (entry < prefetchEnd) {
        const auto* ahead =
            reinterpret_cast<const char*>(b + (indices[entry + kPrefetchDistance] * task.bStep));
        for (std::size_t byte = 0; byte < kBytes; byte += kCacheLine) __builtin_prefetch(ahead + byte);
      }
      const auto factor = hn::Set(d, values[entry]);
      const T* source = b + (index * task.bStep);
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(factor, hn::LoadU(d, source + (v * kLanes)), sums[v]);
    }
    if (streams) {
      for (int v = 0; v < kVectors; ++v) hn::Stream(hn::Mul(alpha, sums[v]), d, c + (v * kLanes));
    } else if (task.beta == 0) {
      for (int v = 0; v < kVectors; ++v) hn::StoreU(hn::Mul(alpha, sums[v]), d, c + (v * kLanes));
    } else {
      for (int v = 0; v < kVectors; ++v) {
        hn::StoreU(hn::MulAdd(beta, hn::LoadU(d, c + (v * kLanes)), hn::Mul(alpha, sums[v])), d,
                   c + (v * kLanes));
      }
    }
  }
  if (streams) __atomic_thread_fence(__ATOMIC_SEQ_CST);
  return -1;
}

// Covers the columns from `first` with strips of kWidth elements, and the rest with narrower ones.
template <typename T, typename I, int64_t kWidth>
int64_t multiplyStrips(const RowProducts& task, int64_t first) {
  using D = hn::CappedTag<T, kWidth>;
  for (; first + kWidth <= task.width; first += kWidth) {
    const int64_t bad = multiplyStrip<kWidth / hn::MaxLanes(D()), I>(D(), task, first);
    if (bad >= 0) return bad;
  }
  if constexpr (kWidth > 1) return multiplyStrips<T, I, kWidth / 2>(task, first);
  return -1;
}

template <typename T>
int64_t multiplyAs(const RowProducts& task) {
  constexpr int64_t kWidest = 8 * hn::MaxLanes(hn::ScalableTag<T>());
  return task.wideIndices ? multiplyStrips<T, int64_t, kWidest>(task, 0)
                          : multiplyStrips<T, int, kWidest>(task, 0);
}

int64_t multiplyAny(const RowProducts& task) {
  return task.isDouble ? multiplyAs<double>(task) : multiplyAs<float>(task);
}

}  // namespace nogpu::libs::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nogpu::libs::sparse {

HWY_EXPORT(multiplyAny);

std::int64_t multiplyRows(const RowProducts& task) { return HWY_DYNAMIC_DISPATCH(multiplyAny)(task); }

}  // namespace nogpu::libs::sparse
#endif
