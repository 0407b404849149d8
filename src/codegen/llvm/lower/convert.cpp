// cvt and mov.

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/rounding.hpp"

namespace nogpu::codegen::lower {
namespace {

// What roundToFormat and widenFormat call one element of this type.
Type formatOf(Type type) { return type == Type::F16x2 || type == Type::Bf16x2 ? elementOf(type) : type; }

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

// From any number to one element of the result.
Val toFloatingPoint(Emitter& e, Val x) {
  const Type target = formatOf(e.type());
  const Rounding rounding = roundingOf(e.spelling());
  if (x.isFloat() && !e.spelling().oneOf({"rni", "rzi", "rmi", "rpi"}).empty())
    x = roundToInteger(x, rounding);
  const bool fitsSingle = x.width() <= (x.isFloat() ? 32 : 16);
  if (target == Type::F64) {
    const bool fitsDouble = x.isFloat() || x.width() <= 32;
    x = fitsDouble || rounding == Rounding::NearestEven ? x.toDouble() : roundToDouble(exactly(x), rounding);
  } else if (fitsSingle || (target == Type::F32 && rounding == Rounding::NearestEven)) {
    x = x.toSingle();
  } else {
    // Rounding to odd on the way to a narrow format keeps the second rounding right.
    x = roundToSingle(exactly(x), target == Type::F32 ? rounding : Rounding::Odd);
  }
  if (e.has("sat")) x = clampToUnit(x);
  if (e.has("relu")) x = clampNegative(x);
  if (target == Type::F64) return x;
  if (target == Type::F32) return e.flushesSubnormals(target) ? flushSubnormal(x) : x;
  return roundToFormat(x, target, rounding, e.has("satfinite"));
}

// Lowest first. Of two operands, the first goes to the upper half.
Vals readNumbers(Emitter& e) {
  const Type type = e.type(1);
  const Val first = e.source(1);
  Vals numbers{first};
  if (e.isPresent(2)) numbers = {e.source(2), first};
  if (isPacked(type))
    numbers = type == Type::E2m1x2 ? Vals{first & 0xF, first >> 4} : regroup({first}, first.width() / 2);
  for (Val& number : numbers) {
    if (type == Type::F32 && e.flushesSubnormals(type)) number = flushSubnormal(number);
    if (!number.isFloat() && !isInteger(type)) number = widenFormat(number, formatOf(type));
  }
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
    for (Val& number : numbers) number = toFloatingPoint(e, number);
    e.result(e.type() == Type::E2m1x2 ? numbers[0] | (numbers[1] << 4) : join(numbers));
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
