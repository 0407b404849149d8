// Finds the likeliest tokens of a 128,000-token vocabulary, for several sequences at once.
// cub::DeviceBatchedTopK gives each segment to one block, so a whole vocabulary is too long for it. The first
// pass keeps the best of each slice of the vocabulary, and the second keeps the best of those.
#include <algorithm>
#include <cub/device/device_batched_topk.cuh>
#include <cuda/iterator>
#include <numeric>
#include <random>

#include "common.cuh"

constexpr int kSequences = 3;
constexpr int kVocabulary = 128'000;
constexpr int kKept = 40;
constexpr int kSlice = 2'000;
constexpr int kSlices = kVocabulary / kSlice;
constexpr int kCandidates = kSlices * kKept;

struct Scored {
  explicit Scored(int count) : logits(count), tokens(count) {}
  ManagedVector<float> logits;
  ManagedVector<int> tokens;
};

// Element i of this iterator points at row i.
template <typename T>
auto rows(ManagedVector<T>& values, int length) {
  return cuda::make_strided_iterator(cuda::make_counting_iterator(values.data()), length);
}

void keepBest(Scored& from, Scored& to, int segments, int length) {
  // CCCL 3.5 compiles this call only when it accepts any order and any choice among ties.
  namespace execution = cuda::execution;
  const cuda::std::execution::env anyOrder{execution::require(execution::determinism::not_guaranteed,
                                                              execution::tie_break::unspecified,
                                                              execution::output_ordering::unsorted)};
  // The upper bound, known when compiling, chooses the kernel.
  const cuda::args::immediate segmentSize{length, cuda::args::bounds<1, std::max(kSlice, kCandidates)>()};
  check(cub::DeviceBatchedTopK::MaxPairs(rows(from.logits, length), rows(to.logits, kKept),
                                         rows(from.tokens, length), rows(to.tokens, kKept), segmentSize,
                                         cuda::args::constant<kKept>{}, segments, anyOrder));
}

int main() {
  Scored all(kSequences * kVocabulary);
  std::mt19937 random;
  for (int start = 0; start < kSequences * kVocabulary; start += kVocabulary) {
    std::iota(&all.tokens[start], &all.tokens[start] + kVocabulary, 0);
    // No two logits tie, so there is one right answer.
    for (int token = 0; token < kVocabulary; ++token) all.logits[start + token] = token / 8192.0f - 8;
    std::shuffle(&all.logits[start], &all.logits[start] + kVocabulary, random);
  }

  Scored candidates(kSequences * kCandidates);
  Scored best(kSequences * kKept);
  keepBest(all, candidates, kSequences * kSlices, kSlice);
  keepBest(candidates, best, kSequences, kCandidates);
  check(cudaDeviceSynchronize());

  bool right = true;
  for (int sequence = 0; sequence < kSequences; ++sequence) {
    const float* logits = &all.logits[sequence * kVocabulary];
    const auto likelier = [&](int a, int b) { return logits[a] > logits[b]; };
    int* found = &best.tokens[sequence * kKept];
    std::sort(found, found + kKept, likelier);
    std::printf("Sequence %d: tokens %d, %d, %d and %d more\n", sequence, found[0], found[1], found[2],
                kKept - 3);

    int* tokens = &all.tokens[sequence * kVocabulary];
    std::partial_sort(tokens, tokens + kKept, tokens + kVocabulary, likelier);
    right = right && std::equal(found, found + kKept, tokens);
  }
  return verdict(right);
}
