#include "tile/verify.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "tile/cursor.hpp"
#include "tile/library.hpp"

namespace nogpu::tile {
namespace {

using Kind = Type::Kind;
using Values = std::span<const ValueId>;

template <typename T>
bool isOneOf(T value, std::initializer_list<T> choices) {
  return std::ranges::find(choices, value) != choices.end();
}

Type tileOf(Element element, Shape shape = {}) {
  return {.kind = Kind::Tile, .element = element, .shape = std::move(shape)};
}

bool isWord(Element element) { return element.is(Scalar::I32) || element.is(Scalar::I64); }
bool hasIntegerArithmetic(Element element) { return element.isInteger() && !element.is(Scalar::I4); }

bool suits(AtomicMode mode, Element element) {
  if (mode == AtomicMode::FloatAdd) return element.hasArithmetic();
  return isWord(element) || (mode == AtomicMode::Exchange && element.hasArithmetic() && element.bits() >= 32);
}

bool accumulates(Scalar factor, Scalar sum) {
  if (factor == Scalar::F64 || sum == Scalar::F64) return factor == sum;
  if (sum == Scalar::F16) return isOneOf(factor, {Scalar::F16, Scalar::E4m3, Scalar::E5m2, Scalar::E2m1});
  return sum == Scalar::F32;
}

// The operations that a terminator can leave.
struct Surroundings {
  const Operation* parent = nullptr;
  const Operation* loop = nullptr;
  bool inReduction = false;
};

void verifyRegion(const Region& region, std::size_t offset, const Kernel& kernel, const Module& module,
                  Surroundings around);

// The rules of one operation.
class Rules {
 public:
  Rules(const Operation& operation, const Kernel& kernel, const Module& module, Surroundings around)
      : op_(operation), kernel_(kernel), module_(module), around_(around) {}

  void check() const {
    switch (op_.info->family) {
      case Family::FloatMap:
      case Family::IntegerMap:
        return checkMap();
      case Family::Conversion:
        return checkConversion();
      case Family::Shaping:
        return checkShaping();
      case Family::Source:
        return checkSource();
      case Family::Reduction:
        return checkReduction();
      case Family::Product:
        return checkProduct();
      case Family::Control:
        return checkControl();
      case Family::Terminator:
        return checkTerminator();
      case Family::View:
        return checkView();
      case Family::ViewAccess:
        return checkViewAccess();
      case Family::PointerAccess:
        return checkPointerAccess();
      case Family::Effect:
        return checkEffect();
      case Family::Call:
        return checkCall();
      case Family::Declaration:
        require(false, "it cannot stand inside a kernel");
    }
  }

 private:
  bool is(Opcode opcode) const { return op_.opcode() == opcode; }
  const Type& type(ValueId value) const { return *kernel_.types[value]; }

  std::string describeAll(Values values) const {
    std::string text;
    for (const ValueId value : values) text += (text.empty() ? "" : ", ") + describe(type(value));
    return text;
  }

  void require(bool holds, std::string_view rule) const {
    if (holds) return;
    rejectAt(op_.offset,
             fmt::format("{}({}) -> ({}): {}", op_.info->name, describeAll(op_.operands),
                         describeAll(op_.results), rule),
             op_.location);
  }

  const Type& tile(ValueId value) const {
    require(type(value).isTile(), "a tile was expected");
    return type(value);
  }
  const Type& tileAt(Values values, std::size_t index) const {
    require(index < values.size(), "an operand or a result is missing");
    return tile(values[index]);
  }
  const Type& operand(std::size_t index) const { return tileAt(op_.operands, index); }
  const Type& result(std::size_t index = 0) const { return tileAt(op_.results, index); }

  void expect(const Type& given, const Type& wanted) const {
    if (given != wanted) require(false, fmt::format("{} should be {}", describe(given), describe(wanted)));
  }

  void expectAll(Values given, Values wanted) const {
    require(given.size() == wanted.size(), "it has the wrong number of values");
    for (std::size_t i = 0; i < given.size(); ++i) expect(type(given[i]), type(wanted[i]));
  }

