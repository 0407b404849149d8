#pragma once

// tex and tld4, by the programming guide's formulas.

#include "device/texture/addressing.hpp"
#include "device/texture/texels.hpp"

namespace nogpu::device::sampler {

// Serves the lanes from `first` to `first` + N of a call.
template <unsigned N>
class Sampler {
 public:
  Sampler(const Texture& texture, const TextureCall& call, unsigned first)
      : texture_(texture),
        sampling_(texture.sampling),
        call_(call),
        access_(call.access),
        first_(first),
        axes_(std::min<unsigned>(access_.coordinates, texture.dimensions)),
        gathers_(access_.op == abi::TextureOp::Gather),
        direct_(access_.integerCoordinates != 0 || texture.isBuffer),
        filters_(gathers_ || (sampling_.linear && !direct_)),
        blends_(!gathers_ && (filters_ || (sampling_.linearBetweenLevels && choosesLevel() && !direct_))) {}

  void run() {
    Words<N> bit{};
#pragma unroll
    for (unsigned lane = 0; lane < N; ++lane) bit[lane] = 1U << lane;
    const Ints<N> active = (bit & (call_.lanes >> first_)) != 0;
    readPlace();
    // Adding to -0 changes nothing.
    for (Words<N>& channel : sum_.channels) channel = Words<N>{} + 0x80000000U;

    const Position<N> level = choosesLevel() ? chooseLevel() : Position<N>{};
    const int lastLevel = choosesLevel() ? static_cast<int>(texture_.levels.size()) - 1 : 0;
    for (int index = 0; index <= lastLevel; ++index) {
      const Floats<N> share =
          level.index == index ? 1.0F - level.fraction : (level.index == index - 1 ? level.fraction : 0.0F);
      if (lastLevel == 0 || any(active & (share != 0)))
        addLevel(texture_.levels[index], active ? share : 0.0F);
    }
    writeResults(active);
  }

 private:
  template <typename T>
  Vector<T, N> input(unsigned index) const {
    Vector<T, N> values;
    std::memcpy(&values, call_.input(index) + first_, sizeof values);
    return values;
  }

  bool choosesLevel() const { return access_.level != abi::LevelChoice::Base && texture_.levels.size() > 1; }
  bool isNormalized() const { return sampling_.normalizedCoordinates || access_.cubemap != 0; }
  unsigned levelInput() const { return access_.layered + access_.coordinates; }
  unsigned offsetInput() const {
    if (access_.level == abi::LevelChoice::Base) return levelInput();
    return levelInput() + (access_.level == abi::LevelChoice::Given ? 1 : 2 * access_.coordinates);
  }

  void readPlace() {
    for (unsigned axis = 0; axis < access_.coordinates; ++axis)
      coordinates_[axis] = input<float>(access_.layered + axis);
    if (access_.layered != 0) {
      const std::uint32_t slices = std::max(texture_.layers, 1U);
      firstSlice_ = bitsAs<std::int32_t>(clamp(input<std::uint32_t>(0), 0U, slices - 1));
    }
    if (texture_.cubemap) firstSlice_ *= static_cast<int>(kCubeFaces);
    if (access_.cubemap == 0) return;
    face_ = faceOf<N>(coordinates_);
    direction_ = inFace<N>(face_, coordinates_);
    coordinates_[0] = acrossFace<N>(direction_.s, direction_.major);
    coordinates_[1] = acrossFace<N>(direction_.t, direction_.major);
  }

  // The square of a gradient's length, in texels of the first level.
  Floats<N> squaredLength(unsigned firstInput) const {
    Floats<N> change[3]{};
    for (unsigned axis = 0; axis < access_.coordinates; ++axis)
      change[axis] = input<float>(firstInput + axis);
    if (access_.cubemap != 0) {
      const FaceVector<N> step = inFace<N>(face_, change);
      const Floats<N> scale = 0.5F / (direction_.major * direction_.major);
      change[0] = ((step.s * direction_.major) - (direction_.s * step.major)) * scale;
      change[1] = ((step.t * direction_.major) - (direction_.t * step.major)) * scale;
    }
    Floats<N> sum{};
    for (unsigned axis = 0; axis < axes_; ++axis) {
      const Floats<N> texels = change[axis] * static_cast<float>(texture_.levels.front().size[axis]);
      sum += texels * texels;
    }
    return sum;
  }

  Position<N> chooseLevel() const {
    const int last = static_cast<int>(texture_.levels.size()) - 1;
    if (direct_) return {clamp(input<std::int32_t>(levelInput()), 0, last)};
    Floats<N> level = input<float>(levelInput());
    if (access_.level == abi::LevelChoice::FromGradients) {
      const Floats<N> alongX = squaredLength(levelInput());
      const Floats<N> alongY = squaredLength(levelInput() + access_.coordinates);
      level = alongX > alongY ? alongX : alongY;
#pragma nounroll
      for (unsigned lane = 0; lane < N; ++lane) level[lane] = 0.5F * std::log2(level[lane]);
    }
    level = clamp(level + sampling_.levelBias, sampling_.leastLevel, sampling_.mostLevel);
    level = clamp(level, 0.0F, static_cast<float>(last));
    return sampling_.linearBetweenLevels ? splitForFiltering<N>(level)
                                         : Position<N>{floorToInt(level + 0.5F)};
  }

  CUaddress_mode addressing(unsigned axis) const {
    return direct_ ? CU_TR_ADDRESS_MODE_BORDER : sampling_.addressing[axis];
  }

