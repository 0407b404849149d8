// reduce, scan and the matrix products.

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/llvm/tile/lowering.hpp"

namespace nogpu::codegen::tiles {
using namespace llvm;
using tile::Family;

namespace {

// Whether it can take a vector for each scalar.
bool worksOnVectors(const Lowering& lowering, const tile::Region& body) {
  return all_of(drop_end(body.operations), [&](const Operation& operation) {
    const bool isLanewise =
        is_contained({Family::FloatMap, Family::IntegerMap, Family::Conversion}, operation.info->family) ||
        is_contained({Opcode::Constant, Opcode::Reshape, Opcode::Broadcast, Opcode::Assume},
                     operation.opcode());
    return isLanewise && lowering.typeOf(operation.results[0]).count() == 1;
  });
}

// The operands as `outer` runs of `length` rows, each of `inner` elements. It combines rows.
class Reduction {
 public:
  Reduction(Lowering& lowering, const Operation& operation)
      : lowering_(lowering), tiles_(lowering.tiles()), builder_(lowering.builder()), operation_(operation) {
    const Shape& shape = lowering.typeOf(operation.operands[0]).shape;
    length_ = shape[operation.numbers[0]];
    inner_ = std::uint64_t{1} << bitsBelow(shape, operation.numbers[0]);
    outer_ = tile::countOf(shape) / (length_ * inner_);
    for (const ValueId value : operation.operands) sources_.push_back(lowering.tile(value));
    for (const ValueId value : operation.results)
      results_.push_back(tiles_.allocate(lowering.typeOf(value).element, lowering.typeOf(value).count()));
  }

  void emit() {
    // Several vectors at a time hide the latency of combining them.
    const unsigned vectors = sources_.size() == 1 && sources_[0].cost < 8 ? 4 : 2;
    const unsigned widest = worksOnVectors(lowering_, operation_.regions[0]) ? vectors * tiles_.lanes() : 1;
    const bool scans = operation_.opcode() == Opcode::Scan;
    const unsigned lanes = std::min<std::uint64_t>(widest, scans ? inner_ : length_ * inner_);
    const unsigned columns = std::min<std::uint64_t>(lanes, inner_);
    if (lanes == 1) {
      for (Tile& source : sources_) source = tiles_.reusable(source);
    }
    tiles_.repeat(outer_, 1, [&](Value* run) {
      tiles_.repeat(inner_, columns, [&](Value* column) {
        const Val first = Val(builder_, run) * (length_ * inner_) + Val(builder_, column);
        if (scans) return scan(first, lanes);
        writeResults(Val(builder_, run) * inner_ + Val(builder_, column), reduce(first, lanes, columns));
      });
    });
    for (const auto [value, result] : zip(operation_.results, results_)) lowering_.define(value, result);
  }

 private:
  Values identities(unsigned lanes) const {
    constexpr unsigned kTf32UnusedBits = 13;
    Values values;
    for (const tile::Attribute& identity : operation_.attributes) {
      const unsigned shift = identity.element->is(Scalar::Tf32) ? kTf32UnusedBits : 0;
      values.push_back(tiles_.splat(tiles_.fromBits(*identity.element, identity.bits << shift), lanes));
    }
    return values;
  }

  // The body of a scan takes the accumulator first, and that of a reduce takes it second.
  Values combine(const Values& earlier, const Values& later) {
    const bool scans = operation_.opcode() == Opcode::Scan;
    Values arguments;
    for (const auto [a, b] : zip(earlier, later)) arguments.append({scans ? a : b, scans ? b : a});
    return lowering_.apply(operation_.regions[0], arguments);
  }

  Values readSources(Val index, unsigned lanes) {
    Values values;
    for (const Tile& source : sources_) values.push_back(tiles_.read(source, {index.ir(), lanes}));
    return values;
  }

  void writeResults(Val index, const Values& values) {
    for (const auto [result, value] : zip(results_, values))
      tiles_.write(result.element, result.memory, index.ir(), value);
  }

  Values part(const Values& vectors, unsigned first, unsigned lanes) {
    Values parts;
    for (Value* vector : vectors) {
      parts.push_back(lanes == 1
                          ? builder_.CreateExtractElement(vector, first)
                          : builder_.CreateShuffleVector(vector, createSequentialMask(first, lanes, 0)));
    }
    return parts;
  }