  void requireIndexes(Values values) const {
    for (const ValueId value : values)
      require(hasIntegerArithmetic(tile(value).element) && tile(value).shape.empty(),
              "an index is a scalar integer");
  }

  void requireTokensFrom(std::size_t first) const {
    require(op_.results.size() >= first, "a result is missing");
    for (const ValueId value : Values(op_.results).subspan(first))
      require(type(value).kind == Kind::Token, "a token was expected");
  }

  std::size_t dimension(const Type& source) const {
    require(op_.numbers[0] >= 0 && std::cmp_less(op_.numbers[0], source.shape.size()),
            "it has no such dimension");
    return op_.numbers[0];
  }

  void requireRounding(std::initializer_list<Rounding> allowed, bool alsoDirected) const {
    require(
        !op_.rounding || (alsoDirected && *op_.rounding <= Rounding::Up) || isOneOf(*op_.rounding, allowed),
        "it does not have this rounding mode");
  }

  void checkMap() const {
    const Element element = result().element;
    for (const ValueId value : op_.operands) expect(type(value), result());
    if (op_.info->family == Family::IntegerMap) {
      require(hasIntegerArithmetic(element), "it works on integers");
      return requireRounding({Rounding::Zero, Rounding::Down, Rounding::Up}, false);
    }
    require(element.hasArithmetic(), "it works on f16, bf16, f32 and f64");
    require(element.is(Scalar::F32) || (!op_.flushesSubnormals() && op_.rounding != Rounding::Approximate),
            "flush_to_zero and approx are only for f32");
    const bool isFunction = is(Opcode::Exp) || is(Opcode::TanH);
    if (is(Opcode::Sqrt)) return requireRounding({Rounding::Approximate}, true);
    if (isFunction || is(Opcode::DivF))
      return requireRounding({Rounding::Approximate, Rounding::Full}, !isFunction);
    requireRounding({}, true);
  }

  bool converts(Element from, Element to) const {
    switch (op_.opcode()) {
      case Opcode::Bitcast:
        return !from.isPointer && !to.isPointer && from.bits() == to.bits();
      case Opcode::CmpF:
        return from.hasArithmetic() && operand(1).element == from && to.is(Scalar::I1);
      case Opcode::CmpI:
        return hasIntegerArithmetic(from) && operand(1).element == from && to.is(Scalar::I1);
      case Opcode::ExtI:
        return from.isInteger() && to.isInteger() && to.bits() > from.bits();
      case Opcode::TruncI:
        return from.isInteger() && to.isInteger() && to.bits() < from.bits();
      case Opcode::FToF:
        return from.isFloat() && to.isFloat();
      case Opcode::FToI:
        return from.isFloat() && hasIntegerArithmetic(to);
      case Opcode::IToF:
        return hasIntegerArithmetic(from) && to.isFloat();
      case Opcode::IntToPtr:
        return from.is(Scalar::I64) && to.isPointer;
      case Opcode::PtrToInt:
        return from.isPointer && to.is(Scalar::I64);
      case Opcode::PtrToPtr:
        return from.isPointer && to.isPointer;
      case Opcode::Offset:
        return from.isPointer && from == to && hasIntegerArithmetic(operand(1).element);
      case Opcode::FPowI:
        return from.hasArithmetic() && from == to && hasIntegerArithmetic(operand(1).element);
      default:
        return from.is(Scalar::I1) && operand(1).element == to && operand(2).element == to;
    }
  }

  void checkConversion() const {
    for (const ValueId value : op_.operands)
      require(tile(value).shape == result().shape, "the shapes differ");
    require(converts(operand(0).element, result().element), "it does not work on these types");
    if (is(Opcode::FToI)) return requireRounding({Rounding::ToInteger, Rounding::Zero}, false);
    if (is(Opcode::FToF)) return checkFloatRounding(operand(0).element, result().element);
    requireRounding({Rounding::NearestEven}, false);
  }

