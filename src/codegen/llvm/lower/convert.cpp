// cvt and mov.

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/rounding.hpp"
#include "ptx/float_formats.hpp"

namespace nogpu::codegen::lower {
namespace {

Val roundToInteger(Val x, Rounding rounding) {
  if (rounding == Rounding::Zero) return intrinsic(llvm::Intrinsic::trunc, {x});
  if (rounding == Rounding::Down) return intrinsic(llvm::Intrinsic::floor, {x});
  return rounding == Rounding::Up ? intrinsic(llvm::Intrinsic::ceil, {x}) : roundEven(x);
}

Val floatToInteger(Emitter& e, Val x) {
  const Rounding rounding = roundingOf(e.spelling());
  // The conversion itself truncates.
  if (rounding != Rounding::Zero) x = roundToInteger(x, rounding);
  const unsigned width = bitsOf(e.type());
  const bool toSigned = isSigned(e.type());
  const std::uint64_t topBit = std::uint64_t{1} << (width - 1);
  const double end = std::ldexp(1.0, static_cast<int>(width) - (toSigned ? 1 : 0));
  const double lowest = toSigned ? -end : 0;
  const Val tooHigh = x >= end;
  const Val inRange = select(tooHigh, 0, select(x > lowest, x, lowest));
  llvm::Type* target = e.typeFor(e.type());
  const Val value = e.wrap(toSigned ? e.builder().CreateFPToSI(inRange.ir(), target)
                                    : e.builder().CreateFPToUI(inRange.ir(), target));
  const std::uint64_t ifNan = x.width() == 64 || width == 64 ? topBit : 0;
  return select(isNan(x), ifNan, select(tooHigh, toSigned ? topBit - 1 : ~std::uint64_t{0}, value));
}

// Where four elements share the bits, each pair takes 16 and the upper element takes them in reverse. They
// meet the highest of the bits that are dropped.
Val randomBitsFor(Emitter& e, std::size_t element) {
  if (bitsOf(elementOf(e.type())) == 16) return e.source(3) >> (16 * element);
  Val bits = (e.source(2) >> (16 * (element / 2))).resize(16);
  if (element % 2 != 0) bits = intrinsic(llvm::Intrinsic::bitreverse, {bits});
  const int dropped = 23 - ptx::floatFormat(elementOf(e.type())).mantissaBits;
  return bits.asUnsigned().resize(32) << (dropped - 16);
}

// From any number to one element of the result.
Val toFloatingPoint(Emitter& e, Val x, std::size_t element) {
  const Type target = elementOf(e.type());
  const Rounding rounding = roundingOf(e.spelling());
  if (!e.spelling().oneOf({"rni", "rzi", "rmi", "rpi"}).empty()) x = roundToInteger(x, rounding);
  const bool fitsSingle = x.width() <= (x.isFloat() ? 32 : 16);
  if (target == Type::F64) {
    const bool fitsDouble = x.isFloat() || x.width() <= 32;
    x = fitsDouble || rounding == Rounding::NearestEven ? x.toDouble() : round(exactly(x), rounding);
  } else if (fitsSingle || (target == Type::F32 && rounding == Rounding::NearestEven)) {
    x = x.toSingle();
  } else {
    // Rounding to odd on the way to a narrow format keeps the second rounding right.
    x = roundToSingle(exactly(x), target == Type::F32 ? rounding : Rounding::Odd);
  }
  if (e.has("sat")) x = clampToUnit(x);
  if (e.has("relu")) x = clampNegative(x);
  if (target == Type::F64) return x;
  if (target == Type::F32) {
    if (e.type(1) == Type::F16) x = select(isNan(x), like(x.bits(), 0x7FFFFFFF).asFloat(), x);
    return e.flushesSubnormals(target) ? flushSubnormal(x) : x;
  }
  Narrowing how{rounding, e.has("satfinite")};
  if (e.has("rs")) how.randomBits = randomBitsFor(e, element);
  const Val code = roundToFormat(x, target, how);
  if (!e.has("pzo")) return code;
  const int signPosition = target == Type::Tf32 ? 31 : ptx::floatFormat(target).signPosition();
  return select(code == std::uint64_t{1} << signPosition, 0, code);
}

// As doubles, where it is exact: a narrowing conversion divides by the scale, and a widening one multiplies.
void applyScales(Emitter& e, Vals& numbers) {
  const Vals scales = regroup({e.read(e.operands().back())}, 8);
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    const Val scale = widenFormat(scales[index % scales.size()], Type::Ue8m0).toDouble();
    const Val number = numbers[index].toDouble();
    numbers[index] = e.type() == Type::Bf16x2 ? number * scale : number / scale;
  }
}

// Lowest first. Of several sources, the first goes to the top.
Vals readNumbers(Emitter& e) {
  if (e.operand(1).is(Operand::Kind::Vector)) {
    const Vals sources = e.readParts(e.operand(1));
    return {sources[3], sources[2], sources[1], sources[0]};
  }
  const Type from = elementOf(e.type(1));
  const bool twoOperands = isPacked(e.type()) && !isPacked(e.type(1));
  Vals numbers = twoOperands ? Vals{e.source(2), e.source(1)} : unpack(e.source(1), e.type(1));
  if (isInteger(from)) return numbers;
  const bool oneScale = e.has("scaled::n1::ue8m0");
  const bool flush = oneScale || (from == Type::F32 && e.flushesSubnormals(from));
  for (Val& number : numbers) {
    if (flush && from == Type::F16) number = flushSubnormal(number);
    if (!number.isFloat()) number = widenFormat(number, from);
    if (flush && from != Type::F16) number = flushSubnormal(number);
  }
  if (oneScale || e.has("scaled::n2::ue8m0")) applyScales(e, numbers);
  return numbers;
}

void emitSaturatingPack(Emitter& e) {
  const unsigned width = bitsOf(e.type());
  const auto field = [&](std::size_t index) {
    return saturateTo(e.source(index), width, isSigned(e.type())) & ((1 << width) - 1);
  };
  const Val fields = (field(1) << width) | field(2);
  e.result(e.isPresent(3) ? fields | (e.source(3) << (2 * width)) : fields);
}

void emitConvert(Emitter& e) {
  if (e.has("pack")) {
    emitSaturatingPack(e);
    return;
  }
  Vals numbers = readNumbers(e);
  if (!isInteger(e.type())) {
    for (std::size_t index = 0; index < numbers.size(); ++index)
      numbers[index] = toFloatingPoint(e, numbers[index], index);
    e.result(pack(numbers, e.type()));
  } else if (numbers[0].isFloat()) {
    e.result(floatToInteger(e, numbers[0]));
  } else {
    const unsigned width = bitsOf(e.type());
    e.result((e.has("sat") ? saturateTo(numbers[0], width, isSigned(e.type())) : numbers[0]).resize(width));
  }
}

void emitMove(Emitter& e) {
  const Operand& target = e.operand(0);
  const Vals parts = e.readParts(e.operand(1));
  const Type part = target.is(Operand::Kind::Vector) ? target.elements[0].type : target.type;
  const unsigned width = std::min(bitsOf(part), 64U);
  e.writeParts(target, parts[0].width() == width ? parts : regroup(parts, width));
}

constexpr auto kHandlers = std::to_array<Handler>({{"cvt", emitConvert}, {"mov", emitMove}});

}  // namespace

std::span<const Handler> convertHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
