// Arithmetic, comparisons and conversions. Narrow floating-point types are computed as floats.

#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <cmath>
#include <numbers>

#include "codegen/llvm/lower/approximations.hpp"
#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/rounding.hpp"
#include "codegen/llvm/tile/functions.hpp"
#include "codegen/llvm/tile/lowering.hpp"

namespace nogpu::codegen::tiles {
using namespace llvm;
using abi::DoubleOperation;
using abi::Rounding;
using Sources = ArrayRef<Val>;

namespace {

constexpr unsigned kFunctionCost = 24;

ptx::Type formatOf(Scalar scalar) {
  static constexpr auto kFormats = std::to_array<std::pair<Scalar, ptx::Type>>({
      {Scalar::F16, ptx::Type::F16},
      {Scalar::Bf16, ptx::Type::Bf16},
      {Scalar::Tf32, ptx::Type::Tf32},
      {Scalar::E4m3, ptx::Type::E4m3},
      {Scalar::E5m2, ptx::Type::E5m2},
      {Scalar::E8m0, ptx::Type::Ue8m0},
      {Scalar::E2m1, ptx::Type::E2m1},
      {Scalar::E5m3, ptx::Type::Ue5m3},
  });
  return find_if(kFormats, [&](const auto& row) { return row.first == scalar; })->second;
}

Rounding roundingOf(const Operation& operation) {
  if (operation.rounding == tile::Rounding::Zero) return Rounding::Zero;
  if (operation.rounding == tile::Rounding::Down) return Rounding::Down;
  if (operation.rounding == tile::Rounding::Up) return Rounding::Up;
  return operation.rounding == tile::Rounding::NearestAway ? Rounding::NearestAway : Rounding::NearestEven;
}

bool isNearest(Rounding rounding) {
  return rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;
}

// The C library's function, where there is no vector code for the operation on that type.
const char* libraryFunction(Opcode opcode, Scalar scalar) {
  struct Row {
    Opcode opcode;
    const char* forDoubles;
    const char* forFloats = nullptr;
  };
  static constexpr auto kRows = std::to_array<Row>({
      {Opcode::Sin, "sin"},
      {Opcode::Cos, "cos"},
      {Opcode::Tan, "tan"},
      {Opcode::Atan2, "atan2", "atan2f"},
      {Opcode::FPowF, "pow"},
      {Opcode::RemF, "fmod", "fmodf"},
      {Opcode::FPowI, "pow"},
      {Opcode::Exp, "exp"},
      {Opcode::Exp2, "exp2"},
      {Opcode::Log, "log"},
      {Opcode::Log2, "log2"},
      {Opcode::SinH, "sinh"},
      {Opcode::CosH, "cosh"},
      {Opcode::TanH, "tanh"},
  });
  const auto* row = std::ranges::find(kRows, opcode, &Row::opcode);
  if (row == kRows.end()) return nullptr;
  return scalar == Scalar::F64 ? row->forDoubles : row->forFloats;
}

// Gives `function` scalars, one lane at a time.
Val byLane(Sources x, function_ref<Val(Sources)> function) {
  if (!x[0].type()->isVectorTy()) return function(x);
  IRBuilderBase& builder = x[0].builder();
  Value* result = PoisonValue::get(x[0].type());
  for (unsigned lane = 0; lane < lanesOf(result); ++lane) {
    lower::Vals scalars;
    for (const Val vector : x)
      scalars.push_back(vector.with(builder.CreateExtractElement(vector.ir(), lane)));
    result = builder.CreateInsertElement(result, function(scalars).ir(), lane);
  }
  return x[0].with(result);
}

Val callLibrary(const char* name, Sources x) {
  return byLane(x, [&](Sources scalars) {
    IRBuilderBase& builder = x[0].builder();
    Type* type = scalars[0].type();
    Values arguments;
    for (const Val scalar : scalars) arguments.push_back(scalar.ir());
    FunctionType* signature = FunctionType::get(type, SmallVector<Type*, 2>(arguments.size(), type), false);
    CallInst* call = builder.CreateCall(
        builder.GetInsertBlock()->getModule()->getOrInsertFunction(name, signature), arguments);
    call->setDoesNotAccessMemory();
    call->setDoesNotThrow();
    return x[0].with(call);
  });
}

Val compute(DoubleOperation operation, Sources x, Rounding rounding) {
  if (rounding == Rounding::NearestEven) return computeToNearest(operation, x);
  if (operation == DoubleOperation::Add) return round(exactSum(x[0], x[1], rounding), rounding);
  if (x[0].width() == 32) return roundToSingle(computeInDouble(operation, x, rounding), rounding);
  return byLane(x, [&](Sources scalars) {
    IRBuilderBase& builder = x[0].builder();
    Values arguments{builder.getInt64(static_cast<int>(operation)),
                     builder.getInt64(static_cast<int>(rounding))};
    for (const Val scalar : scalars) arguments.push_back(scalar.bits().ir());
    return x[0].with(ThreadOps(builder).routine(abi::Routine::RoundedDouble, arguments, 0)).asFloat();
  });
}

// Angles that are too large for the vector code go to the C library.
Val circular(ContextAccess& context, Val x, Val (*function)(Val), const char* name) {
  const Val value = function(x);
  const Val fits = abs(x) <= kLargestAngle;
  Value* allFit = lanesOf(x.ir()) == 1 ? fits.ir() : x.builder().CreateAndReduce(fits.ir());
  return x.with(context.choose(
      allFit, [&] { return Values{value.ir()}; },
      [&] { return Values{select(fits, value, callLibrary(name, x)).ir()}; })[0]);
}

// `y` is a float or a double.
Val raise(Val x, Val y) {
  if (PatternMatch::match(y.ir(), PatternMatch::m_SpecificFP(2))) return x * x;
  return x.width() == 64 ? callLibrary("pow", {x, y}) : power(x, y.toDouble());
}

Val floatOperation(ContextAccess& context, const Operation& operation, Scalar scalar, Sources x) {
  if (operation.opcode() == Opcode::FPowF) return raise(x[0], x[1]);
  if (const char* name = libraryFunction(operation.opcode(), scalar)) return callLibrary(name, x);
  const Rounding rounding = roundingOf(operation);
  const bool approximates = operation.rounding == tile::Rounding::Approximate;
  switch (operation.opcode()) {
    case Opcode::AddF:
      return compute(DoubleOperation::Add, x, rounding);
    case Opcode::SubF:
      return compute(DoubleOperation::Add, {x[0], -x[1]}, rounding);
    case Opcode::MulF:
      return compute(DoubleOperation::Multiply, x, rounding);
    case Opcode::Fma:  // rounding to odd keeps the second rounding right
      return compute(DoubleOperation::FusedMultiplyAdd, x,
                     info(scalar).bits < 32 && isNearest(rounding) ? Rounding::Odd : rounding);
    case Opcode::DivF:
      if (approximates) return select(abs(x[1]) > 0x1p126, x[0] * copySign(like(x[1], 0), x[1]), x[0] / x[1]);
      return compute(DoubleOperation::Divide, x, rounding);
    case Opcode::Sqrt:
      return compute(DoubleOperation::SquareRoot, x, rounding);
    case Opcode::Rsqrt:
      return like(x[0], 1) / sqrt(x[0]);
    case Opcode::AbsF:
      return abs(x[0]);
    case Opcode::NegF:
      return -x[0];
    case Opcode::Ceil:
      return intrinsic(Intrinsic::ceil, x);
    case Opcode::Floor:
      return intrinsic(Intrinsic::floor, x);
    case Opcode::Exp:
      return approximates ? approximateExp2(x[0] * std::numbers::log2e, false) : exponential(x[0]);
    case Opcode::Exp2:
      return approximateExp2(x[0], operation.flushesSubnormals());
    case Opcode::Log:
      return logarithm(x[0], 1);
    case Opcode::Log2:
      return logarithm(x[0], std::numbers::ln2);
    case Opcode::Sin:
      return circular(context, x[0], sine, "sinf");
    case Opcode::Cos:
      return circular(context, x[0], cosine, "cosf");
    case Opcode::Tan:
      return circular(context, x[0], tangent, "tanf");
    case Opcode::SinH:
      return hyperbolicSine(x[0]);
    case Opcode::CosH:
      return hyperbolicCosine(x[0]);
    case Opcode::TanH:
      return approximates ? approximateTanh(x[0]) : hyperbolicTangent(x[0]);
    default: {
      const Val extreme = floatExtreme(x[0], x[1], operation.opcode() == Opcode::MaxF);
      return operation.hasFlag(0) ? select(isNan(x[0]) | isNan(x[1]), x[0] + x[1], extreme) : extreme;
    }
  }
}

Val floatMap(ContextAccess& context, const Operation& operation, Scalar scalar, Sources elements) {
  const auto flush = [&](Val value) { return operation.flushesSubnormals() ? flushSubnormal(value) : value; };
  lower::Vals x;
  for (const Val element : elements) x.push_back(flush(widen(element, scalar)));
  const Val result = flush(floatOperation(context, operation, scalar, x));
  return narrow(result, scalar, roundingOf(operation));
}

// Dividing by zero is undefined, and must not trap.
Val divide(const Operation& operation, Val a, Val b) {
  IRBuilderBase& builder = a.builder();
  const Val negates = a.isSigned() ? b == -1 : b != b;  // NOLINT(misc-redundant-expression)
  const Val divisor = select((b == 0) | negates, 1, b);
  const Val exact =
      a.with(builder.CreateBinOp(a.isSigned() ? Instruction::SDiv : Instruction::UDiv, a.ir(), divisor.ir()));
  const Val remainder = a - exact * divisor;
  Val result = operation.opcode() == Opcode::RemI ? remainder : select(negates, -a, exact);
  const Val isBelowZero = (remainder ^ b) < 0;
  if (operation.rounding == tile::Rounding::Down)
    result = select((remainder != 0) & isBelowZero, result - 1, result);
  if (operation.rounding == tile::Rounding::Up)
    result = select((remainder != 0) & ~isBelowZero, result + 1, result);
  return select(b == 0, 0xCDCDCDCDCDCDCDCD, result);
}

Val integerMap(const Operation& operation, Sources x) {
  const Val a = x.front().withSign(operation.isSigned);
  const Val b = x.back().withSign(operation.isSigned);
  switch (operation.opcode()) {
    case Opcode::AddI:
      return a + b;
    case Opcode::SubI:
      return a - b;
    case Opcode::MulI:
      return a * b;
    case Opcode::MulhiI: {
      const Val product = a.resize(2 * a.width()) * b.resize(2 * a.width());
      return a.with(a.builder().CreateLShr(product.ir(), a.width())).resize(a.width());
    }
    case Opcode::NegI:
      return -a;
    case Opcode::AbsI:
      return abs(a);
    case Opcode::MinI:
      return min(a, b);
    case Opcode::MaxI:
      return max(a, b);
    case Opcode::AndI:
      return a & b;
    case Opcode::OrI:
      return a | b;
    case Opcode::XOrI:
      return a ^ b;
    case Opcode::ShLI:
      return shiftLeftClamped(a, b);
    case Opcode::ShRI:
      return shiftRightClamped(a, b);
    default:
      if (a.width() > 1) return divide(operation, a, b);
      return divide(operation, a.resize(8), b.resize(8)).resize(1);
  }
}

Val compare(tile::Predicate predicate, Val a, Val b) {
  switch (predicate) {
    case tile::Predicate::Equal:
      return a == b;
    case tile::Predicate::NotEqual:
      return a.isFloat() ? (a < b) | (a > b) : a != b;
    case tile::Predicate::Less:
      return a < b;
    case tile::Predicate::LessOrEqual:
      return a <= b;
    case tile::Predicate::Greater:
      return a > b;
    default:
      return a >= b;
  }
}

// It always saturates, which is also one outcome of the form that leaves such cases undefined.
Val floatToInteger(Val x, unsigned width, bool isSigned) {
  const std::uint64_t most = maskTrailingOnes<std::uint64_t>(width - (isSigned ? 1 : 0));
  const double end = std::ldexp(1.0, static_cast<int>(width) - (isSigned ? 1 : 0));
  const Val inRange =
      select((x >= end) | isNan(x), 0, select(x > (isSigned ? -end : 0), x, isSigned ? -end : 0));
  Type* target = x.type()->getWithNewType(x.builder().getIntNTy(width));
  const Val value = x.with(
      x.builder().CreateCast(isSigned ? Instruction::FPToSI : Instruction::FPToUI, inRange.ir(), target));
  return select(x >= end, most, value);
}

Val convert(const Operation& operation, Element from, Element to, Sources x) {
  const Val a = x[0].withSign(operation.isSigned);
  switch (operation.opcode()) {
    case Opcode::Bitcast:
      return to.is(Scalar::F32) || to.is(Scalar::F64) ? a.asFloat() : a.bits();
    case Opcode::CmpI:
      return compare(operation.predicate, a, x[1]);
    case Opcode::CmpF: {
      const Val left = widen(a, from.scalar);
      const Val right = widen(x[1], from.scalar);
      const Val holds = compare(operation.predicate, left, right);
      return operation.ordered ? holds : holds | isNan(left) | isNan(right);
    }
    case Opcode::ExtI:
    case Opcode::TruncI: {
      const Val whole = from.is(Scalar::I4) ? (a << 4) >> 4 : a;
      return to.is(Scalar::I4) ? whole.resize(8) & 0xF : whole.resize(to.bits());
    }
    case Opcode::FToF:
      return narrow(widen(a, from.scalar), to.scalar, roundingOf(operation));
    case Opcode::IToF:
      return narrow(a, to.scalar, roundingOf(operation));
    case Opcode::FToI:
      // The specification leaves most of this undefined, and cuTile's astype(bool) relies on it.
      if (to.is(Scalar::I1)) return widen(a, from.scalar) != 0;
      return floatToInteger(widen(a, from.scalar), to.bits(), operation.isSigned);
    case Opcode::Offset: {
      const Val elements = x[1].asSigned().resize(64);
      return a + (info(from.scalar).bits == 4 ? elements >> 1 : elements * Element{from.scalar}.bytes());
    }
    case Opcode::FPowI: {
      const Val exponent = x[1].withSign(x[1].width() > 1).toDouble();
      return narrow(raise(widen(a, from.scalar), exponent), to.scalar);
    }
    case Opcode::Select:
      return select(a, x[1], x[2]);
    default:  // pointers are integers
      return a;
  }
}

unsigned costOf(const Operation& operation, Element from, Element to) {
  const bool isCostly =
      is_contained({Opcode::Exp, Opcode::Exp2, Opcode::Log, Opcode::Log2, Opcode::SinH, Opcode::CosH,
                    Opcode::TanH, Opcode::DivF, Opcode::Sqrt, Opcode::Rsqrt, Opcode::DivI, Opcode::RemI,
                    Opcode::Sin, Opcode::Cos, Opcode::Tan, Opcode::FPowF, Opcode::FPowI},
                   operation.opcode());
  const bool rounds = to.isFloat() && !to.is(Scalar::F32) && !to.is(Scalar::F64);
  if (isCostly || (from.isFloat() && from.bits() <= 8)) return kFunctionCost;
  return rounds ? kFunctionCost / 4 : 1;
}

}  // namespace

Val widen(Val value, Scalar from) {
  constexpr std::uint32_t kTf32Bits = 0xFFFFE000;
  if (value.isFloat()) return value;
  return from == Scalar::Tf32 ? (value & kTf32Bits).asFloat() : widenFormat(value, formatOf(from));
}

Val narrow(Val number, Scalar to, Rounding rounding) {
  if (to == Scalar::F64) {
    const bool isExact = number.isFloat() || number.width() <= 32;
    return isExact || isNearest(rounding) ? number.toDouble() : round(exactly(number), rounding);
  }
  const bool fitsSingle = number.width() <= (number.isFloat() ? 32 : 16);
  if (to == Scalar::F32)
    return fitsSingle || isNearest(rounding) ? number.toSingle() : roundToSingle(exactly(number), rounding);
  Val single = fitsSingle ? number.toSingle() : roundToSingle(exactly(number), Rounding::Odd);
  // The specification has the 8-bit and 4-bit formats saturate, and turns a NaN into the largest e4m3.
  if (to == Scalar::E4m3) single = select(isNan(single), 0x1p20, single);
  return roundToFormat(single, formatOf(to), {rounding, info(to).bits <= 8});
}

Tile convertFloats(Tiles& tiles, const Tile& source, Scalar to) {
  const Scalar from = source.element.scalar;
  if (from == to) return source;
  return tiles.map({to}, source, [from, to](Sources x) { return narrow(widen(x[0], from), to); }, 2);
}

void emitElementwise(Lowering& lowering, const Operation& operation) {
  Tiles& tiles = lowering.tiles();
  const Element from = lowering.typeOf(operation.operands[0]).element;
  const Element to = lowering.typeOf(operation.results[0]).element;
  const auto function = [&context = lowering.context(), &operation, from, to](Sources x) {
    if (operation.info->family == tile::Family::FloatMap) return floatMap(context, operation, to.scalar, x);
    return operation.info->family == tile::Family::IntegerMap ? integerMap(operation, x)
                                                              : convert(operation, from, to, x);
  };
  // Calls take one element at a time, so they get a loop of their own.
  const bool calls = libraryFunction(operation.opcode(), to.scalar) != nullptr ||
                     (operation.info->family == tile::Family::FloatMap && to.is(Scalar::F64) &&
                      !isNearest(roundingOf(operation)));
  SmallVector<Tile, 3> sources;
  for (const ValueId value : operation.operands)
    sources.push_back(calls ? tiles.reusable(lowering.tile(value)) : lowering.tile(value));
  const Tile result = tiles.map(to, sources, function, costOf(operation, from, to));
  lowering.define(operation.results[0], calls && result.single == nullptr ? tiles.copy(result, 1) : result);
}

}  // namespace nogpu::codegen::tiles
