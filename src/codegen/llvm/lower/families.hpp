#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "codegen/llvm/lower/emitter.hpp"

namespace nogpu::codegen::lower {

// How a predicate guards an instruction.
enum class Guarding : std::uint8_t {
  Select,  // it only writes registers, so it runs anyway and the writes become selects
  Branch,
};

struct Handler {
  std::string_view opcodes;  // separated by |
  void (*emit)(Emitter&);
  Guarding guarding = Guarding::Select;
};

// One for each ptx::Family.
std::span<const Handler> integerHandlers();
std::span<const Handler> floatingHandlers();
std::span<const Handler> bitHandlers();
std::span<const Handler> compareHandlers();
std::span<const Handler> convertHandlers();
std::span<const Handler> memoryHandlers();
std::span<const Handler> atomicHandlers();
std::span<const Handler> controlHandlers();
std::span<const Handler> collectiveHandlers();
std::span<const Handler> videoHandlers();
std::span<const Handler> mbarrierHandlers();
std::span<const Handler> copyHandlers();
std::span<const Handler> tensorHandlers();
std::span<const Handler> multimemHandlers();
std::span<const Handler> fabricHandlers();
std::span<const Handler> matrixHandlers();
std::span<const Handler> sparseHandlers();
std::span<const Handler> textureHandlers();

const Handler& handlerFor(const ptx::Spelling& spelling);

// For instructions that are only hints.
inline void emitNothing(Emitter& /*e*/) {}

// The parts of a packed value, lowest first and with their signs, or else the one value. Four bits come as
// an i8.
Vals unpack(Val value, Type type);
Val pack(llvm::ArrayRef<Val> parts, Type type);
// The numbers in a floating-point operand, flushed if the instruction says so: doubles for F64, else floats.
Vals readFloats(Emitter& e, const Operand& operand);
// IEEE minimumNumber or maximumNumber, so that -0 is below +0.
Val floatExtreme(Val a, Val b, bool largest);
// Of .and, .or or .xor, or of the opcodes of those names.
Val applyLogic(std::string_view operation, Val a, Val b);
// By the instruction's .eq, .ltu, .hi or the like.
Val compareBy(const ptx::Spelling& spelling, Val a, Val b);

}  // namespace nogpu::codegen::lower