  void checkFloatRounding(Element from, Element to) const {
    using enum Rounding;
    if (to.is(Scalar::E8m0)) return requireRounding({Zero, Up}, false);
    if (to.bits() <= 8) return requireRounding({NearestEven}, false);
    if (from.is(Scalar::F64) && to.is(Scalar::F32)) return requireRounding({}, true);
    if (from.bits() < to.bits() || to.is(Scalar::F32)) return requireRounding({NearestAway}, true);
    if (from.is(Scalar::F32) && to.is(Scalar::Tf32))
      return requireRounding({NearestEven, Zero, NearestAway}, false);
    requireRounding({NearestEven, Zero}, false);
  }

  void checkSlice(const Type& part, const Type& whole, std::size_t firstIndex) const {
    require(part.shape.size() == whole.shape.size() &&
                op_.operands.size() == firstIndex + part.shape.size() &&
                std::ranges::equal(part.shape, whole.shape, std::less_equal()),
            "the slice does not fit the tile");
    requireIndexes(Values(op_.operands).subspan(firstIndex));
  }

  void checkShaping() const {
    if (is(Opcode::Assume)) return expectAll(op_.operands, op_.results);
    const Type& from = operand(0);
    const Type& to = result();
    requireTokensFrom(1);
    if (is(Opcode::Pack) || is(Opcode::Unpack)) {
      const Element number = (is(Opcode::Pack) ? from : to).element;
      return require((is(Opcode::Pack) ? to : from).element.is(Scalar::I8) && !number.isPointer &&
                         from.count() * from.element.bits() == to.count() * to.element.bits(),
                     "the bytes must be as many as the numbers fill");
    }
    require(from.element == to.element, "the element types differ");
    Shape shape = from.shape;
    switch (op_.opcode()) {
      case Opcode::Reshape:
        return require(from.count() == to.count(), "the sizes differ");
      case Opcode::Broadcast:
        return require(std::ranges::equal(shape, to.shape, [](auto a, auto b) { return a == 1 || a == b; }),
                       "only an extent of 1 can grow");
      case Opcode::Extract:
        return checkSlice(to, from, 1);
      case Opcode::Insert:
        expect(operand(1), to);
        return checkSlice(from, to, 2);
      case Opcode::Cat:
        expect(operand(1), from);
        shape[dimension(from)] *= 2;
        break;
      default:
        std::iota(shape.begin(), shape.end(), 0);
        require(std::ranges::is_permutation(shape, op_.numbers), "it needs a permutation of the dimensions");
        for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = from.shape[op_.numbers[i]];
    }
    expect(to, tileOf(from.element, shape));
  }

  void checkSource() const {
    const Type& made = result();
    switch (op_.opcode()) {
      case Opcode::Constant:
        return require(!decodeConstant(made, op_.text).empty(), "the value does not suit the type");
      case Opcode::Iota:
        return require(hasIntegerArithmetic(made.element), "it makes integers");
      case Opcode::GetGlobal:
        require(module_.findGlobal(op_.text) != nullptr, fmt::format("there is no global '{}'", op_.text));
        break;
      case Opcode::Alloca:
        require(op_.numbers[0] >= 0 && op_.numbers[0] <= kMostElements && op_.numbers[1] <= kMostElements &&
                    op_.numbers[1] > 0 && std::has_single_bit(static_cast<std::uint64_t>(op_.numbers[1])),
                "its size or its alignment is out of range");
        break;
      default:
        for (const ValueId value : op_.results) expect(type(value), tileOf({Scalar::I32}));
        return;
    }
    require(made.element.isPointer && made.shape.empty(), "it makes one pointer");
  }

  void enter(const Region& region, Surroundings around) const {
    verifyRegion(region, op_.offset, kernel_, module_, around);
  }

