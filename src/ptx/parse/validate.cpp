#include "ptx/parse/validate.hpp"

#include <algorithm>
#include <bit>

#include "ptx/parse/constants.hpp"
#include "ptx/parse/lexer.hpp"
#include "ptx/video_selector.hpp"

namespace nogpu::ptx {
namespace {

using Kind = Operand::Kind;

bool registerSuits(Type declared, Type wanted, bool mayBeWider) {
  if (declared == wanted) return true;
  if (declared == Type::Pred || wanted == Type::Pred) return false;
  const bool wider = mayBeWider && bitsOf(declared) > bitsOf(wanted) && declared != Type::B128;
  if (bitsOf(declared) != bitsOf(wanted) && !wider) return false;
  return isBits(declared) || isBits(wanted) || (isInteger(declared) && isInteger(elementOf(wanted)));
}

class InstructionChecker {
 public:
  InstructionChecker(Instruction& instruction, const Function& function, const Module& module)
      : instruction_(instruction), spelling_(*instruction.spelling), function_(function), module_(module) {}

  void check() {
    if (spelling_.opcode == "call") {
      checkCall();
      return;
    }
    fillInAbsent();
    for (const OperandRule& rule : spelling_.operands) {
      Operand& operand = instruction_.operands[position_++];
      if (!operand.is(Kind::Absent)) checkOperand(operand, rule);
    }
    position_ = 0;
    if (spelling_.opcode == "st") checkStoreTarget(instruction_.operands[0].elements[0]);
    if (spelling_.family->check == nullptr) return;
    if (const std::string problem = spelling_.family->check(instruction_); !problem.empty())
      fail("{}", problem);
  }

 private:
  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> reason, Args&&... args) const {
    const std::string subject = position_ == 0 ? "" : fmt::format("operand {} of ", position_);
    rejectPtx(
        module_.label, instruction_.line,
        fmt::format("{}'{}' {}", subject, spelling_.text, fmt::format(reason, std::forward<Args>(args)...)));
  }

  void require(Needs needs, std::string_view what) const {
    if (needs.sm == 0 && needs.isa == 0) return;
    const std::string problem = needs.unmetBy(module_.dialect());
    if (!problem.empty()) rejectPtx(module_.label, instruction_.line, fmt::format("'{}' {}", what, problem));
  }

  void fillInAbsent() {
    auto& operands = instruction_.operands;
    const auto& rules = spelling_.operands;
    if (operands.size() == rules.size()) return;
    const std::size_t least = rules.size() - std::ranges::count_if(rules, &OperandRule::optional);
    if (least == rules.size()) fail("takes {} operands, not {}", rules.size(), operands.size());
    if (operands.size() < least || operands.size() > rules.size()) {
      fail("takes {} to {} operands, not {}", least, rules.size(), operands.size());
    }
    // Those given are the first of the optional ones.
    std::size_t given = operands.size() - least;
    for (std::size_t index = 0; index < rules.size(); ++index) {
      if (!rules[index].optional) continue;
      if (given == 0) {
        operands.emplace(operands.begin() + static_cast<std::ptrdiff_t>(index));
      } else {
        --given;
      }
    }
  }

  const Variable& variableOf(const Operand& operand) const {
    return (operand.is(Kind::Variable) ? module_.variables : function_.variables)[operand.index];
  }

  void checkOperand(Operand& operand, const OperandRule& rule) {
    require(rule.needs, spelling_.text);
    switch (rule.kind) {
      case OperandRule::Kind::Address:
        checkAddress(operand, rule.space.value_or(spelling_.space));
        if (operand.elements.size() != rule.inside.size() + 1) {
          fail("must have {} parts within its brackets, not {}", rule.inside.size() + 1,
               operand.elements.size());
        }
        for (std::size_t index = 0; index < rule.inside.size(); ++index) {
          checkValue(operand.elements[index + 1], rule.inside[index]);
        }
        return;
      case OperandRule::Kind::Label:
        if (!operand.is(Kind::Label)) fail("must be a label");
        return;
      case OperandRule::Kind::BranchTargets:
        if (!operand.is(Kind::BranchTargets)) fail("must be a .branchtargets list");
        return;
      case OperandRule::Kind::Value:
        checkValue(operand, rule);
    }
  }

