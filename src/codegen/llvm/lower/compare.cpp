// Comparison and selection.

#include <array>

#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/rounding.hpp"
#include "support/error.hpp"

namespace nogpu::codegen::lower {
namespace {

using enum llvm::CmpInst::Predicate;

struct Comparison {
  std::string_view name;
  llvm::CmpInst::Predicate ifFloat;
  llvm::CmpInst::Predicate ifUnsigned = BAD_ICMP_PREDICATE;
};

constexpr auto kComparisons = std::to_array<Comparison>({
    {"eq", FCMP_OEQ, ICMP_EQ},
    {"ne", FCMP_ONE, ICMP_NE},
    {"lt", FCMP_OLT, ICMP_ULT},
    {"le", FCMP_OLE, ICMP_ULE},
    {"gt", FCMP_OGT, ICMP_UGT},
    {"ge", FCMP_OGE, ICMP_UGE},
    {"lo", FCMP_OLT, ICMP_ULT},
    {"ls", FCMP_OLE, ICMP_ULE},
    {"hi", FCMP_OGT, ICMP_UGT},
    {"hs", FCMP_OGE, ICMP_UGE},
    {"equ", FCMP_UEQ},
    {"neu", FCMP_UNE},
    {"ltu", FCMP_ULT},
    {"leu", FCMP_ULE},
    {"gtu", FCMP_UGT},
    {"geu", FCMP_UGE},
    {"num", FCMP_ORD},
    {"nan", FCMP_UNO},
});

Vals readNumbers(Emitter& e, const Operand& operand) {
  return isIntegerOrBits(elementOf(operand.type)) ? unpack(e.read(operand), operand.type)
                                                  : readFloats(e, operand);
}

// One truth for each element of the sources.
Vals compareSources(Emitter& e) {
  const Vals a = readNumbers(e, e.operand(1));
  const Vals b = readNumbers(e, e.operand(2));
  Vals truths;
  for (std::size_t index = 0; index < a.size(); ++index)
    truths.push_back(compareBy(e.spelling(), a[index], b[index]));
  return truths;
}

Val withPredicateOperand(Emitter& e, Val truth) {
  return e.isPresent(3) ? applyLogic(e.spelling().oneOf({"and", "or", "xor"}), truth, e.source(3)) : truth;
}

void emitSetPredicate(Emitter& e) {
  const Vals truths = compareSources(e);
  const Val first = withPredicateOperand(e, truths[0]);
  if (e.operand(0).is(Operand::Kind::Pair)) {
    e.result(first, withPredicateOperand(e, truths.size() > 1 ? truths[1] : ~truths[0]));
  } else {
    e.result(first);
  }
}

// 1.0, or all ones.
std::uint64_t trueBits(Type type) {
  if (type == Type::F32) return 0x3F800000;
  if (type == Type::Bf16) return 0x3F80;
  return type == Type::F16 ? 0x3C00 : ~std::uint64_t{0};
}

void emitSet(Emitter& e) {
  Vals values = compareSources(e);
  const Val ifTrue = e.integer(bitsOf(e.type()) / values.size(), trueBits(elementOf(e.type())));
  for (Val& value : values) value = select(withPredicateOperand(e, value), ifTrue, 0);
  e.result(join(values));
}

void emitSelectBySign(Emitter& e) {
  e.result(select(readNumbers(e, e.operand(3))[0] >= 0, e.source(1), e.source(2)));
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"setp", emitSetPredicate},
    {"set", emitSet},
    {"selp", [](Emitter& e) { e.result(select(e.source(3), e.source(1), e.source(2))); }},
    {"slct", emitSelectBySign},
});

}  // namespace

Val compareBy(const ptx::Spelling& spelling, Val a, Val b) {
  for (const Comparison& comparison : kComparisons) {
    if (!spelling.has(comparison.name)) continue;
    auto predicate = a.isFloat() ? comparison.ifFloat : comparison.ifUnsigned;
    if (!a.isFloat() && a.isSigned()) predicate = llvm::ICmpInst::getSignedPredicate(predicate);
    return {a.builder(), a.builder().CreateCmp(predicate, a.ir(), b.ir())};
  }
  internalError(fmt::format("'{}' has no comparison", spelling.text));
}

std::span<const Handler> compareHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
