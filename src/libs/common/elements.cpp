#include "libs/common/elements.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

namespace nogpu::libs {
namespace {

struct TypeFacts {
  Type type;
  const char* name;
  Index size;
  Type real;
  Type work;
};

constexpr TypeFacts kTypes[] = {
    {CUDA_R_32F, "CUDA_R_32F", 4, CUDA_R_32F, CUDA_R_32F},
    {CUDA_R_64F, "CUDA_R_64F", 8, CUDA_R_64F, CUDA_R_64F},
    {CUDA_C_32F, "CUDA_C_32F", 8, CUDA_R_32F, CUDA_C_32F},
    {CUDA_C_64F, "CUDA_C_64F", 16, CUDA_R_64F, CUDA_C_64F},
    {CUDA_R_16F, "CUDA_R_16F", 2, CUDA_R_16F, CUDA_R_32F},
    {CUDA_R_16BF, "CUDA_R_16BF", 2, CUDA_R_16BF, CUDA_R_32F},
    {CUDA_C_16F, "CUDA_C_16F", 4, CUDA_R_16F, CUDA_C_32F},
    {CUDA_C_16BF, "CUDA_C_16BF", 4, CUDA_R_16BF, CUDA_C_32F},
    {CUDA_R_8I, "CUDA_R_8I", 1, CUDA_R_8I, CUDA_R_32F},
    {CUDA_C_8I, "CUDA_C_8I", 2, CUDA_R_8I, CUDA_C_32F},
    {CUDA_R_32I, "CUDA_R_32I", 4, CUDA_R_32I, CUDA_R_64F},
    {CUDA_R_8F_E4M3, "CUDA_R_8F_E4M3", 1, CUDA_R_8F_E4M3, CUDA_R_32F},
    {CUDA_R_8F_E5M2, "CUDA_R_8F_E5M2", 1, CUDA_R_8F_E5M2, CUDA_R_32F},
};

const TypeFacts& factsOf(Type type) {
  for (const TypeFacts& facts : kTypes) {
    if (facts.type == type) return facts;
  }
  refuse(Fault::NotSupported, "data type {} is not supported", static_cast<int>(type));
}

template <typename Bits, int kExponentBits, bool kHasInfinity = true>
struct SmallFloat {
  static constexpr int kSignShift = (8 * sizeof(Bits)) - 1;
  static constexpr int kFractionBits = kSignShift - kExponentBits;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr std::uint32_t kNan = (1U << kSignShift) - 1;
  static constexpr std::uint32_t kFirstSpecial = kHasInfinity ? kNan >> kFractionBits << kFractionBits : kNan;

  explicit SmallFloat(double value) {
    constexpr int kDropped = 52 - kFractionBits;
    constexpr std::uint64_t kRebias = std::uint64_t{1023 - kBias} << kFractionBits;
    // Doubles near it are spaced like this format's subnormals, so adding it rounds to them.
    constexpr std::uint64_t kRounder = std::uint64_t{1024 - kBias + kDropped} << 52;
    const auto wide = std::bit_cast<std::uint64_t>(std::abs(value));
    std::uint64_t code = 0;
    if ((wide >> 52) <= 1023 - kBias) {
      code = std::bit_cast<std::uint64_t>(std::abs(value) + std::bit_cast<double>(kRounder)) - kRounder;
    } else {
      code = ((wide + (std::uint64_t{1} << (kDropped - 1)) - 1 + ((wide >> kDropped) & 1)) >> kDropped) -
             kRebias;
    }
    code = std::min<std::uint64_t>(code, sizeof(Bits) == 1 ? kFirstSpecial - 1 : kFirstSpecial);
    bits = std::isnan(value) ? kNan : code | (std::uint32_t{std::signbit(value)} << kSignShift);
  }

  explicit operator float() const {
    constexpr auto kScale = std::bit_cast<float>(std::uint32_t{254 - kBias} << 23);
    constexpr std::uint32_t kAllExponent = 0x7f800000;
    const std::uint32_t magnitude = bits & kNan;
    const auto scaled =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude << (23 - kFractionBits)) * kScale);
    return std::bit_cast<float>(scaled | (magnitude >= kFirstSpecial ? kAllExponent : 0) |
                                (std::uint32_t{bits} >> kSignShift << 31));
  }
  explicit operator double() const { return static_cast<float>(*this); }

  Bits bits;
};

