// multimem.*. The device layer knows the members of a multicast object, so it does the work. The asynchronous
// forms land at once.

#include "abi/multimem.hpp"

#include <array>
#include <bit>

#include "codegen/llvm/lower/async.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::MultimemElement;
using abi::MultimemOperation;

MultimemElement multimemElementOf(const Emitter& e) {
  using enum MultimemElement;
  static constexpr auto kElements = std::to_array<std::pair<Type, MultimemElement>>({
      {Type::S32, S32},
      {Type::B64, U64},
      {Type::U64, U64},
      {Type::S64, S64},
      {Type::F16, F16},
      {Type::Bf16, Bf16},
      {Type::F32, F32},
      {Type::F64, F64},
      {Type::E4m3, E4m3},
      {Type::E5m2, E5m2},
  });
  const bool flushes = (e.has("cp") && !e.has("noftz")) || e.has("try_red") || e.has("try_atom");
  if (e.type() == Type::F32 && flushes) return F32Ftz;
  for (const auto& [type, element] : kElements) {
    if (type == elementOf(e.type())) return element;
  }
  return U32;
}

void emitMultimem(Emitter& e) {
  const abi::MultimemDetail detail = multimemDetailOf(e);
  const bool loads = detail.operation == MultimemOperation::LoadReduce;
  const Val address = genericOperand(e, loads ? 1 : 0);
  const auto call = [&](llvm::ArrayRef<Val> rest) {
    Vals arguments{e.integer(64, std::bit_cast<std::uint64_t>(detail)), address};
    arguments.append(rest.begin(), rest.end());
    return e.routine(abi::Routine::Multimem, arguments);
  };
  // The fence also tells the engines that a loop around a strong load may be waiting.
  if (e.has("release") || (loads && (e.has("relaxed") || e.has("acquire")))) e.ops().fence(true);
  if (e.has("cp")) {
    call({genericOperand(e, 1), e.source(2), e.has("cp_mask") ? e.source(3) : e.integer(16, 0xFFFF)});
  } else if (!loads) {
    call(regroup(e.readParts(e.operand(1)), std::min(8 * detail.bytes, 64U)));
  } else {
    Vals words{call({e.integer(64, 0)}).resize(std::min(8 * detail.bytes, 64U))};
    if (detail.bytes > 8) words.push_back(call({e.integer(64, 1)}));
    Vals parts = regroup(words, bitsOf(e.type()));
    if (e.typeFor(e.type())->isFloatingPointTy()) {
      for (Val& part : parts) part = part.asFloat();
    }
    e.writeParts(e.operand(0), parts);
  }
}

constexpr auto kHandlers = std::to_array<Handler>({{"multimem", emitMultimem, Guarding::Branch}});

}  // namespace

abi::MultimemDetail multimemDetailOf(const Emitter& e) {
  const abi::CopyReduction reduction = detailOf(e, {}).reduction;
  const MultimemOperation write =
      reduction == abi::CopyReduction::None ? MultimemOperation::Store : MultimemOperation::Reduce;
  return {.operation = e.has("ld_reduce") || e.has("try_pullred") ? MultimemOperation::LoadReduce : write,
          .reduction = reduction,
          .element = multimemElementOf(e),
          .accumulatesWide = e.has("acc::f32") || e.has("acc::f16"),
          .bytes = e.has("cp") ? 0 : e.spelling().vectorLength * bytesOf(e.type())};
}

std::span<const Handler> multimemHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