  // Sums of sums lose far less than one long sum does, which matters for 16-bit floats.
  Values accumulate(Val first, std::uint64_t span, std::uint64_t step, unsigned lanes) {
    const std::uint64_t longest = sources_[0].element.isFloat() && sources_[0].element.bits() <= 16 ? 4 : 64;
    const std::uint64_t stride = std::max(step, span / longest);
    return tiles_.fold(span, stride, identities(lanes), [&](Value* offset, const Values& soFar) -> Values {
      const Val start = first + Val(builder_, offset);
      Values next = stride == step ? readSources(start, lanes) : accumulate(start, stride, step, lanes);
      if (stride == span) return next;
      // As on a GPU, the identity takes no part: the maximum of NaNs is a NaN.
      Values combined = combine(soFar, next);
      Value* isFirst = builder_.CreateIsNull(offset);
      for (auto [value, alone] : zip(combined, next)) value = builder_.CreateSelect(isFirst, alone, value);
      return combined;
    });
  }

  // A vector may hold several rows, which are combined last.
  Values reduce(Val first, unsigned lanes, unsigned columns) {
    Values values = accumulate(first, length_ * inner_, std::max<std::uint64_t>(lanes, inner_), lanes);
    for (unsigned half = lanes / 2; half >= columns; half /= 2)
      values = combine(part(values, 0, half), part(values, half, half));
    return values;
  }

  void scan(Val first, unsigned lanes) {
    tiles_.fold(length_, 1, identities(lanes), [&](Value* trip, const Values& soFar) {
      const Val row = Val(builder_, trip) ^ (operation_.reverse ? length_ - 1 : 0);
      const Val index = first + row * inner_;
      const Values prefixes = combine(soFar, readSources(index, lanes));
      writeResults(index, prefixes);
      return prefixes;
    });
  }

  Lowering& lowering_;
  Tiles& tiles_;
  IRBuilderBase& builder_;
  const Operation& operation_;
  std::uint64_t outer_;
  std::uint64_t length_;
  std::uint64_t inner_;
  std::vector<Tile> sources_;
  std::vector<Tile> results_;
};

// sum + a * b. A block of the result stays in registers for the whole depth, and the columns of b that it
// needs are first copied side by side, so that they stay in the nearest cache.
class Product {
 public:
  Product(Lowering& lowering, const Operation& operation)
      : lowering_(lowering), tiles_(lowering.tiles()), builder_(lowering.builder()), operation_(operation) {
    const tile::Type& sum = lowering.typeOf(operation.operands[2]);
    element_ = sum.element.is(Scalar::F16) ? Element{Scalar::F32} : sum.element;
    width_ = sum.shape.back();
    height_ = sum.shape[sum.shape.size() - 2];
    batches_ = sum.count() / (width_ * height_);
    depth_ = lowering.typeOf(operation.operands[0]).shape.back();
    const unsigned registers = lowering.options().unit.registers;
    lanes_ = std::min<std::int64_t>(tiles_.lanes() * sizeof(float) / element_.bytes(), width_);
    vectors_ = std::min<std::int64_t>(registers / 8, width_ / lanes_);
    rows_ = std::min<std::int64_t>(std::min(registers / 2 / vectors_, 8U), height_);
  }

  void emit() {
    const Tile a = tiles_.inMemory(factor(0));
    const Tile b = factor(1);
    const Tile& given = lowering_.tile(operation_.operands[2]);
    const Tile sum = tiles_.reusable(convertFloats(tiles_, given, element_.scalar));
    const bool inPlace = sum.memory != nullptr && lowering_.mayOverwrite(operation_.operands[2]);
    const Tile result = inPlace ? sum : tiles_.allocate(element_, sum.count);
    const std::int64_t columns = vectors_ * lanes_;
    const Tile panel = tiles_.allocate(element_, depth_ * columns);
    tiles_.repeat(batches_, 1, [&](Value* batch) {
      tiles_.repeat(width_, columns, [&](Value* column) {
        pack(panel, b, val(batch) * (depth_ * width_) + val(column));
        tiles_.repeat(height_, rows_, [&](Value* rowInBatch) {
          const Val row = val(batch) * height_ + val(rowInBatch);
          multiplyBlock(a, row * depth_, panel, sum, result, row * width_ + val(column));
        });
      });
    });
    lowering_.define(operation_.results[0], convertFloats(tiles_, result, given.element.scalar));
  }

