#include "codegen/llvm/lower/plan.hpp"

#include <algorithm>
#include <unordered_set>

#include "codegen/llvm/lower/pending_sums.hpp"
#include "support/error.hpp"

namespace nogpu::codegen::lower {
namespace {

using ptx::Instruction;
using ptx::Operand;
using ptx::StateSpace;
using Kind = Operand::Kind;

// Far above any GPU's limit, which the launch applies, and far below what would overflow an address.
constexpr std::uint64_t kMaxStackBytes = std::uint64_t{1} << 30;
constexpr std::uint64_t kFrameGuardBytes = 16;
constexpr std::uint64_t kMaxCallParameterBytes = std::uint64_t{1} << 16;

std::uint32_t checkedStackBytes(std::uint64_t bytes, const ptx::Function& function) {
  if (bytes > kMaxStackBytes) {
    fail(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "'{}' needs {} bytes of local memory for each thread",
         function.name, bytes);
  }
  return bytes;
}

template <typename Visit>
void forEachRegister(const Operand& operand, const Visit& visit) {
  if (operand.is(Kind::Register)) visit(operand);
  for (const Operand& element : operand.elements) forEachRegister(element, visit);
}

template <typename Visit>
void forEachTarget(const Instruction& instruction, const Visit& visit) {
  const auto& rules = instruction.spelling->operands;
  for (std::size_t index = 0; index < instruction.operands.size(); ++index) {
    // A call has no rules, and its results come first.
    if (rules.empty() ? index == 0 : rules[index].written)
      forEachRegister(instruction.operands[index], visit);
  }
}

void planRegisters(const ptx::Function& function, const ptx::KernelInfo& kernel, FunctionPlan& plan) {
  std::unordered_map<std::uint32_t, int> writes;
  for (const Operand& formal : function.parameters) {
    if (formal.is(Kind::Register)) ++writes[formal.index];
  }
  for (const Instruction& instruction : function.body) {
    forEachTarget(instruction, [&](const Operand& target) {
      const bool saturates = target.type == ptx::Type::F32 && instruction.spelling->has("sat");
      if (++writes[target.index] == 1 && saturates) plan.saturatedRegisters.insert(target.index);
      if (!saturates) plan.saturatedRegisters.erase(target.index);
      const bool isFloat = target.type == ptx::Type::F32 || target.type == ptx::Type::F64;
      if (isFloat && bitsOf(target.type) == bitsOf(target.declared))
        plan.floatRegisters[target.index] = target.type;
    });
  }
  for (const Instruction& instruction : function.body) {
    if (instruction.spelling->opcode != "mov" || instruction.guard) continue;
    const Operand& target = instruction.operands[0];
    const Operand& source = instruction.operands[1];
    if (!target.is(Kind::Register) || writes[target.index] != 1) continue;
    if (source.is(Kind::Integer)) plan.constantRegisters[target.index] = source.value;
    if (!function.isKernel) continue;
    if (source.is(Kind::FrameVariable) && source.index < kernel.parameters.size()) {
      plan.parameterAddresses[target.index] = kernel.parameters[source.index].offset + source.value;
    } else if (source.is(Kind::Register) && plan.parameterAddresses.contains(source.index)) {
      plan.parameterAddresses[target.index] = plan.parameterAddresses.at(source.index) + source.value;
    }
  }
}

// The frame variables that are used other than by ld.param, st.param and call.
std::unordered_set<std::uint32_t> findAddressed(const ptx::Function& function) {
  std::unordered_set<std::uint32_t> addressed;
  for (const Instruction& instruction : function.body) {
    for (const Operand& operand : instruction.operands) {
      const bool inMemory = operand.is(Kind::Address) && instruction.spelling->space != StateSpace::Param;
      const Operand& base = inMemory ? operand.elements[0] : operand;
      if (base.is(Kind::FrameVariable)) addressed.insert(base.index);
    }
  }
  return addressed;
}

void planFrame(const ptx::Function& function, FunctionPlan& plan, std::uint32_t& stackAlignment,
               bool guards) {
  const auto place = [&](std::uint64_t size, std::uint32_t alignment) {
    const std::uint32_t offset = alignUp(plan.frameBytes, alignment);
    plan.frameBytes = checkedStackBytes(offset + size + (guards ? kFrameGuardBytes : 0), function);
    plan.frameParts.emplace_back(offset, size);
    stackAlignment = std::max(stackAlignment, alignment);
    return offset;
  };
  const auto addressed = findAddressed(function);
  plan.frameOffsets.resize(function.variables.size());
  for (std::size_t index = function.isKernel ? function.parameters.size() : 0;
       index < function.variables.size(); ++index) {
    const ptx::Variable& variable = function.variables[index];
    if (variable.space == StateSpace::Param &&
        (variable.size == 0 || variable.size > kMaxCallParameterBytes)) {
      fail(CUDA_ERROR_NOT_SUPPORTED,
           "parameter '{}' of '{}' has no size or more than {} bytes, which is not supported", variable.name,
           function.name, kMaxCallParameterBytes);
    }
    if (!addressed.contains(index)) continue;
    if (variable.space == StateSpace::Local) {
      plan.frameOffsets[index] = place(variable.size, variable.alignment);
    } else {
      // Calls copy it in whole words.
      plan.frameOffsets[index] = place(alignUp(variable.size, 8), std::max(variable.alignment, 8U));
      plan.spillsParameters = true;
    }
  }
  bool needsScratch = false;
  for (const Instruction& instruction : function.body) {
    const ptx::Spelling& spelling = *instruction.spelling;
    needsScratch = needsScratch || (spelling.opcode == "atom" && spelling.types[0] == ptx::Type::B128);
    plan.allocatesStack =
        plan.allocatesStack || spelling.opcode == "alloca" || spelling.opcode == "stackrestore";
  }
  if (needsScratch) plan.scratchOffset = place(16, 16);
  if (plan.allocatesStack) plan.frameParts.emplace_back(plan.frameBytes, kMaxStackBytes);
}

bool mapsAddress(const Instruction& instruction) {
  const ptx::Spelling& spelling = *instruction.spelling;
  return spelling.opcode == "mapa" || (spelling.opcode == "cvta" && spelling.has("shared::cluster"));
}

class StackMeasure {
 public:
  explicit StackMeasure(KernelPlan& plan) : plan_(plan) {}