  void checkReduction() const {
    const std::size_t count = op_.operands.size();
    Shape shape = operand(0).shape;
    const std::size_t along = dimension(operand(0));
    if (is(Opcode::Reduce)) shape.erase(shape.begin() + along);
    require(op_.regions.size() == 1 && op_.regions[0].arguments.size() == 2 * count &&
                op_.results.size() == count && op_.attributes.size() == count,
            "each operand needs a result, an identity and two arguments of the body");
    for (std::size_t i = 0; i < count; ++i) {
      const Element element = operand(i).element;
      require(operand(i).shape == operand(0).shape, "the shapes differ");
      require(op_.attributes[i].element == element, "an identity has the wrong type");
      expect(result(i), tileOf(element, shape));
      for (const ValueId argument : Values(op_.regions[0].arguments).subspan(2 * i, 2))
        expect(type(argument), tileOf(element));
    }
    enter(op_.regions[0], {&op_, nullptr, true});
  }

  void checkProduct() const {
    const Type& a = operand(0);
    const Type& b = operand(1);
    const Type& sum = operand(2);
    expect(result(), sum);
    const std::size_t rank = sum.shape.size();
    require((rank == 2 || rank == 3) && a.shape.size() == rank, "it multiplies tiles of 2 or 3 dimensions");
    const auto shapeWith = [&](std::size_t index, std::int64_t extent) {
      Shape shape = sum.shape;
      shape[index] = extent;
      return shape;
    };
    const std::int64_t depth = a.shape.back();
    expect(a, tileOf(a.element, shapeWith(rank - 1, depth)));
    expect(b, tileOf(a.element, shapeWith(rank - 2, depth)));
    require(is(Opcode::MmaI) ? a.element.is(Scalar::I8) && sum.element.is(Scalar::I32)
                             : a.element.isFloat() && sum.element.isFloat() &&
                                   accumulates(a.element.scalar, sum.element.scalar),
            "these factors and this sum do not go together");
    if (!is(Opcode::MmaFScaled)) return;
    const Type& scales = operand(3);
    require(scales.element.isFloat() && scales.element.bits() == 8 && a.element.bits() <= 8 &&
                scales.shape.size() == rank && scales.shape.back() <= depth,
            "the scales do not suit the factors");
    expect(scales, tileOf(scales.element, shapeWith(rank - 1, scales.shape.back())));
    expect(operand(4), tileOf(scales.element, shapeWith(rank - 2, scales.shape.back())));
  }

  static Values carriedBy(const Operation& loop) {
    return Values(loop.operands).subspan(loop.opcode() == Opcode::For ? 3 : 0);
  }

  void checkControl() const {
    const auto requireCarriable = [&](Values values) {
      for (const ValueId value : values)
        require(type(value).isTile() || type(value).kind == Kind::Token, "it cannot pass on a view");
    };
    requireCarriable(op_.operands);
    requireCarriable(op_.results);
    require(op_.regions.size() == (is(Opcode::If) ? 2 : 1), "it has the wrong number of regions");
    if (is(Opcode::If)) {
      expect(operand(0), tileOf({Scalar::I1}));
      for (const Region& region : op_.regions) {
        require(region.arguments.empty(), "its regions take no arguments");
        if (!region.operations.empty() || !op_.results.empty())
          enter(region, {&op_, around_.loop, around_.inReduction});
      }
      return;
    }
    Values arguments = op_.regions[0].arguments;
    if (is(Opcode::For)) {
      for (const std::size_t bound : {0, 1, 2}) expect(operand(bound), tileAt(arguments, 0));
      requireIndexes(arguments.first(1));
      arguments = arguments.subspan(1);
      expectAll(op_.results, arguments);
    }
    expectAll(carriedBy(op_), arguments);
    enter(op_.regions[0], {&op_, &op_, around_.inReduction});
  }

  void checkTerminator() const {
    const Operation* parent = around_.parent;
    const Operation* loop = around_.loop;
    require(op_.results.empty(), "it has no results");
    if (is(Opcode::Return))
      return require(op_.operands.empty() && !around_.inReduction, "it cannot return here");
    if (is(Opcode::Yield)) {
      require(parent != nullptr && parent != loop, "it ends only an if, a reduce or a scan");
      if (parent->opcode() == Opcode::If) return expectAll(op_.operands, parent->results);
      require(op_.operands.size() == parent->operands.size(), "it has the wrong number of values");
      for (std::size_t i = 0; i < op_.operands.size(); ++i)
        expect(operand(i), tileOf(type(parent->operands[i]).element));
      return;
    }
    require(loop != nullptr && (is(Opcode::Continue) || loop->opcode() == Opcode::Loop),
            "it has no loop to leave");
    expectAll(op_.operands, is(Opcode::Continue) ? carriedBy(*loop) : loop->results);
  }