 private:
  Val val(Value* value) const { return {builder_, value}; }

  Tile factor(std::size_t which) {
    const Tile& given = lowering_.tile(operation_.operands[which]);
    if (operation_.opcode() == Opcode::MmaI) {
      const bool isSigned = which == 0 ? operation_.isSigned : operation_.secondIsSigned;
      return tiles_.map(element_, given,
                        [isSigned](ArrayRef<Val> x) { return x[0].withSign(isSigned).resize(32); });
    }
    Tile numbers = convertFloats(tiles_, given, element_.scalar);
    if (operation_.opcode() != Opcode::MmaFScaled) return numbers;
    const Tile scales =
        convertFloats(tiles_, lowering_.tile(operation_.operands[3 + which]), element_.scalar);
    const std::int64_t inner = which == 0 ? 1 : width_;
    const auto runs = static_cast<std::int64_t>(scales.count / inner);
    const auto sharing = static_cast<std::int64_t>(numbers.count / scales.count);
    return tiles_.map(element_, {numbers, tiles_.broadcast(scales, {runs, 1, inner}, {runs, sharing, inner})},
                      [](ArrayRef<Val> x) { return x[0] * x[1]; });
  }

  void pack(const Tile& panel, const Tile& b, Val first) {
    const unsigned columns = vectors_ * lanes_;
    const unsigned step = b.memory != nullptr ? columns : lanes_;
    tiles_.repeat(depth_, 1, [&](Value* k) {
      tiles_.repeat(columns, step, [&](Value* column) {
        Value* elements = tiles_.read(b, {(first + val(k) * width_ + val(column)).ir(), step});
        tiles_.write(element_, panel.memory, (val(k) * columns + val(column)).ir(), elements);
      });
    });
  }

  void multiplyBlock(const Tile& a, Val firstOfA, const Tile& panel, const Tile& sum, const Tile& result,
                     Val corner) {
    const auto place = [&](std::size_t i) {
      return (corner + ((i / vectors_ * width_) + (i % vectors_ * lanes_))).ir();
    };
    // The given sum is added last. For floats that loses less, and for integers that addition saturates.
    Type* type = tiles_.typeOf(element_, lanes_);
    Values sums(rows_ * vectors_,
                element_.isFloat() ? ConstantFP::getNegativeZero(type) : Constant::getNullValue(type));
    sums = tiles_.fold(depth_, 1, sums, [&](Value* k, const Values& soFar) {
      lower::Vals columns;
      for (unsigned vector = 0; vector < vectors_; ++vector)
        columns.push_back(
            val(tiles_.read(panel, {(val(k) * (vectors_ * lanes_) + vector * lanes_).ir(), lanes_})));
      Values next;
      for (unsigned row = 0; row < rows_; ++row) {
        const Val x = val(tiles_.splat(tiles_.read(a, {(firstOfA + val(k) + row * depth_).ir(), 1}), lanes_));
        for (const Val y : columns) {
          const Val before = val(soFar[next.size()]);
          next.push_back((x.isFloat() ? fma(x, y, before) : x * y + before).ir());
        }
      }
      return next;
    });
    for (const auto [i, value] : enumerate(sums)) {
      const Val given = val(tiles_.read(sum, {place(i), lanes_}));
      const Val total =
          given.isFloat() ? given + val(value) : intrinsic(Intrinsic::sadd_sat, {given, val(value)});
      tiles_.write(element_, result.memory, place(i), total.ir());
    }
  }

  Lowering& lowering_;
  Tiles& tiles_;
  IRBuilderBase& builder_;
  const Operation& operation_;
  Element element_;
  std::int64_t batches_;
  std::int64_t height_;
  std::int64_t width_;
  std::int64_t depth_;
  // The block in registers.
  unsigned rows_;
  unsigned vectors_;
  unsigned lanes_;
};

}  // namespace

void emitReduction(Lowering& lowering, const Operation& operation) { Reduction(lowering, operation).emit(); }

void emitProduct(Lowering& lowering, const Operation& operation) { Product(lowering, operation).emit(); }

}  // namespace nogpu::codegen::tiles
