// Logic, shifts and bit fields.

#include <algorithm>
#include <array>

#include "codegen/llvm/lower/families.hpp"

namespace nogpu::codegen::lower {
namespace {

Val reverse(Val a) { return intrinsic(llvm::Intrinsic::bitreverse, {a}); }

Val lowMask(Val model, Val length) { return ~shiftLeftClamped(like(model, -1), length); }

// The low `length` bits, extended as the value's sign says.
Val extendField(Val value, Val length) {
  if (!value.isSigned()) return value & lowMask(value, length);
  const Val spare = like(length, value.width()) - min(length, value.width());
  return select(length == 0, 0, (value << spare) >> spare);
}

Val wrappedIfAsked(const Emitter& e, Val count) { return e.has("wrap") ? count & 31 : count; }

// The truth table has one bit for each combination of the inputs, with the first input most significant.
Val applyTruthTable(std::uint64_t table, llvm::ArrayRef<Val> inputs, Val model) {
  if (inputs.empty()) return like(model, (table & 1) != 0 ? -1 : 0);
  const unsigned half = 1U << (inputs.size() - 1);
  const Val ifClear = applyTruthTable(table, inputs.drop_front(), model);
  const Val ifSet = applyTruthTable(table >> half, inputs.drop_front(), model);
  return ifClear ^ (inputs[0] & (ifClear ^ ifSet));
}

void emitThreeInputLogic(Emitter& e) {
  const Val a = e.source(1);
  const Val value = applyTruthTable(e.operand(4).value, {a, e.source(2), e.source(3)}, a);
  if (e.isPresent(5)) {
    e.result(value, applyLogic(e.spelling().oneOf({"and", "or"}), value != 0, e.source(5)));
  } else {
    e.result(value);
  }
}

void emitFunnelShift(Emitter& e) {
  const Val low = e.source(1);
  const Val high = e.source(2);
  const Val count = e.source(3);
  const bool left = e.has("l");
  const Val wrapped = intrinsic(left ? llvm::Intrinsic::fshl : llvm::Intrinsic::fshr, {high, low, count});
  e.result(e.has("wrap") ? wrapped : select(count < 32, wrapped, left ? low : high));
}

void emitFindHighest(Emitter& e) {
  const Val a = e.source(1);
  const Val bits = a.isSigned() ? a ^ (a >> (a.width() - 1)) : a;
  const Val above = leadingZeros(bits).resize(32);
  e.result(select(bits == 0, -1, e.has("shiftamt") ? above : like(above, a.width() - 1) - above));
}

// A search downwards is one upwards through the reversed mask.
void emitFindNth(Emitter& e) {
  const Val mask = e.source(1);
  const Val base = e.source(2);
  const Val offset = e.source(3);
  const Val down = offset < 0;
  const Val start = select(down, like(base, 31) - base, base);
  const Val candidates =
      select(down, reverse(mask), mask) & shiftLeftClamped(select(offset == 0, 1, like(mask, -1)), start);
  const Val wanted = max(abs(offset).asUnsigned(), 1);
  Val position = like(mask, 0);
  for (int step = 16; step > 0; step /= 2) {
    position =
        select(popCount(candidates & lowMask(mask, position + step)) < wanted, position + step, position);
  }
  e.result(select(popCount(candidates) < wanted, -1, select(down, position ^ 31, position)));
}

void emitExtract(Emitter& e) {
  e.result(extendField(shiftRightClamped(e.source(1), e.source(2) & 0xFF), e.source(3) & 0xFF));
}

void emitInsert(Emitter& e) {
  const Val field = e.source(1);
  const Val position = e.source(3) & 0xFF;
  const Val mask = shiftLeftClamped(lowMask(field, e.source(4) & 0xFF), position);
  e.result((e.source(2) & ~mask) | ((field << position) & mask));
}

void emitMask(Emitter& e) {
  const Val position = wrappedIfAsked(e, e.source(1));
  e.result(shiftLeftClamped(lowMask(position, wrappedIfAsked(e, e.source(2))), position));
}

void emitPermute(Emitter& e) {
  // Each mode is four general selectors, of which the operand's low two bits pick one.
  static constexpr auto kModes = std::to_array<std::pair<std::string_view, std::uint64_t>>({
      {"f4e", 0x6543'5432'4321'3210},
      {"b4e", 0x0123'7012'6701'5670},
      {"rc8", 0x3333'2222'1111'0000},
      {"ecl", 0x3333'3222'3211'3210},
      {"ecr", 0x3210'2210'1110'0000},
      {"rc16", 0x3232'1010'3232'1010},
  });
  const Val low = e.source(1);
  const Val high = e.source(2);
  Val selector = e.source(3);
  for (const auto& [mode, selectors] : kModes) {
    if (e.has(mode)) selector = (e.integer(64, selectors) >> (selector << 4)).resize(32);
  }
  Vals bytes;
  for (int index = 0; index < 4; ++index) {
    const Val nibble = selector >> (4 * index);
    const Val byte = (select((nibble & 4) == 0, low, high) >> (nibble << 3)).resize(8);
    bytes.push_back(select((nibble & 8) == 0, byte, byte.asSigned() >> 7));
  }
  e.result(join(bytes));
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"and|or|xor", [](Emitter& e) { e.result(applyLogic(e.spelling().opcode, e.source(1), e.source(2))); }},
    {"not", [](Emitter& e) { e.result(~e.source(1)); }},
    {"cnot", [](Emitter& e) { e.result((e.source(1) == 0).resize(bitsOf(e.type()))); }},
    {"lop3", emitThreeInputLogic},
    {"shl", [](Emitter& e) { e.result(shiftLeftClamped(e.source(1), e.source(2))); }},
    {"shr", [](Emitter& e) { e.result(shiftRightClamped(e.source(1), e.source(2))); }},
    {"shf", emitFunnelShift},
    {"popc", [](Emitter& e) { e.result(popCount(e.source(1))); }},
    {"clz", [](Emitter& e) { e.result(leadingZeros(e.source(1))); }},
    {"brev", [](Emitter& e) { e.result(reverse(e.source(1))); }},
    {"bfind", emitFindHighest},
    {"fns", emitFindNth},
    {"bfe", emitExtract},
    {"bfi", emitInsert},
    {"szext", [](Emitter& e) { e.result(extendField(e.source(1), wrappedIfAsked(e, e.source(2)))); }},
    {"bmsk", emitMask},
    {"prmt", emitPermute},
});

}  // namespace

Val applyLogic(std::string_view operation, Val a, Val b) {
  if (operation == "and") return a & b;
  return operation == "or" ? a | b : a ^ b;
}

std::span<const Handler> bitHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