  void addLevel(const TextureLevel& level, Floats<N> share) {
    Position<N> positions[3];
    for (unsigned axis = 0; axis < axes_; ++axis) {
      positions[axis] = access_.integerCoordinates != 0
                            ? Position<N>{bitsAs<std::int32_t>(coordinates_[axis])}
                            : positionOf<N>(coordinates_[axis], level.size[axis], addressing(axis),
                                            isNormalized(), filters_);
      if (access_.hasOffsets != 0) {
        // The hardware takes four bits.
        const Ints<N> offset = bitsAs<std::int32_t>(input<std::uint32_t>(offsetInput() + axis) << 28) >> 28;
        positions[axis].index = clamp(positions[axis].index, -(1 << 30), 1 << 30) + offset;
      }
    }
    const bool seamless = sampling_.seamless && filters_ && access_.cubemap != 0;
    const Floats<N> spare = seamless ? weightBeyondCorner(level, positions) / 3.0F : Floats<N>{};
    const unsigned corners = gathers_ ? 4 : (filters_ ? 1U << axes_ : 1);
    for (unsigned corner = 0; corner < corners; ++corner) {
      Floats<N> weight = share;
      Ints<N> index[3]{};
      for (unsigned axis = 0; axis < axes_; ++axis) {
        const int step = static_cast<int>(corner >> axis) & 1;
        index[axis] = positions[axis].index + step;
        weight *= step != 0 ? positions[axis].fraction : 1.0F - positions[axis].fraction;
      }
      Ints<N> face = face_;
      if (seamless) {
        weight = (isBeyond(index[0], level) & isBeyond(index[1], level)) ? 0.0F : weight + (spare * share);
        crossSeams<N>(level.size[0], index[0], index[1], face);
      }
      if (!blends_ || any(weight != 0)) addCorner(level, corner, index, face, weight);
    }
  }

  static Ints<N> isBeyond(Ints<N> index, const TextureLevel& level) {
    return (index < 0) | (index >= level.size[0]);
  }

  // Only three texels meet at a cube's corner. They share the weight of the fourth.
  static Floats<N> weightBeyondCorner(const TextureLevel& level, const Position<N> (&positions)[3]) {
    Floats<N> weight = Floats<N>{} + 1.0F;
    for (unsigned axis = 0; axis < 2; ++axis) {
      const auto& [index, fraction] = positions[axis];
      weight *= isBeyond(index, level) ? 1.0F - fraction : (isBeyond(index + 1, level) ? fraction : 0.0F);
    }
    return weight;
  }

  void addCorner(const TextureLevel& level, unsigned corner, Ints<N> (&index)[3], Ints<N> face,
                 Floats<N> weight) {
    Ints<N> outside{};
    for (unsigned axis = 0; axis < axes_; ++axis)
      index[axis] = applyAddressing<N>(index[axis], level.size[axis], addressing(axis), outside);
    Texels<N> texels;
    readTexels<N>(texture_.format, level, index[0], index[1], firstSlice_ + face + index[2], texels);
    for (unsigned channel = 0; channel < texture_.format.channels; ++channel) {
      const Words<N> value = outside ? (direct_ ? 0U : sampling_.border[channel]) : texels.channels[channel];
      Words<N>& sum = sum_.channels[channel];
      if (gathers_) {
        constexpr std::array<unsigned, 4> kResultOfCorner{3, 2, 0, 1};
        if (channel == access_.channel) sum_.channels[kResultOfCorner[corner]] = value;
      } else if (blends_) {
        // A texel of no weight takes no part, even if it is infinite.
        sum = weight != 0 ? bitsAs<std::uint32_t>(bitsAs<float>(sum) + (weight * bitsAs<float>(value))) : sum;
      } else {
        sum = weight != 0 ? value : sum;
      }
    }
  }

  void writeResults(Ints<N> active) const {
    constexpr std::uint32_t kGpuNan = 0x7FFFFFFF;
    const std::uint32_t opaque = texture_.readsFloats() ? std::bit_cast<std::uint32_t>(1.0F) : 1;
    for (unsigned index = 0; index < abi::kTextureResultWords; ++index) {
      const unsigned channel = gathers_ ? access_.channel : index;
      Words<N> value = sum_.channels[index];
      if (channel >= texture_.format.channels) {
        value = Words<N>{} + (channel == 3 ? opaque : 0U);
      } else if (blends_) {
        value = (value & kGpuNan) > 0x7F800000U ? kGpuNan : value;
      }
      // Other lanes may already hold what another texture gave.
      Words<N> earlier;
      std::memcpy(&earlier, call_.result(index) + first_, sizeof earlier);
      value = active ? value : earlier;
      std::memcpy(call_.result(index) + first_, &value, sizeof value);
    }
  }

  const Texture& texture_;
  const Sampling& sampling_;
  const TextureCall& call_;
  const abi::TextureAccess access_;
  const unsigned first_;
  const unsigned axes_;
  const bool gathers_;
  const bool direct_;  // the coordinates index texels, and those outside are zero
  const bool filters_;
  const bool blends_;

  Floats<N> coordinates_[3]{};
  Ints<N> firstSlice_{};
  Ints<N> face_{};
  FaceVector<N> direction_{};
  Texels<N> sum_;
};

template <unsigned N>
void sampleInPieces(const Texture& texture, const TextureCall& call) {
  for (unsigned first = 0; first < call.groupSize; first += N) {
    if (((call.lanes >> first) & ((1U << N) - 1)) != 0) Sampler<N>(texture, call, first).run();
  }
}

}  // namespace nogpu::device::sampler
