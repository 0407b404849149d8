#pragma once

// D = A * B + C, computed in the layout that the lanes hold. A lane's two sums in a tile need one row of A,
// which the four lanes of its quad hold, and two columns of B, which are the same in every quad. So each step
// is a shuffle within quads, a broadcast and a fused multiply-add across the whole warp.

#include <cfenv>
#include <cmath>
#include <limits>

#include "device/routines/matrix/elements.hpp"
#include "device/routines/matrix/warp_memory.hpp"

namespace nogpu::device::matrix {

struct Operands {
  Words* sums;
  const Words* a;
  const Words* b;
  const Words* metadata;
  const Words* scales;  // A's and its selector, then B's
};

constexpr unsigned rowDepth(abi::Product product) { return (1U << product.depthLog2) >> product.sparse; }

constexpr unsigned sumWordsPerTile(abi::Product product) {
  if (product.a == MatrixElement::F64) return 4;
  return product.halfSums != 0 ? 1 : 2;
}

constexpr unsigned sumWords(abi::Product product) {
  return sumWordsPerTile(product) * product.rowTiles * (product.lastColumnTile + 1);
}

// Orders a step of B by the member that held it, then by even and odd columns.
constexpr unsigned columnOrder(unsigned index) {
  return (8 * (index % 4)) + (4 * (index / 4 % 2)) + (index / 8);
}
constexpr unsigned placeInQuad(unsigned lane) { return lane % 4; }

// T is float, double for doubles and for scaled products, or std::uint32_t for single bits. `RowTiles`
// tiles are summed side by side, to hide the latency of the multiply-add.
template <typename T, unsigned RowTiles = 1>
class Multiplier {
 public:
  Multiplier(abi::Product product, const Operands& operands, Factors<T>& factors)
      : product_(product),
        operands_(operands),
        factors_(factors),
        perWordLog2_(std::max(5 - std::countr_zero(bitsOf(product.a)), 0)),
        rowSteps_(rowDepth(product) << perWordLog2_),
        columnSteps_(rowSteps_ << product.sparse) {}

  void run() {
    const unsigned rowTiles = product_.rowTiles;
    const unsigned columnTiles = product_.lastColumnTile + 1;
    for (unsigned step = 0; step < rowTiles * rowSteps_; ++step) {
      factors_.rows[step] = decode(operands_.a, product_.a, step, Side::A);
    }
    for (unsigned column = 0; column < columnTiles; ++column) {
      for (unsigned step = 0; step < columnSteps_; ++step) {
        factors_.columns[step] = permute<32, columnOrder>(
            decode(operands_.b, product_.b, (column * columnSteps_) + step, Side::B));
      }
      for (unsigned row = 0; row < rowTiles; row += RowTiles) {
        const auto wordsOf = [&](unsigned tile) {
          return operands_.sums + ((((row + tile) * columnTiles) + column) * sumWordsPerTile(product_));
        };
        std::array<Sums, RowTiles> sums;
        for (unsigned tile = 0; tile < RowTiles; ++tile) sums[tile] = start(wordsOf(tile));
        if (RowTiles == 1 && product_.sparse != 0) {
          addSparse(row, sums[0]);
        } else {
          addDense(row, sums);
        }
#pragma unroll
        for (unsigned tile = 0; tile < RowTiles; ++tile) finish(sums[tile], wordsOf(tile));
      }
    }
  }

 private:
  using Values = Lanes<T>;
  enum class Side : std::uint8_t { A, B };
  struct Sums {
    Values even;
    Values odd;
  };
  static constexpr bool kOnBits = std::is_integral_v<T>;
  static constexpr bool kOnDoubles = std::is_same_v<T, double>;

  Values decode(const Words* words, MatrixElement element, unsigned step, Side side) const {
    if constexpr (kOnBits) {
      return words[step];
    } else {
      if (kOnDoubles && element == MatrixElement::F64) return convert<T>(doublesIn(words + (2 * step)));
      const unsigned word = step >> perWordLog2_;
      const Values values = convert<T>(numbersIn(words[word], element, step - (word << perWordLog2_)));
      if constexpr (kOnDoubles) return values * scalesFor(word, side);
      return side == Side::A && product_.negates != 0 ? -values : values;
    }
  }

