// Floating-point arithmetic. The 16-bit types are computed as floats and then rounded, which gives the same
// result as rounding once: a float has more than twice their precision.

#include <array>
#include <limits>

#include "codegen/llvm/lower/approximations.hpp"
#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/rounding.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::DoubleOperation;
using Sources = llvm::ArrayRef<Val>;

bool isHalfSize(Type type) { return bitsOf(elementOf(type)) == 16; }

Val finish(Emitter& e, Val value) {
  const Type element = elementOf(e.type());
  if (e.has("sat")) value = clampToUnit(value);
  if (e.has("relu")) value = clampNegative(value);
  const bool flush = e.flushesSubnormals(element);
  if (element == Type::F16) {
    const Val half = roundToFormat(value, element, Rounding::NearestEven);
    return flush ? flushSubnormal(half) : half;
  }
  if (flush) value = flushSubnormal(value);
  return element == Type::Bf16 ? roundToFormat(value, element, Rounding::NearestEven) : value;
}

template <Val (*Operation)(Emitter&, Sources)>
void elementWise(Emitter& e) {
  llvm::SmallVector<Vals, 3> sources;
  for (std::size_t index = 1; e.isPresent(index); ++index) sources.push_back(readFloats(e, e.operand(index)));
  Vals results;
  for (std::size_t element = 0; element < sources[0].size(); ++element) {
    Vals arguments;
    for (const Vals& source : sources) arguments.push_back(source[element]);
    results.push_back(finish(e, Operation(e, arguments)));
  }
  e.result(join(results));
}

// A product of floats is exact as a double. A quotient or root is not, but as a double it never lands on a
// float unless it is one.
Exact computeInDouble(DoubleOperation operation, Sources x, Rounding rounding) {
  const Val a = x[0].toDouble();
  switch (operation) {
    case DoubleOperation::Add:
      return exactSum(a, x[1].toDouble(), rounding);
    case DoubleOperation::Multiply:
      return exactly(a * x[1].toDouble());
    case DoubleOperation::FusedMultiplyAdd:
      return exactSum(a * x[1].toDouble(), x[2].toDouble(), rounding);
    case DoubleOperation::Divide:
      return exactly(a / x[1].toDouble());
    default:
      return exactly(sqrt(a));
  }
}

Val computeToNearest(DoubleOperation operation, Sources x) {
  switch (operation) {
    case DoubleOperation::Add:
      return x[0] + x[1];
    case DoubleOperation::Multiply:
      return x[0] * x[1];
    case DoubleOperation::FusedMultiplyAdd:
      return fma(x[0], x[1], x[2]);
    case DoubleOperation::Divide:
      return x[0] / x[1];
    default:
      return sqrt(x[0]);
  }
}

Val compute(Emitter& e, DoubleOperation operation, Sources x) {
  Rounding rounding = roundingOf(e.spelling());
  // A fused sum can need more bits than a float has. Rounding it to odd keeps the second rounding right.
  if (operation == DoubleOperation::FusedMultiplyAdd && isHalfSize(e.type())) rounding = Rounding::Odd;
  if (rounding == Rounding::NearestEven) return computeToNearest(operation, x);
  if (x[0].width() == 32) return roundToSingle(computeInDouble(operation, x, rounding), rounding);
  Vals arguments{e.integer(64, static_cast<int>(operation)), e.integer(64, static_cast<int>(rounding))};
  arguments.append(x.begin(), x.end());
  return e.routine(abi::Routine::RoundedDouble, arguments).asFloat();
}

Val add(Emitter& e, Sources x) { return compute(e, DoubleOperation::Add, x); }
Val multiply(Emitter& e, Sources x) { return compute(e, DoubleOperation::Multiply, x); }
Val multiplyAdd(Emitter& e, Sources x) { return compute(e, DoubleOperation::FusedMultiplyAdd, x); }
Val squareRoot(Emitter& e, Sources x) { return compute(e, DoubleOperation::SquareRoot, x); }

Val subtract(Emitter& e, Sources x) {
  return roundingOf(e.spelling()) == Rounding::NearestEven ? x[0] - x[1] : add(e, {x[0], -x[1]});
}

Val divide(Emitter& e, Sources x) {
  const Val quotient = compute(e, DoubleOperation::Divide, x);
  if (!e.has("approx")) return quotient;
  // The GPU multiplies by the reciprocal, which is flushed to zero for such a divisor.
  return select(abs(x[1]) > 0x1p126, x[0] * copySign(like(x[1], 0), x[1]), quotient);
}

