// Floating-point arithmetic. Narrower types are computed as floats and then rounded. That gives the same
// result as rounding once where a float has more than twice the sources' precision, or is rounded to odd.

#include <array>
#include <cmath>
#include <limits>

#include "codegen/llvm/lower/approximations.hpp"
#include "codegen/llvm/lower/async.hpp"
#include "codegen/llvm/lower/rounding.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::DoubleOperation;
using Sources = llvm::ArrayRef<Val>;

bool isNarrow(Type type) { return bitsOf(elementOf(type)) < 32; }

Val finish(Emitter& e, Val value) {
  const Type element = elementOf(e.type());
  if (e.has("sat")) value = clampToUnit(value);
  if (e.has("relu")) value = clampNegative(value);
  const bool flush = e.flushesSubnormals(element);
  if (flush && element != Type::F16) value = flushSubnormal(value);
  if (!isNarrow(element)) return value;
  const Val code = roundToFormat(value, element, {roundingOf(e.spelling()), e.has("satfinite")});
  return flush && element == Type::F16 ? flushSubnormal(code) : code;
}

// The NaN with which a tensor copy fills what is out of bounds.
Val eitherFactorIsOutOfBounds(Emitter& e, std::size_t element) {
  const auto test = [&](std::size_t index) {
    return (unpack(e.source(index), e.type())[element] & 0x7FFF) == 0x7FF7;
  };
  return test(1) | test(2);
}

template <Val (*Operation)(Emitter&, Sources)>
void elementWise(Emitter& e) {
  llvm::SmallVector<Vals, 3> sources;
  for (std::size_t index = 1; e.isPresent(index); ++index) sources.push_back(readFloats(e, e.operand(index)));
  Vals results;
  for (std::size_t element = 0; element < sources[0].size(); ++element) {
    Vals arguments;
    for (const Vals& source : sources) arguments.push_back(source[element]);
    const Val value = finish(e, Operation(e, arguments));
    results.push_back(e.has("oob") ? select(eitherFactorIsOutOfBounds(e, element), 0, value) : value);
  }
  e.result(join(results));
}

// For doubles. A fused multiply-add gives the error of a product, quotient or root exactly. That of a fused
// multiply-add itself is from Boldo and Muller, "Exact and approximated error of the FMA".
Exact computeWithRest(DoubleOperation operation, Sources x, Rounding rounding) {
  const Val nearest = computeToNearest(operation, x);
  switch (operation) {
    case DoubleOperation::Multiply:
      return {nearest, fma(x[0], x[1], -nearest)};
    case DoubleOperation::Divide: {
      const Val remainder = fma(-nearest, x[1], x[0]);
      return {nearest, select(signBit(x[1]), -remainder, remainder)};
    }
    case DoubleOperation::SquareRoot:
      return {nearest, fma(-nearest, nearest, x[0])};
    default: {
      const Val product = x[0] * x[1];
      const Exact low = exactSum(x[2], fma(x[0], x[1], -product), Rounding::NearestEven);
      const Exact high = exactSum(product, low.nearest, Rounding::NearestEven);
      // As in exactSum, for the sign of a zero.
      return {rounding == Rounding::Down ? -fma(-x[0], x[1], -x[2]) : nearest,
              ((high.nearest - nearest) + high.rest) + low.rest};
    }
  }
}

// Whether a step of computeWithRest could underflow, or overflow on the way to a finite result.
Val mayLoseRest(DoubleOperation operation, Sources x) {
  constexpr double kTiny = 0x1p-800;
  constexpr double kHuge = 0x1p1000;
  const auto isTiny = [](Val a) { return (abs(a) < kTiny) & (a != 0); };
  if (operation == DoubleOperation::Divide || operation == DoubleOperation::SquareRoot) return isTiny(x[0]);
  const Val product = abs(x[0] * x[1]);
  const Val underflows = (product < kTiny) & (x[0] != 0) & (x[1] != 0);
  if (operation == DoubleOperation::Multiply) return underflows;
  return underflows | isTiny(x[2]) | (product > kHuge) | (abs(x[2]) > kHuge);
}