  void checkValue(Operand& operand, const OperandRule& rule) {
    operand.type = rule.type;
    if (operand.is(Kind::Pair) && rule.mayPair) {
      OperandRule first = rule;
      first.mayPair = false;
      checkValue(operand.elements[0], first);
      checkScalar(operand.elements[1], {.type = Type::Pred, .written = true, .mayBeSink = true});
    } else if (rule.count != 0 && operand.is(Kind::Vector)) {
      const std::size_t most = rule.mayBePadded ? 4 : rule.count;
      checkElements(operand, rule, std::clamp<std::size_t>(operand.elements.size(), rule.count, most),
                    rule.type);
    } else if (rule.count != 0) {
      if (rule.otherwise == Type::None) fail("must be a vector of {} elements", rule.count);
      checkScalar(operand, {.type = rule.otherwise});
    } else if (operand.is(Kind::Vector) && rule.vector) {
      checkElements(operand, rule, spelling_.vectorLength, rule.type);
      // ld.f32 {a}, [p] is a scalar load.
      if (spelling_.vectorLength == 1) operand = Operand(operand.elements[0]);
    } else if (operand.is(Kind::Vector) && rule.mayBePacked && isBits(rule.type)) {
      const std::size_t count = operand.elements.size();
      const Type part = std::has_single_bit(count) && count <= 4
                            ? typeOf(TypeClass::Bits, bitsOf(rule.type) / count)
                            : Type::None;
      if (part == Type::None) fail("cannot be split into {} parts", count);
      checkElements(operand, rule, count, part);
      if (count == 1) operand = Operand(operand.elements[0]);
    } else if (rule.vector && spelling_.vectorLength > 1 && !operand.is(Kind::Sink)) {
      fail("must be a vector of {} elements", spelling_.vectorLength);
    } else if (rule.otherwise != Type::None && operand.is(Kind::Register) &&
               registerSuits(operand.declared, rule.otherwise, false)) {
      checkScalar(operand, {.type = rule.otherwise, .negatable = rule.negatable});
    } else {
      checkScalar(operand, rule);
      if (rule.most && operand.value > *rule.most) fail("must be from 0 to {}", *rule.most);
    }
  }

  void checkElements(Operand& vector, OperandRule rule, std::size_t count, Type type) {
    if (vector.elements.size() != count) fail("must have {} elements, not {}", count, vector.elements.size());
    rule.type = type;
    rule.mayBeSink = rule.written;
    rule.mayBeSymbol = false;
    for (Operand& element : vector.elements) checkScalar(element, rule);
  }

  void checkScalar(Operand& operand, const OperandRule& rule) {
    operand.type = rule.type;
    if (operand.negated && (!rule.negatable || rule.type != Type::Pred)) fail("cannot be negated");
    if (operand.minus && !rule.mayHaveMinus) fail("cannot be negated");
    if (operand.is(Kind::Sink) && rule.mayBeSink) return;
    if (rule.mustBeSink) fail("must be the sink, _");
    if (rule.written && !operand.is(Kind::Register)) fail("must be a register");
    switch (operand.kind) {
      case Kind::Register:
        checkRegister(operand, rule);
        return;
      case Kind::Special:
        checkSpecial(operand, rule);
        return;
      case Kind::Integer:
      case Kind::Single:
      case Kind::Double:
        checkConstant(operand);
        return;
      case Kind::Variable:
      case Kind::FrameVariable:
      case Kind::Function:
        checkSymbol(operand, rule);
        return;
      default:
        fail("must be a register or a constant of type .{}", info(rule.type).name);
    }
  }

  void checkRegister(const Operand& operand, const OperandRule& rule) const {
    if (rule.constant) fail("must be a constant");
    if (operand.value != 0 && (rule.written || !isIntegerOrBits(rule.type) || rule.type == Type::B128)) {
      fail("cannot have an offset");
    }
    if (!registerSuits(operand.declared, rule.type, rule.mayBeWider)) {
      fail("must have type .{}, but '{}' has type .{}", info(rule.type).name, operand.text,
           info(operand.declared).name);
    }
    if (operand.text.find('.') == std::string_view::npos) return;
    if (!rule.selectable || !videoSelector(spelling_.opcode, position_ - 1, operand.text)) {
      fail("cannot have the selector in '{}'", operand.text);
    }
  }

  void checkSpecial(const Operand& operand, const OperandRule& rule) const {
    if (!rule.mayBeSpecial) fail("cannot be the special register '{}': use mov", operand.text);
    require(specialRegisters()[operand.index].needs, operand.text);
    if (operand.text.starts_with("%perctamemory") && !function_.leastBlockMemory)
      fail("cannot be '{}' outside a kernel that has .minperctamemory", operand.text);
    // Old code reads the low bits of registers that have since grown.
    const bool grew = specialRegisters()[operand.index].name.ends_with(".x") || operand.text == "%gridid";
    if (!registerSuits(operand.declared, rule.type, grew || rule.mayBeWider)) {
      fail("must have type .{}, but '{}' has type .{}", info(rule.type).name, operand.text,
           info(operand.declared).name);
    }
  }

  void checkConstant(Operand& operand) const {
    const auto bits = constantBits(operand, operand.type);
    if (!bits || operand.type == Type::B128) {
      fail("must have type .{}, which this constant does not", info(operand.type).name);
    }
    operand.kind = Kind::Integer;
    operand.value = *bits;
  }

