// Integer arithmetic.

#include <array>

#include "codegen/llvm/lower/families.hpp"

namespace nogpu::codegen::lower {
namespace {

// Of the first source and the last.
template <typename Operation>
void forEachPart(Emitter& e, const Operation& operation) {
  const Vals a = unpack(e.source(1), e.type());
  const Vals b = unpack(e.read(e.operands().back()), e.type());
  Vals results;
  for (std::size_t index = 0; index < a.size(); ++index) results.push_back(operation(a[index], b[index]));
  e.result(join(results));
}

Val sumOf(const Emitter& e, Val a, Val b) {
  const bool subtract = e.spelling().opcode.starts_with("sub");
  if (!e.has("sat")) return subtract ? a - b : a + b;
  using namespace llvm::Intrinsic;
  if (a.isSigned()) return intrinsic(subtract ? ssub_sat : sadd_sat, {a, b});
  return intrinsic(subtract ? usub_sat : uadd_sat, {a, b});
}

// Applies the incoming carry of addc, subc and madc, and .cc. As on a GPU, a borrow is the carry flag being
// clear, which shows only where a chain mixes additions and subtractions.
void finishSum(Emitter& e, Val a, Val b) {
  const bool subtract = e.spelling().opcode.starts_with("sub");
  const auto wrapped = [&](Val before, Val after) { return subtract ? after > before : after < before; };
  const bool takesCarry = e.spelling().opcode.ends_with('c');
  const auto asFlag = [&](Val carry) { return subtract ? ~carry : carry; };
  const Val partial = sumOf(e, a, b).asUnsigned();
  const Val total = takesCarry ? sumOf(e, partial, asFlag(e.carry()).resize(a.width())) : partial;
  if (e.has("cc")) e.setCarry(asFlag(wrapped(a, partial) | wrapped(partial, total)));
  e.result(total);
}

void emitAdd(Emitter& e) {
  if (isPacked(e.type())) {
    forEachPart(e, [&](Val a, Val b) { return sumOf(e, a, b); });
  } else {
    finishSum(e, e.source(1), e.source(2));
  }
}

Val wideProduct(Val a, Val b) { return a.resize(2 * a.width()) * b.resize(2 * a.width()); }

Val highProduct(Val a, Val b) {
  if (a.width() < 64) return (wideProduct(a, b) >> a.width()).resize(a.width());
  // Thread IR has no 128-bit integers.
  const Vals x = regroup({a}, 32);
  const Vals y = regroup({b}, 32);
  const Val middle = wideProduct(x[1], y[0]) + (wideProduct(x[0], y[0]) >> 32);
  const Val other = wideProduct(x[0], y[1]) + (middle & 0xFFFFFFFF);
  const Val high = wideProduct(x[1], y[1]) + (middle >> 32) + (other >> 32);
  return a.isSigned() ? high - ((a >> 63) & b) - ((b >> 63) & a) : high;
}

Val product(Emitter& e) {
  const Val a = e.source(1);
  const Val b = e.source(2);
  if (e.spelling().opcode.ends_with("24")) {
    const Val a24 = (a << 8) >> 8;
    const Val b24 = (b << 8) >> 8;
    return e.has("hi") ? (wideProduct(a24, b24) >> 16).resize(32) : a24 * b24;
  }
  if (e.has("wide")) return wideProduct(a, b);
  return e.has("hi") ? highProduct(a, b) : a * b;
}

void emitMultiply(Emitter& e) { e.result(product(e)); }
void emitMultiplyAdd(Emitter& e) { finishSum(e, product(e), e.source(3)); }

void emitCarrylessMultiplyAdd(Emitter& e) {
  const Val a = e.source(1).asSigned();
  const Val b = e.source(2);
  Val sum = e.source(3);
  for (int bit = e.has("hi") ? 1 : 0; bit < 64; ++bit) {
    sum = sum ^ ((e.has("hi") ? b >> (64 - bit) : b << bit) & ((a << (63 - bit)) >> 63));
  }
  e.result(sum);
}

void emitAbsoluteDifference(Emitter& e) {
  const Val a = e.source(1);
  const Val b = e.source(2);
  e.result(e.source(3) + select(a < b, b - a, a - b));
}

// The host would trap on a zero divisor and on the lowest integer over -1, so both divide by 1 instead. The
// test looks at the divisor alone, so that it is the same for all the lanes that share one.
void emitDivide(Emitter& e) {
  const Val a = e.source(1);
  const Val b = e.source(2);
  const Val byZero = b == 0;
  const Val negates = a.isSigned() ? b == -1 : e.integer(1, 0);
  using Opcode = llvm::Instruction::BinaryOps;
  const Opcode ifSigned = e.is("div") ? Opcode::SDiv : Opcode::SRem;
  const Opcode ifUnsigned = e.is("div") ? Opcode::UDiv : Opcode::URem;
  const Val divisor = select(byZero | negates, 1, b);
  const Val value =
      a.with(e.builder().CreateBinOp(a.isSigned() ? ifSigned : ifUnsigned, a.ir(), divisor.ir()));
  e.result(select(byZero, -1, e.is("div") ? value * select(negates, -1, like(a, 1)) : value));
}

void emitExtreme(Emitter& e) {
  forEachPart(e, [&](Val a, Val b) {
    const Val extreme = e.is("min") ? min(a, b) : max(a, b);
    return e.has("relu") ? max(extreme, 0) : extreme;
  });
}

void emitDotProduct(Emitter& e) {
  const Vals a = regroup({e.source(1)}, e.is("dp4a") ? 8 : 16);
  const Vals b = regroup({e.source(2)}, 8);
  const std::size_t first = e.has("hi") ? 2 : 0;
  Val sum = e.source(3);
  for (std::size_t index = 0; index < a.size(); ++index) {
    sum = sum + a[index].withSign(isSigned(e.type(0))).resize(32) *
                    b[first + index].withSign(isSigned(e.type(1))).resize(32);
  }
  e.result(sum);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"add|sub|addc|subc", emitAdd},
    {"mul|mul24", emitMultiply},
    {"mad|madc|mad24", emitMultiplyAdd},
    {"clmad", emitCarrylessMultiplyAdd},
    {"sad", emitAbsoluteDifference},
    {"div|rem", emitDivide},
    {"abs", [](Emitter& e) { e.result(abs(e.source(1))); }},
    {"neg", [](Emitter& e) { forEachPart(e, [](Val a, Val /*same*/) { return -a; }); }},
    {"min|max", emitExtreme},
    {"dp4a|dp2a", emitDotProduct},
});

}  // namespace

std::span<const Handler> integerHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