  void checkView() const {
    const Type& source = type(op_.operands[0]);
    if (is(Opcode::GetTensorShape) || is(Opcode::GetIndexSpaceShape)) {
      require(is(Opcode::GetTensorShape) ? source.kind == Kind::TensorView : source.isTiledView(),
              "it takes another kind of view");
      require(op_.results.size() == source.extents.size(), "it gives one result for each dimension");
      return requireIndexes(op_.results);
    }
    require(op_.results.size() == 1, "it makes one view");
    const Type& view = type(op_.results[0]);
    const Type tensor{
        .kind = Kind::TensorView, .element = view.element, .extents = view.extents, .strides = view.strides};
    if (!is(Opcode::MakeTensorView)) {
      const Kind strided = is(Opcode::MakeStridedView) ? Kind::StridedView : Kind::GatherScatterView;
      require(view.kind == (is(Opcode::MakePartitionView) ? Kind::PartitionView : strided),
              "it makes another kind of view");
      return expect(source, tensor);
    }
    expect(view, tensor);
    expect(source, tileOf({view.element.scalar, true, view.element.kind}));
    const Values extents = Values(op_.operands).subspan(1);
    require(std::cmp_equal(std::ranges::count(view.extents, kDynamic), extents.size()) &&
                std::cmp_equal(std::ranges::count(view.strides, kDynamic), op_.indices.size()),
            "it needs an operand for each dynamic extent and stride");
    requireIndexes(extents);
    requireIndexes(op_.indices);
  }

  void checkMemoryOrder(PointerKind kind, bool reads, bool writes) const {
    const bool isMultimem = op_.opcode() >= Opcode::MultimemLoadReduce;
    require((kind == PointerKind::Multicast) == isMultimem,
            "multicast pointers and multimem operations go only with each other");
    require(op_.scope.has_value() == (op_.order != MemoryOrder::Weak), "only a weak access has no scope");
    require((reads || op_.order != MemoryOrder::Acquire) && (writes || op_.order != MemoryOrder::Release) &&
                ((reads && writes) || op_.order != MemoryOrder::AcquireRelease),
            "it does not have this memory order");
  }

  void checkViewAccess() const {
    const Type& view = type(*op_.view);
    require(view.isTiledView() && op_.indices.size() == view.shape.size() &&
                (op_.inbounds.empty() || op_.inbounds.size() == view.shape.size()),
            "it needs a tiled view, and an index for each dimension");
    for (std::size_t i = 0; i < op_.indices.size(); ++i) {
      if (i != view.sparseDimension) {
        requireIndexes({&op_.indices[i], 1});
      } else {
        const Type& rows = tile(op_.indices[i]);
        require(hasIntegerArithmetic(rows.element) && rows.shape == Shape{view.shape[i]},
                "the sparse dimension needs an index for each row");
      }
    }
    const Element element{view.element.scalar};
    const bool reads = op_.operands.empty();
    expect(reads ? result() : operand(0), tileOf(element, view.shape));
    requireTokensFrom(reads ? 1 : 0);
    checkMemoryOrder(view.element.kind, reads || is(Opcode::AtomicRedView), !reads);
    require(element.bits() != 4 || std::ranges::count(view.strides, 1) > 0,
            "a tensor of 4-bit elements needs a static stride of 1");
    if (is(Opcode::AtomicRedView)) require(suits(op_.mode, element), "this operation does not suit the type");
    if (view.element.kind != PointerKind::Multicast) return;
    const bool takesExtremes = reads && element.bits() == 16 && op_.reduction <= MultimemReduction::Max;
    require(view.kind == Kind::PartitionView, "it takes a partition view");
    require(isWord(element) ||
                (element.hasArithmetic() && (op_.reduction == MultimemReduction::Add || takesExtremes)),
            "this operation does not suit the type");
  }