  void checkSymbol(const Operand& operand, const OperandRule& rule) const {
    if (!rule.mayBeSymbol) fail("cannot be the address of '{}': use mov", operand.text);
    const unsigned bits = bitsOf(rule.type);
    const bool isGlobal = operand.is(Kind::Function) || variableOf(operand).space == StateSpace::Global;
    if (!isIntegerOrBits(rule.type) || (bits != 64 && (isGlobal || bits > 64))) {
      fail("cannot hold the address of '{}'", operand.text);
    }
    if (spelling_.space != StateSpace::Generic) checkSpaceOf(operand, spelling_.space);
  }

  void checkSpaceOf(const Operand& symbol, StateSpace wanted) const {
    if (symbol.is(Kind::Function)) fail("cannot be the function '{}'", symbol.text);
    const StateSpace space = variableOf(symbol).space;
    // A device function's parameter is in local memory once its address is taken.
    const bool spilled = space == StateSpace::Param && wanted == StateSpace::Local && !function_.isKernel;
    if (wanted != StateSpace::Generic && space != wanted && !spilled) {
      fail("must be in .{} space, but '{}' is in .{}", nameOf(wanted), symbol.text, nameOf(space));
    }
  }

  void checkAddress(Operand& operand, StateSpace space) const {
    // An array element needs no brackets of its own: ld.global.u32 a, table[2].
    if (operand.is(Kind::Variable) || operand.is(Kind::FrameVariable)) {
      const std::uint64_t offset = std::exchange(operand.value, 0);
      operand = {.kind = Kind::Address, .value = offset, .elements = {operand}};
    }
    if (!operand.is(Kind::Address)) fail("must be an address in brackets");
    Operand& base = operand.elements[0];
    if (base.is(Kind::Variable) || base.is(Kind::FrameVariable)) {
      checkSpaceOf(base, space);
      base.type = Type::U64;
    } else if (base.is(Kind::Integer)) {
      base.type = Type::U64;
    } else if (base.is(Kind::Register) && isIntegerOrBits(base.declared) && bitsOf(base.declared) <= 64) {
      const bool needs64 = space == StateSpace::Generic || space == StateSpace::Global;
      if (needs64 && bitsOf(base.declared) != 64)
        fail("needs a 64-bit address, but '{}' is narrower", base.text);
      base.type = typeOf(TypeClass::Unsigned, bitsOf(base.declared));
    } else {
      fail("must be an integer register, a variable or a constant, with an optional offset");
    }
  }

  void checkStoreTarget(const Operand& base) const {
    if (!base.is(Kind::Variable) && !base.is(Kind::FrameVariable)) return;
    const bool isKernelParameter =
        base.is(Kind::FrameVariable) && function_.isKernel && base.index < function_.parameters.size();
    if (isKernelParameter || variableOf(base).space == StateSpace::Const) {
      fail("writes to '{}', which is read-only", base.text);
    }
  }

  void checkCall() {
    auto& operands = instruction_.operands;
    Operand& callee = operands[1];
    const Signature* signature = nullptr;
    if (callee.is(Kind::Function) && !module_.functions[callee.index].isKernel &&
        operands[3].is(Kind::Absent)) {
      signature = &module_.functions[callee.index].signature;
    } else if (callee.is(Kind::Register) && operands[3].is(Kind::Prototype)) {
      checkScalar(callee, {.type = Type::U64});
      signature = &function_.prototypes[operands[3].index];
    } else {
      fail("needs a device function, or a register and a prototype");
    }
    checkActuals(operands[0].elements, signature->results, true);
    checkActuals(operands[2].elements, signature->parameters, false);
  }

  void checkActuals(std::vector<Operand>& actuals, const std::vector<std::uint64_t>& sizes, bool written) {
    const std::string_view what = written ? "result" : "argument";
    if (actuals.size() != sizes.size()) {
      fail("has {} {}s, but the function has {}", actuals.size(), what, sizes.size());
    }
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      Operand& actual = actuals[index];
      if (actual.is(Kind::FrameVariable) && variableOf(actual).space == StateSpace::Param) {
        if (sizes[index] == 0 || variableOf(actual).size == sizes[index]) continue;
        fail("passes {} bytes as {} {}, but the function has {}", variableOf(actual).size, what, index + 1,
             sizes[index]);
      }
      const Type type =
          actual.declared == Type::Pred ? Type::Pred : typeOf(TypeClass::Bits, 8 * sizes[index]);
      if (type == Type::None || type == Type::B128) fail("needs a .param variable as {} {}", what, index + 1);
      checkScalar(actual, {.type = type, .written = written, .mayBeSink = written});
    }
  }

  Instruction& instruction_;
  const Spelling& spelling_;
  const Function& function_;
  const Module& module_;
  std::size_t position_ = 0;  // of the operand being checked, from 1
};

}  // namespace

void validate(Instruction& instruction, const Function& function, const Module& module) {
  InstructionChecker(instruction, function, module).check();
}

}  // namespace nogpu::ptx