  // The scale of the block that each lane's word lies in.
  Lanes<double> scalesFor(unsigned word, Side side) const {
    const Words* source = operands_.scales + (side == Side::A ? 0 : 2);
    const unsigned depth = side == Side::A ? rowDepth(product_) : 1U << product_.depthLog2;
    const unsigned byte = source[1][0] & 3;
    const unsigned thread = source[1][0] >> 16;
    const unsigned member = (side == Side::A ? (2 * thread) + (word / depth) : thread) % 4;
    Words codes{};
    for (unsigned lane = 0; lane < 32; ++lane) {
      const unsigned block = ((4 * (word % depth)) + (lane % 4)) * product_.scales / (4 * depth);
      codes[lane] = (source[0][(lane / 4 * 4) + member] >> (8 * ((byte + block) % 4))) & 0xFF;
    }
    if (product_.scalesAreE4m3 != 0)
      return convert<double>(widen(codes & 0x7F, formatOf(MatrixElement::E4m3)));
    const Words exponents = codes == 0xFF ? 0x7FF80000 : (codes + (1023 - 127)) << 20;
    return bitsAs<Lanes<double>>(convert<std::uint64_t>(exponents) << 32);
  }

  Sums start(const Words* words) const {
    if constexpr (!kOnBits) {
      if (kOnDoubles && product_.a == MatrixElement::F64)
        return {convert<T>(doublesIn(words)), convert<T>(doublesIn(words + 2))};
      if (product_.halfSums != 0)
        return {convert<T>(widenHalves(words[0])), convert<T>(widenHalves(words[0] >> 16))};
      if (!isInteger(product_.a))
        return {convert<T>(bitsAs<Floats>(words[0])), convert<T>(bitsAs<Floats>(words[1]))};
    }
    return {};
  }

  void finish(const Sums& sums, Words* words) const {
    if (kOnDoubles && product_.a == MatrixElement::F64) {
      storeDoubles(convert<double>(sums.even), words);
      storeDoubles(convert<double>(sums.odd), words + 2);
    } else if (kOnBits || isInteger(product_.a)) {
      addIntegers(sums.even, words[0]);
      addIntegers(sums.odd, words[1]);
    } else if (product_.halfSums != 0) {
      words[0] = narrowToHalves(convert<float>(sums.even)) | (narrowToHalves(convert<float>(sums.odd)) << 16);
    } else {
      words[0] = withGpuNans(convert<float>(sums.even));
      words[1] = withGpuNans(convert<float>(sums.odd));
    }
  }

  void addIntegers(Values values, Words& total) const {
    const auto addend = convert<std::int32_t>(values);
    total = product_.saturates != 0
                ? bitsAs<Words>(__builtin_elementwise_add_sat(bitsAs<Lanes<std::int32_t>>(total), addend))
                : total + bitsAs<Words>(addend);
  }

