#include "codegen/llvm/lower/pending_sums.hpp"

#include <algorithm>

#include "codegen/llvm/lower/async.hpp"

namespace nogpu::codegen::lower {
namespace {

// Groups are numbered from 1. A register's own note is the group that writes it, or 0.
constexpr std::uint32_t kCommittedGroups = 0xFFFFFFFF;
constexpr std::uint32_t kCompleteGroups = 0xFFFFFFFE;

using Registers = llvm::SmallVector<std::uint32_t>;

void collect(const Operand& operand, Registers& registers) {
  if (operand.is(Operand::Kind::Register)) registers.push_back(operand.index);
  for (const Operand& element : operand.elements) collect(element, registers);
}

struct Uses {
  Uses(const ptx::Spelling& spelling, std::span<const Operand> operands) {
    for (std::size_t index = 0; index < operands.size(); ++index) {
      const bool isWritten = index < spelling.operands.size() && spelling.operands[index].written;
      collect(operands[index], isWritten ? written : read);
    }
  }

  Registers read;
  Registers written;
};

bool isProduct(const ptx::Spelling& spelling) {
  return spelling.opcode == "wgmma" && spelling.has("mma_async");
}

}  // namespace

std::unordered_set<std::uint32_t> findSumRegisters(const ptx::Module& module, const ptx::Function& function) {
  std::unordered_set<std::uint32_t> sums;
  // Unoptimised code keeps sums in memory, and a function may leave the wait to its caller.
  if (module.isDebug || !function.isKernel) return sums;
  for (std::size_t before = 1; before != sums.size();) {
    before = sums.size();
    for (const ptx::Instruction& instruction : function.body) {
      const ptx::Spelling& spelling = *instruction.spelling;
      if (!isProduct(spelling) && (sums.empty() || spelling.opcode != "mov")) continue;
      const Uses uses(spelling, instruction.operands);
      if (isProduct(spelling) ||
          std::ranges::any_of(uses.read, [&](auto each) { return sums.contains(each); }))
        sums.insert(uses.written.begin(), uses.written.end());
    }
  }
  return sums;
}

void trackPendingSums(Emitter& e, Val runs) {
  const auto set = [&](std::uint32_t key, Val value) { e.setNote(key, select(runs, value, e.note(key))); };
  // Where copies are not deferred, every note is then 0 and folds away.
  const auto openGroup = [&] { return select(defersCopies(e), e.note(kCommittedGroups) + 1, 0); };
  const bool isGroupOperation = e.is("wgmma");
  if (isGroupOperation && e.has("commit_group")) return set(kCommittedGroups, openGroup());
  if (isGroupOperation && e.has("wait_group")) {
    const Val committed = e.note(kCommittedGroups);
    const Val left = min(e.source(0).asUnsigned(), committed);
    return set(kCompleteGroups, max(e.note(kCompleteGroups), committed - left));
  }
  // The callee may wait.
  if (e.is("call")) {
    set(kCommittedGroups, openGroup());
    return set(kCompleteGroups, e.note(kCommittedGroups));
  }

  const Uses uses(e.spelling(), e.operands());
  const auto& sums = e.plan().sumRegisters;
  std::optional<Val> latest;
  for (const std::uint32_t index : uses.read) {
    if (sums.contains(index)) latest = latest ? max(*latest, e.note(index)) : e.note(index);
  }
  if (latest && !e.is("mov")) {
    when(e, runs & (*latest > e.note(kCompleteGroups)),
         [&] { callAsync(e, abi::AsyncOperation::EarlyUseOfSums, {}); });
  }
  const Val carried = latest && e.is("mov") ? *latest : e.integer(32, 0);
  const Val group = isProduct(e.spelling()) ? openGroup() : carried;
  for (const std::uint32_t index : uses.written) {
    if (sums.contains(index)) set(index, group);
  }
}

}  // namespace nogpu::codegen::lower
