#include <algorithm>
#include <set>
#include <unordered_set>

#include "ptx/linked.hpp"
#include "ptx/parse/lexer.hpp"
#include "support/hash.hpp"

namespace nogpu::ptx {
namespace {

using Kind = Operand::Kind;

constexpr std::uint64_t kMaxConstantBytes = std::uint64_t{64} * 1024;
constexpr std::uint64_t kMaxSegmentBytes = std::uint64_t{1} << 48;
// Architecture-specific targets allow more, and the launch then applies the GPU's own limit.
constexpr std::uint64_t kMaxStaticSharedBytes = std::uint64_t{48} * 1024;
constexpr std::uint64_t kMaxSpecificSharedBytes = std::uint64_t{328} * 1024;

template <typename Linked>
[[noreturn]] void reject(const Linked& symbol, const std::string& reason) {
  rejectPtx(symbol.owner->syntax->label, symbol.syntax->line, reason);
}

// Of several declarations of one name, the strongest is the one that counts.
enum class Strength : std::uint8_t { Declaration, Common, Weak, Strong };

Strength strengthOf(const Variable& variable) {
  if (variable.linkage == Linkage::Extern) return Strength::Declaration;
  if (variable.linkage == Linkage::Common) return Strength::Common;
  return variable.linkage == Linkage::Weak ? Strength::Weak : Strength::Strong;
}

Strength strengthOf(const Function& function) {
  if (!function.defined && !function.aliasOf) return Strength::Declaration;
  return function.linkage == Linkage::Weak ? Strength::Weak : Strength::Strong;
}

bool agree(const Variable& a, const Variable& b) { return a.space == b.space; }
bool agree(const Function& a, const Function& b) {
  return a.isKernel == b.isKernel && a.signature == b.signature;
}

bool outgrows(const Variable& a, const Variable& b) {
  return a.linkage == b.linkage && a.linkage != Linkage::Weak &&
         std::pair(a.size, a.alignment) > std::pair(b.size, b.alignment);
}
bool outgrows(const Function& /*a*/, const Function& /*b*/) { return false; }

template <typename Linked>
class SymbolTable {
 public:
  explicit SymbolTable(std::deque<Linked>& symbols) : symbols_(symbols) {}

  Linked* add(const Linked& candidate) {
    const auto& syntax = *candidate.syntax;
    if (syntax.linkage == Linkage::Internal) return &symbols_.emplace_back(candidate);
    Linked*& known = byName_[syntax.name];
    if (known == nullptr) return known = &symbols_.emplace_back(candidate);
    const std::string_view other = known->owner->syntax->label;
    if (!agree(syntax, *known->syntax)) {
      reject(candidate, fmt::format("'{}' differs from its declaration in {}", syntax.name, other));
    }
    if (strengthOf(syntax) == Strength::Strong && strengthOf(*known->syntax) == Strength::Strong) {
      reject(candidate, fmt::format("'{}' is also defined in {}", syntax.name, other));
    }
    if (strengthOf(syntax) > strengthOf(*known->syntax) || outgrows(syntax, *known->syntax))
      *known = candidate;
    return known;
  }