// Whether a * b + c has a saturated a, a whole b, and a c at least twice as large. The sum is then within a
// factor of two of c, so their difference is exact. expf reduces its argument this way.
bool staysNearAddend(const Emitter& e, Sources x) {
  const auto* b = llvm::dyn_cast<llvm::ConstantFP>(x[1].ir());
  const auto* c = llvm::dyn_cast<llvm::ConstantFP>(x[2].ir());
  if (b == nullptr || c == nullptr || !e.isSaturated(e.operand(1)) || !b->getValue().isInteger())
    return false;
  const double addend = std::abs(c->getValue().convertToDouble());
  return 2 * std::abs(b->getValue().convertToDouble()) < addend && addend < 0x1p126;
}

Val compute(Emitter& e, DoubleOperation operation, Sources x) {
  const Type element = elementOf(e.type());
  const bool fused = operation == DoubleOperation::FusedMultiplyAdd;
  Rounding rounding = roundingOf(e.spelling());
  const bool roundsTwice = bitsOf(element) == 8 || (fused && isNarrow(element));
  if (roundsTwice && rounding == Rounding::NearestEven) rounding = Rounding::Odd;
  if (rounding == Rounding::NearestEven) return computeToNearest(operation, x);
  if (operation == DoubleOperation::Add) return round(exactSum(x[0], x[1], rounding), rounding);
  // A product of two f16 is exact as a float.
  if (fused && element == Type::F16) return round(exactSum(x[0] * x[1], x[2], rounding), rounding);
  if (fused && e.type() == Type::F32 && staysNearAddend(e, x)) {
    const Val nearest = fma(x[0], x[1], x[2]);
    return round({nearest, fma(x[0], x[1], x[2] - nearest)}, rounding);
  }
  if (x[0].width() == 32) return roundToSingle(computeInDouble(operation, x, rounding), rounding);
  e.obeyGuard();
  const auto leaveToHost = [&] {
    Vals arguments{e.integer(64, static_cast<int>(operation)), e.integer(64, static_cast<int>(rounding))};
    arguments.append(x.begin(), x.end());
    return Vals{e.routine(abi::Routine::RoundedDouble, arguments).asFloat()};
  };
  const Val usual = round(computeWithRest(operation, x, rounding), rounding);
  return when(e, mayLoseRest(operation, x), leaveToHost, {usual})[0];
}

Val add(Emitter& e, Sources x) { return compute(e, DoubleOperation::Add, x); }
Val multiplyAdd(Emitter& e, Sources x) { return compute(e, DoubleOperation::FusedMultiplyAdd, x); }
Val squareRoot(Emitter& e, Sources x) { return compute(e, DoubleOperation::SquareRoot, x); }

Val subtract(Emitter& e, Sources x) {
  const bool plain = roundingOf(e.spelling()) == Rounding::NearestEven && bitsOf(elementOf(e.type())) > 8;
  return plain ? x[0] - x[1] : add(e, {x[0], -x[1]});
}

Val multiply(Emitter& e, Sources x) {
  // Of an f16 and a bf16, the second is first converted to the type of the first.
  const Type element = elementOf(e.type());
  const bool converts = e.type(1) == e.type() && bitsOf(element) == 16;
  return compute(e, DoubleOperation::Multiply,
                 {x[0], converts ? widenFormat(roundToFormat(x[1], element), element) : x[1]});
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
Val exp2(Emitter& e, Sources x) { return approximateExp2(x[0], e.has("ftz")); }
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
  Vals numbers = unpack(e.read(operand), operand.type);
  const bool flush = e.flushesSubnormals(element);
  for (Val& number : numbers) {
    if (flush && element == Type::F16) number = flushSubnormal(number);
    number = isNarrow(element) ? widenFormat(number, element) : number.asFloat();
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

std::span<const Handler> floatingHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