template <typename To, typename From>
To convertOne(From value) {
  if constexpr (std::is_integral_v<To>) {
    constexpr double kLimit = sizeof(To) == 1 ? 128 : 0x1p62;
    const double rounded = std::isnan(value) ? 0 : std::clamp<double>(std::rint(value), -kLimit, kLimit - 1);
    return static_cast<To>(static_cast<std::int64_t>(rounded));
  } else {
    return static_cast<To>(value);
  }
}

template <typename Visitor>
void visitReal(Type type, const Visitor& visitor) {
  switch (type) {
    case CUDA_R_32F:
      return visitor(std::type_identity<float>{});
    case CUDA_R_64F:
      return visitor(std::type_identity<double>{});
    case CUDA_R_16F:
      return visitor(std::type_identity<SmallFloat<std::uint16_t, 5>>{});
    case CUDA_R_16BF:
      return visitor(std::type_identity<SmallFloat<std::uint16_t, 8>>{});
    case CUDA_R_8F_E4M3:
      return visitor(std::type_identity<SmallFloat<std::uint8_t, 4, false>>{});
    case CUDA_R_8F_E5M2:
      return visitor(std::type_identity<SmallFloat<std::uint8_t, 5>>{});
    case CUDA_R_8I:
      return visitor(std::type_identity<std::int8_t>{});
    default:
      return visitor(std::type_identity<std::int32_t>{});
  }
}

void convertReals(Type from, const void* source, Index sourceStep, Type to, void* target, Index targetStep,
                  Index count) {
  const auto isNative = [](Type type) { return type == CUDA_R_32F || type == CUDA_R_64F; };
  if (!isNative(from) && !isNative(to)) {
    for (Index i = 0; i < count; ++i) {
      store(to, advance(target, to, i * targetStep), load(from, advance(source, from, i * sourceStep)));
    }
    return;
  }
  visitReal(from, [&]<typename From>(std::type_identity<From>) {
    visitReal(to, [&]<typename To>(std::type_identity<To>) {
      if constexpr (std::is_floating_point_v<From> || std::is_floating_point_v<To>) {
        const auto* in = static_cast<const From*>(source);
        auto* out = static_cast<To*>(target);
        if (sourceStep == 1 && targetStep == 1) {
          std::transform(in, in + count, out, [](From value) { return convertOne<To>(value); });
        } else {
#pragma clang loop vectorize(disable) unroll(disable)
          for (Index i = 0; i < count; ++i) out[i * targetStep] = convertOne<To>(in[i * sourceStep]);
        }
      }
    });
  });
}

template <Index kSize>
void copyStrided(const char* source, Index sourceStep, char* target, Index targetStep, Index count) {
  for (Index i = 0; i < count; ++i) {
    std::memmove(target + (i * targetStep * kSize), source + (i * sourceStep * kSize), kSize);
  }
}

}  // namespace

Index sizeOf(Type type) { return factsOf(type).size; }
const char* nameOf(Type type) { return factsOf(type).name; }
Type realOf(Type type) { return factsOf(type).real; }
Type workTypeOf(Type type) { return factsOf(type).work; }

void convertStrided(Type from, const void* source, Index sourceStep, Type to, void* target, Index targetStep,
                    Index count) {
  if (count == 0) return;
  if (from == to) {
    constexpr std::array kCopiers{copyStrided<1>, copyStrided<2>, copyStrided<4>, copyStrided<8>,
                                  copyStrided<16>};
    if (sourceStep == 1 && targetStep == 1) return void(std::memmove(target, source, count * sizeOf(to)));
    return kCopiers[std::countr_zero<std::uint64_t>(sizeOf(to))](
        static_cast<const char*>(source), sourceStep, static_cast<char*>(target), targetStep, count);
  }
  const Type fromReal = realOf(from);
  const Type toReal = realOf(to);
  sourceStep *= from == fromReal ? 1 : 2;
  targetStep *= to == toReal ? 1 : 2;
  convertReals(fromReal, source, sourceStep, toReal, target, targetStep, count);
  if (to == toReal) return;
  const Number zero;
  const bool hasImaginary = from != fromReal;
  convertReals(fromReal, hasImaginary ? advance(source, fromReal, 1) : &zero, hasImaginary ? sourceStep : 0,
               toReal, advance(target, toReal, 1), targetStep, count);
}

void convert(Type from, const void* source, Type to, void* target, Index count) {
  convertStrided(from, source, 1, to, target, 1, count);
}

Number load(Type type, const void* element) {
  Number value;
  convert(type, element, CUDA_C_64F, &value, 1);
  return value;
}

void store(Type type, void* element, Number value) { convert(CUDA_C_64F, &value, type, element, 1); }

}  // namespace nogpu::libs