  Values multiplyAdd(Values a, Values b, Values sum) const {
    if constexpr (kOnBits) {
      Words bits = product_.a == MatrixElement::BitXor ? a ^ b : a & b;
      bits -= (bits >> 1) & 0x55555555;
      bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333);
      return sum + ((((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24);
    } else {
      return __builtin_elementwise_fma(a, b, sum);
    }
  }

  // What that member held of B in that step, for each lane's even or odd column.
  Values column(unsigned step, unsigned member, unsigned parity) const {
    const T* quad = reinterpret_cast<const T*>(&factors_.columns[step]) + (8 * member) + (4 * parity);
    return permute<32, placeInQuad>(loadBytes<Vector<T, 4>>(quad));
  }

  void addDense(unsigned row, std::array<Sums, RowTiles>& sums) const {
#pragma nounroll
    for (unsigned step = 0; step < rowSteps_; ++step) {
      forEachMember([&]<unsigned Member>() {
        const Values even = column(step, Member, 0);
        const Values odd = column(step, Member, 1);
        for (unsigned tile = 0; tile < RowTiles; ++tile) {
          const Values a = fromMember<Member>(factors_.rows[((row + tile) * rowSteps_) + step]);
          sums[tile] = {multiplyAdd(a, even, sums[tile].even), multiplyAdd(a, odd, sums[tile].odd)};
        }
      });
    }
  }

  // The metadata has two bits for each stored unit of A, which place it among four units of the whole row.
  // A unit is a byte for types of 8 bits or fewer, and 16 bits otherwise.
  void addSparse(unsigned row, Sums& sums) const {
    const unsigned bitsLog2 = 5 - perWordLog2_;
    const bool wide = bitsLog2 >= 4;
    const unsigned unitLog2 = wide ? 4 : 3;
    const unsigned perWord = 1U << perWordLog2_;
    const unsigned selector = product_.selectorOrRounding;
    Words metadata{};
    for (unsigned stored = 0; stored < 4 * rowSteps_; ++stored) {
      const unsigned word = stored / 4 >> perWordLog2_;
      if (stored % (4 * perWord) == 0) {
        const unsigned holder = wide ? (selector * rowDepth(product_)) + word : (2 * (selector + word)) + row;
        metadata = fromAnyMember(*operands_.metadata, holder) >> (wide ? 16 * row : 0);
      }
      const unsigned position = stored << bitsLog2;
      const unsigned unit = position >> unitLog2;
      const Words places = metadata >> (2 * (unit & (wide ? 7 : 15)));
      const auto candidate = [&](unsigned place, unsigned parity) {
        const unsigned k =
            ((((unit / 2 * 4) + place) << unitLog2) + (position & ((1U << unitLog2) - 1))) >> bitsLog2;
        return column(((k / 4) & -perWord) + (k & (perWord - 1)), (k >> perWordLog2_) % 4, parity);
      };
      // Choosing, where multiplying by zeros would turn an infinity that is not used into a NaN.
      const auto chosen = [&](unsigned parity) {
        using Mask = std::conditional_t<kOnDoubles, std::uint64_t, std::uint32_t>;
        const auto wanted = convert<Mask>(places);
        const Values low = (wanted & 1) == 0 ? candidate(0, parity) : candidate(1, parity);
        const Values high = (wanted & 1) == 0 ? candidate(2, parity) : candidate(3, parity);
        return (wanted & 2) == 0 ? low : high;
      };
      const Values held = factors_.rows[(row * rowSteps_) + (word * perWord) + (stored & (perWord - 1))];
      const Values a = fromAnyMember(held, (stored >> perWordLog2_) % 4);
      sums.even = multiplyAdd(a, chosen(0), sums.even);
      sums.odd = multiplyAdd(a, chosen(1), sums.odd);
    }
  }

  template <typename Source>
  static Source fromAnyMember(Source source, unsigned member) {
    if (member < 2) return member == 0 ? fromMember<0>(source) : fromMember<1>(source);
    return member == 2 ? fromMember<2>(source) : fromMember<3>(source);
  }

  abi::Product product_;
  Operands operands_;
  Factors<T>& factors_;
  unsigned perWordLog2_;  // of the elements in a word
  unsigned rowSteps_;     // values that a lane holds along a row of A
  unsigned columnSteps_;
};

// Most products are of this kind. With the details constant, all the choices above fold away.
template <MatrixElement Element, unsigned RowTiles>
bool multiplyIfCommon(abi::Product product, const Operands& operands, Scratch& scratch) {
  if (product.a != Element || product.rowTiles != 2 || product.depthLog2 != 1 || product.sparse != 0 ||
      product.negates != 0)
    return false;
  const abi::Product known{.a = Element,
                           .b = Element,
                           .rowTiles = 2,
                           .lastColumnTile = product.lastColumnTile,
                           .depthLog2 = 1,
                           .halfSums = product.halfSums};
  Multiplier<float, RowTiles>(known, operands, scratch.singles).run();
  return true;
}

// `RowTiles` is 2 where the processor has the registers for it, and otherwise 1.
template <unsigned RowTiles>
void multiplySinglesOrBits(abi::Product product, const Operands& operands, Scratch& scratch) {
  if (multiplyIfCommon<MatrixElement::F16, RowTiles>(product, operands, scratch) ||
      multiplyIfCommon<MatrixElement::Bf16, RowTiles>(product, operands, scratch)) {
    return;
  }
  if (product.a >= MatrixElement::BitAnd) {
    product.sparse = 0;
    Multiplier<std::uint32_t>(product, operands, scratch.bits).run();
  } else {
    Multiplier<float>(product, operands, scratch.singles).run();
  }
}

template <unsigned RowTiles>
void multiplyInWarp(std::uint32_t detail, Words* words, WarpMemory /*memory*/, Scratch& scratch) {
  const auto product = bitsAs<abi::Product>(detail);
  const bool ofDoubles = product.a == MatrixElement::F64;
  const unsigned tileWords = ofDoubles ? 2 : 1;
  const Words* a = words + sumWords(product);
  const Words* b = a + (tileWords * product.rowTiles * rowDepth(product));
  const Words* metadata = b + (tileWords * (product.lastColumnTile + 1) << product.depthLog2);
  const Operands operands{words, a, b, metadata, metadata + product.sparse};
  if (!ofDoubles && product.scales == 0) {
    multiplySinglesOrBits<RowTiles>(product, operands, scratch);
    return;
  }
  // In the order of abi::Rounding. The arithmetic lies between loads and stores, which cannot pass the calls.
  constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const bool directed = ofDoubles && product.selectorOrRounding != 0;
  if (directed) std::fesetround(kModes[product.selectorOrRounding]);
  Multiplier<double>(product, operands, scratch.doubles).run();
  if (directed) std::fesetround(FE_TONEAREST);
}

}  // namespace nogpu::device::matrix
