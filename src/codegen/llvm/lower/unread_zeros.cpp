#include "codegen/llvm/lower/unread_zeros.hpp"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/Instructions.h>

namespace nogpu::codegen::lower {
namespace {

using namespace llvm;

// Walks back from each load until it meets a store.
bool canBeRead(StoreInst& zero) {
  SmallDenseMap<const BasicBlock*, const StoreInst*> firstStores;
  SmallVector<const Instruction*> loads;
  for (const User* user : zero.getPointerOperand()->users()) {
    const auto* store = dyn_cast<StoreInst>(user);
    if (store == nullptr) {
      loads.push_back(cast<Instruction>(user));
      continue;
    }
    const StoreInst*& first = firstStores[store->getParent()];
    if (first == nullptr || store->comesBefore(first)) first = store;
  }
  SmallVector<const BasicBlock*> open;
  for (const Instruction* load : loads) {
    const StoreInst* first = firstStores.lookup(load->getParent());
    if (first == nullptr || load->comesBefore(first)) open.push_back(load->getParent());
  }
  SmallPtrSet<const BasicBlock*, 16> seen;
  while (!open.empty()) {
    for (const BasicBlock* before : predecessors(open.pop_back_val())) {
      if (before == zero.getParent()) return true;
      if (!firstStores.contains(before) && seen.insert(before).second) open.push_back(before);
    }
  }
  return false;
}

}  // namespace

void dropUnreadZeros(Function& function) {
  for (Instruction& instruction : make_early_inc_range(function.getEntryBlock())) {
    auto* zero = dyn_cast<StoreInst>(&instruction);
    if (zero != nullptr && isa<AllocaInst>(zero->getPointerOperand()) && !canBeRead(*zero))
      zero->eraseFromParent();
  }
}

}  // namespace nogpu::codegen::lower