  std::uint32_t depthFrom(const ptx::LinkedFunction* function) {
    if (const auto known = depths_.find(function); known != depths_.end()) return known->second;
    FunctionPlan& own = plan_.functions.at(function);
    if (!open_.insert(function).second) {
      // A frame of its own, however small, makes endless recursion overflow the stack, as on a GPU.
      own.frameBytes = std::max(own.frameBytes, plan_.stackAlignment);
      plan_.unboundedStack = true;
      return 0;
    }
    std::uint64_t deepest = 0;
    for (const ptx::LinkedFunction* callee : function->callees) {
      if (plan_.functions.contains(callee)) deepest = std::max<std::uint64_t>(deepest, depthFrom(callee));
    }
    open_.erase(function);
    return depths_[function] = checkedStackBytes(own.frameBytes + deepest, *function->syntax);
  }

 private:
  KernelPlan& plan_;
  std::unordered_set<const ptx::LinkedFunction*> open_;
  std::unordered_map<const ptx::LinkedFunction*, std::uint32_t> depths_;
};

}  // namespace

KernelPlan planKernel(const ptx::Program& program, const ptx::KernelInfo& kernel) {
  const ptx::LinkedModules& linked = program.modules();
  const ptx::LinkedFunction* entry = linked.kernelFunctions.at(kernel.index);
  KernelPlan plan{linked, kernel, layOutKernel(linked, *entry)};
  for (const ptx::LinkedFunction* function : plan.layout.functions) {
    FunctionPlan& own = plan.functions[function];
    own.sumRegisters = findSumRegisters(*function->owner->syntax, *function->syntax);
    planRegisters(*function->syntax, kernel, own);
    planFrame(*function->syntax, own, plan.stackAlignment, linked.guardsVariables);
    plan.unboundedStack = plan.unboundedStack || own.allocatesStack;
    plan.reachesOtherBlocks =
        plan.reachesOtherBlocks || std::ranges::any_of(function->syntax->body, mapsAddress);
  }
  for (auto& [function, own] : plan.functions) own.frameBytes = alignUp(own.frameBytes, plan.stackAlignment);
  plan.stackBytes = StackMeasure(plan).depthFrom(entry);
  return plan;
}

}  // namespace nogpu::codegen::lower
