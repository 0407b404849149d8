// The sampler, compiled for each instruction set.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "device/texture/access.hpp"
#include "device/texture/colors.hpp"

// All of it is inlined, so no wide vector is ever passed in a call. The headers that it needs come first, to
// stay clear of this.
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#include "device/texture/sampler.hpp"
#pragma clang attribute pop

namespace nogpu::device {
namespace {

template <unsigned N>
[[gnu::noinline]] void sampleOnAnyCpu(const Texture& texture, const TextureCall& call) {
  sampler::sampleInPieces<N>(texture, call);
}

#ifdef __x86_64__
[[gnu::target("avx2,bmi2")]] void sampleWithAvx2(const Texture& texture, const TextureCall& call) {
  sampler::sampleInPieces<8>(texture, call);
}

[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,bmi2"), clang::min_vector_width(512)]] void
sampleWithAvx512(const Texture& texture, const TextureCall& call) {
  sampler::sampleInPieces<16>(texture, call);
}
#endif

}  // namespace

void sampleTexture([[maybe_unused]] VectorLevel level, const Texture& texture, const TextureCall& call) {
#ifdef __x86_64__
  if (level == VectorLevel::Avx512 && call.groupSize % 16 == 0) return sampleWithAvx512(texture, call);
  if (level != VectorLevel::Baseline && call.groupSize % 8 == 0) return sampleWithAvx2(texture, call);
#endif
  (call.groupSize % 4 == 0 ? sampleOnAnyCpu<4> : sampleOnAnyCpu<1>)(texture, call);
}

}  // namespace nogpu::device