 private:
  std::deque<Linked>& symbols_;
  std::unordered_map<std::string_view, Linked*> byName_;
};

void resolveNames(LinkedModules& linked) {
  SymbolTable variables(linked.variables);
  SymbolTable functions(linked.functions);
  std::size_t order = 0;
  for (LinkedModule& module : linked.modules) {
    for (const Variable& variable : module.syntax->variables) {
      module.variables.push_back(variables.add({&module, &variable, order++}));
    }
    for (const Function& function : module.syntax->functions) {
      module.functions.push_back(functions.add({&module, &function}));
    }
  }
  for (LinkedModule& module : linked.modules) {
    for (LinkedFunction*& function : module.functions) {
      if (const auto original = function->syntax->aliasOf) function = function->owner->functions[*original];
    }
  }
}

void assignTokens(LinkedModules& linked) {
  constexpr std::uint64_t kTokenBits = 0x3FFF'FFFF'FFF0;
  constexpr std::uint64_t kTokenMark = 0x4000'0000'0000;
  std::unordered_set<std::uint64_t> taken;
  std::unordered_map<std::string_view, std::uint64_t> lastOfName;  // many files may have one private name
  for (LinkedFunction& function : linked.functions) {
    const std::string_view name = function.syntax->name;
    std::uint64_t& token =
        lastOfName.try_emplace(name, (shortHash(name) & kTokenBits) | kTokenMark).first->second;
    while (!taken.insert(token).second) token += 16;
    function.token = token;
  }
}

// Both keep the alignment that a variable has by chance.
constexpr std::uint64_t kVariableGuardBytes = 256;
constexpr std::uint64_t kSharedGuardBytes = 1024;
constexpr std::size_t kMostGuardedSharedVariables = 128;

void placeVariables(LinkedModules& linked, StateSpace space) {
  std::unordered_map<const LinkedModule*, std::uint64_t> bytesOfFile;
  for (LinkedVariable& variable : linked.variables) {
    if (variable.syntax->space != space || !variable.defined()) continue;
    variable.segment = variable.syntax->managed ? Segment::Managed : Segment::Device;
    SegmentLayout& segment = linked.segments[static_cast<std::size_t>(variable.segment)];
    variable.offset = alignUp(segment.size, variable.syntax->alignment);
    const std::uint64_t guard = linked.guardsVariables ? kVariableGuardBytes : 0;
    segment.size = variable.offset + std::max<std::uint64_t>(variable.syntax->size, 1) + guard;
    if (space == StateSpace::Const) linked.constantGuardBytes += guard;
    segment.alignment = std::max<std::uint64_t>(segment.alignment, variable.syntax->alignment);
    const std::uint64_t used = bytesOfFile[variable.owner] += variable.syntax->size;
    if (segment.size > kMaxSegmentBytes) reject(variable, "the variables are too large");
    if (space == StateSpace::Const && used > kMaxConstantBytes) {
      reject(variable,
             fmt::format("the .const variables take {} bytes, but the limit is {}", used, kMaxConstantBytes));
    }
  }
}

void noteUse(const Operand& operand, LinkedFunction& user) {
  if (operand.is(Kind::Variable)) user.variables.push_back(user.owner->variables[operand.index]);
  if (operand.is(Kind::Function)) user.owner->functions[operand.index]->addressTaken = true;
  if (operand.is(Kind::Special) && operand.text.starts_with("%reserved_smem")) user.usesReservedShared = true;
  for (const Operand& element : operand.elements) noteUse(element, user);
}

void findUses(LinkedFunction& function) {
  for (const Instruction& instruction : function.syntax->body) {
    const auto& operands = instruction.operands;
    if (instruction.spelling->opcode != "call") {
      for (const Operand& operand : operands) noteUse(operand, function);
    } else if (operands[1].is(Kind::Function)) {
      function.callees.push_back(function.owner->functions[operands[1].index]);
    }
  }
  // Every kernel that reaches the function reads this list.
  std::ranges::sort(function.variables, {}, &LinkedVariable::order);
  function.variables.erase(std::unique(function.variables.begin(), function.variables.end()),
                           function.variables.end());
  for (const std::uint32_t target : function.syntax->listedTargets) {
    function.owner->functions[target]->addressTaken = true;
  }
}

void findCallees(LinkedModules& linked) {
  for (LinkedFunction& function : linked.functions) findUses(function);
  for (const LinkedVariable& variable : linked.variables) {
    for (const Relocation& relocation : variable.syntax->relocations) {
      const Operand& target = relocation.target;
      if (target.is(Kind::Function)) {
        variable.owner->functions[target.index]->addressTaken = true;
      } else if (!variable.owner->variables[target.index]->defined()) {
        reject(variable, fmt::format("no file defines the variable '{}'", target.text));
      }
    }
  }
  for (const LinkedFunction& function : linked.functions) {
    const Function& syntax = *function.syntax;
    const bool exists = syntax.defined || function.isSystem();
    if (function.addressTaken && exists && !syntax.isKernel)
      linked.targetsBySignature[syntax.signature].push_back(&function);
  }
  for (LinkedFunction& function : linked.functions) {
    const auto& prototypes = function.syntax->prototypes;
    for (const Signature& prototype : std::set(prototypes.begin(), prototypes.end())) {
      const auto targets = linked.indirectTargets(prototype);
      function.callees.insert(function.callees.end(), targets.begin(), targets.end());
    }
  }
}

std::vector<const LinkedFunction*> reachableFrom(const LinkedFunction& kernel) {
  std::vector<const LinkedFunction*> functions{&kernel};
  std::unordered_set<const LinkedFunction*> seen{&kernel};
  for (std::size_t next = 0; next < functions.size(); ++next) {
    for (const LinkedFunction* callee : functions[next]->callees) {
      if (callee->isSystem()) continue;
      if (!callee->syntax->defined) {
        reject(*callee, fmt::format("no file defines the function '{}', which '{}' calls",
                                    callee->syntax->name, functions[next]->syntax->name));
      }
      if (seen.insert(callee).second) functions.push_back(callee);
    }
  }
  return functions;
}

std::vector<const LinkedVariable*> sharedVariablesOf(const std::vector<const LinkedFunction*>& functions) {
  std::vector<const LinkedVariable*> shared;
  for (const LinkedFunction* function : functions) {
    for (const LinkedVariable* variable : function->variables) {
      if (variable->syntax->space == StateSpace::Shared) {
        shared.push_back(variable);
      } else if (!variable->defined()) {
        reject(*variable, fmt::format("no file defines the variable '{}'", variable->syntax->name));
      }
    }
  }
  std::ranges::sort(shared, {}, &LinkedVariable::order);
  shared.erase(std::unique(shared.begin(), shared.end()), shared.end());
  return shared;
}

}  // namespace

std::span<const LinkedFunction* const> LinkedModules::indirectTargets(const Signature& signature) const {
  const auto found = targetsBySignature.find(signature);
  if (found == targetsBySignature.end()) return {};
  return found->second;
}

bool LinkedFunction::isSystem() const {
  const std::string_view name = syntax->name;
  // The device runtime's own PTX may define these, but only over calls that NVIDIA's driver supplies.
  if (name.starts_with("__cudaCDP")) return true;
  if (syntax->defined) return false;
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail" ||
         name.starts_with("cuda") || name.starts_with("__cuda") || name.starts_with("cnp") ||
         name.starts_with("__nv_aligned_device_malloc") || name == "__cxa_pure_virtual";
}

void link(LinkedModules& linked) {
  resolveNames(linked);
  assignTokens(linked);
  placeVariables(linked, StateSpace::Const);
  linked.constantBytes = linked.segments[static_cast<std::size_t>(Segment::Device)].size;
  placeVariables(linked, StateSpace::Global);
  findCallees(linked);
}

KernelLayout layOutKernel(const LinkedModules& linked, const LinkedFunction& kernel) {
  KernelLayout layout{.functions = reachableFrom(kernel)};
  layout.usesReservedShared = std::ranges::any_of(layout.functions, &LinkedFunction::usesReservedShared);
  const auto shared = sharedVariablesOf(layout.functions);
  const bool plain = kernel.owner->syntax->target.kind == machine::Target::Kind::Plain;
  const std::uint64_t limit = plain ? kMaxStaticSharedBytes : kMaxSpecificSharedBytes;
  std::uint64_t end = linked.reservedSharedBytes;
  std::uint64_t dynamicAlignment = 1;
  std::uint64_t guards = 0;
  for (const LinkedVariable* variable : shared) {
    if (!variable->defined()) {
      dynamicAlignment = std::max<std::uint64_t>({dynamicAlignment, variable->syntax->alignment, 16});
      continue;
    }
    end = alignUp(end, variable->syntax->alignment);
    layout.sharedAddresses[variable] = end + guards;
    if (linked.guardsVariables && layout.sharedAddresses.size() <= kMostGuardedSharedVariables)
      guards += kSharedGuardBytes;
    end += variable->syntax->size;
  }
  end = alignUp(end, dynamicAlignment);
  if (end - linked.reservedSharedBytes > limit) {
    reject(kernel, fmt::format("kernel '{}' has {} bytes of static shared memory, but the limit is {}",
                               kernel.syntax->name, end - linked.reservedSharedBytes, limit));
  }
  layout.staticSharedBytes = end - linked.reservedSharedBytes;
  layout.dynamicSharedAddress = end += guards;
  for (const LinkedVariable* variable : shared) layout.sharedAddresses.try_emplace(variable, end);
  return layout;
}

}  // namespace nogpu::ptx