  void checkPointerAccess() const {
    const Type& pointers = operand(0);
    require(pointers.element.isPointer, "it takes pointers");
    const Type values = tileOf({pointers.element.scalar}, pointers.shape);
    const bool reads = !is(Opcode::StorePtr);
    require(values.element.bits() != 4, "4-bit elements are reached only through views");
    for (const ValueId value : Values(op_.operands).subspan(1)) expect(type(value), values);
    if (reads) expect(result(), values);
    if (op_.padding) expect(type(*op_.padding), values);
    if (op_.mask) expect(type(*op_.mask), tileOf({Scalar::I1}, pointers.shape));
    requireTokensFrom(reads ? 1 : 0);
    checkMemoryOrder(pointers.element.kind, reads, !is(Opcode::LoadPtr));
    if (is(Opcode::AtomicCas) || is(Opcode::AtomicRmw)) {
      require(suits(is(Opcode::AtomicCas) ? AtomicMode::Exchange : op_.mode, values.element),
              "this operation does not suit the type");
    }
  }

  void checkEffect() const {
    requireTokensFrom(0);
    for (const ValueId value : op_.operands)
      require(tile(value).element.is(Scalar::I1) || !is(Opcode::Assert), "it takes truth values");
  }

  void checkCall() const {
    require(module_.isPreview, "the header does not mark the module as using preview features");
    const auto* callee = std::ranges::find(kLibraryFunctions, op_.text, &LibraryFunction::name);
    if (callee == kLibraryFunctions.end()) {
      std::string known;
      for (const LibraryFunction& function : kLibraryFunctions) known += fmt::format(" {}", function.name);
      throw BytecodeError(
          CUDA_ERROR_NOT_FOUND,
          fmt::format("the kernel calls '{}' ({}), and nogpu cannot link NVIDIA's tile libraries. "
                      "Its own has only:{}",
                      op_.text, describePlace(op_), known),
          op_.location);
    }
    const auto withoutTokens = [&](std::vector<ValueId> values) {
      std::erase_if(values, [&](ValueId value) { return type(value).kind == Kind::Token; });
      return values;
    };
    const std::vector<ValueId> operands = withoutTokens(op_.operands);
    const Element element = tileAt(operands, 0).element;
    require(std::ranges::any_of(kLibraryScalars, [&](Scalar scalar) { return element.is(scalar); }),
            fmt::format("{} works on i32, i64, f32 and f64", op_.text));
    // Tile C++ passes an operand for each result, and cuTile Python does not.
    const std::vector<ValueId> results = withoutTokens(op_.results);
    const Type& given = tileAt(results, 0);
    const bool fits =
        callee->reduces ? given.element == element && given.count() == 1 : given == type(operands[0]);
    require(fits && results.size() == 1 && operands.size() <= 2 &&
                (operands.size() == 1 || type(operands[1]) == given),
            fmt::format("{} takes a tile and gives {}", op_.text,
                        callee->reduces ? "one element" : "one like it"));
  }

  const Operation& op_;
  const Kernel& kernel_;
  const Module& module_;
  Surroundings around_;
};

void verifyRegion(const Region& region, std::size_t offset, const Kernel& kernel, const Module& module,
                  Surroundings around) {
  if (region.operations.empty()) rejectAt(offset, "a region is empty");
  for (const Operation& operation : region.operations) {
    if ((operation.info->family == Family::Terminator) != (&operation == &region.operations.back()))
      rejectAt(operation.offset, "a region has one terminator, at its end", operation.location);
    Rules(operation, kernel, module, around).check();
  }
}

}  // namespace

void verify(const Kernel& kernel, const Module& module) {
  verifyRegion(kernel.body, kernel.offset, kernel, module, {});
}

}  // namespace nogpu::tile