// The .approx.ftz.f64 forms read and write only the high words.
template <typename Function>
Val onHighWord(Val x, const Function& function) {
  constexpr std::uint64_t kHighWord = 0xFFFFFFFF00000000;
  const Val value = function(select(isNan(x), x, (x.bits() & kHighWord).asFloat()));
  return select(isNan(value), 0x7FFFFFFF00000000, (value.bits() + 0x80000000) & kHighWord).asFloat();
}

bool usesHighWords(const Emitter& e) { return e.type() == Type::F64 && e.has("ftz"); }

Val reciprocal(Emitter& e, Sources x) {
  const auto function = [&](Val a) { return compute(e, DoubleOperation::Divide, {like(a, 1), a}); };
  return usesHighWords(e) ? onHighWord(x[0], function) : function(x[0]);
}

Val reciprocalRoot(Emitter& e, Sources x) {
  const auto function = [](Val a) { return like(a, 1) / sqrt(a); };
  return usesHighWords(e) ? onHighWord(x[0], function) : function(x[0]);
}

Val extreme(Emitter& e, Sources x) {
  const auto input = [&](Val a) { return e.has("abs") ? abs(a) : a; };
  Val value = input(x[0]);
  for (const Val other : x.drop_front()) {
    const Val next = floatExtreme(value, input(other), e.is("max"));
    value = e.has("NaN") ? select(isNan(value) | isNan(other), value + other, next) : next;
  }
  if (!e.has("xorsign")) return value;
  return select((signBit(x[0]) ^ signBit(x[1])) & ~isNan(value), -value, value);
}

Val absolute(Emitter& /*e*/, Sources x) { return abs(x[0]); }
Val negate(Emitter& /*e*/, Sources x) { return -x[0]; }
Val withSignOfFirst(Emitter& /*e*/, Sources x) { return copySign(x[1], x[0]); }
Val exp2(Emitter& /*e*/, Sources x) { return approximateExp2(x[0]); }
Val log2(Emitter& /*e*/, Sources x) { return approximateLog2(x[0]); }
Val tanh(Emitter& /*e*/, Sources x) { return approximateTanh(x[0]); }

Val sine(Emitter& e, Sources x) {
  return approximateSine(e.has("2pi") ? x[0] : radiansToTurns(x[0]), e.is("cos"));
}

void emitClassify(Emitter& e) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Val a = abs(e.source(1));
  const double leastNormal =
      a.width() == 32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  const Val subnormal = (a > 0) & (a < leastNormal);
  if (e.has("finite")) e.result(a < kInfinity);
  if (e.has("infinite")) e.result(a == kInfinity);
  if (e.has("number")) e.result(~isNan(a));
  if (e.has("notanumber")) e.result(isNan(a));
  if (e.has("subnormal")) e.result(subnormal);
  // PTX counts zero as normal.
  if (e.has("normal")) e.result((a < kInfinity) & ~subnormal);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"add", elementWise<add>},
    {"sub", elementWise<subtract>},
    {"mul", elementWise<multiply>},
    {"fma|mad", elementWise<multiplyAdd>},
    {"div", elementWise<divide>},
    {"rcp", elementWise<reciprocal>},
    {"sqrt", elementWise<squareRoot>},
    {"rsqrt", elementWise<reciprocalRoot>},
    {"abs", elementWise<absolute>},
    {"neg", elementWise<negate>},
    {"min|max", elementWise<extreme>},
    {"copysign", elementWise<withSignOfFirst>},
    {"ex2", elementWise<exp2>},
    {"lg2", elementWise<log2>},
    {"tanh", elementWise<tanh>},
    {"sin|cos", elementWise<sine>},
    {"testp", emitClassify},
});

}  // namespace

Vals readFloats(Emitter& e, const Operand& operand) {
  const Type element = elementOf(operand.type);
  const Val value = e.read(operand);
  Vals numbers = isPacked(operand.type) ? regroup({value}, bitsOf(element)) : Vals{value};
  const bool flush = e.flushesSubnormals(element);
  for (Val& number : numbers) {
    if (flush && element == Type::F16) number = flushSubnormal(number);
    number = isHalfSize(element) ? widenFormat(number, element) : number.asFloat();
    if (flush && element != Type::F16) number = flushSubnormal(number);
  }
  return numbers;
}

Val floatExtreme(Val a, Val b, bool largest) {
  const Val value = intrinsic(largest ? llvm::Intrinsic::maxnum : llvm::Intrinsic::minnum, {a, b});
  const auto* constant = llvm::dyn_cast<llvm::ConstantFP>(b.ir());
  if (constant != nullptr && !constant->isZero()) return value;
  if (constant != nullptr && largest && !constant->isNegative()) return select(a > 0, a, 0);
  // LLVM may give either zero. A sum of zeros is -0 only if both are.
  return select((a == 0) & (b == 0), largest ? a + b : -(-a - b), value);
}

std::span<const Handler> floatHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
