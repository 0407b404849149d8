// A GPU's single-precision arithmetic gives one NaN, and a CPU's gives many. Fixing every result would double
// the cost of arithmetic, so a result is fixed only on its way to something that sees its bits. Copies keep
// payloads, so where such a path merges results with copied values, a parallel path carries the fixed
// results.

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicInst.h>

#include "codegen/llvm/passes.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

bool changesOnlySign(const Instruction& instruction) {
  const auto* call = dyn_cast<IntrinsicInst>(&instruction);
  return instruction.getOpcode() == Instruction::FNeg ||
         (call != nullptr && is_contained({Intrinsic::fabs, Intrinsic::copysign}, call->getIntrinsicID()));
}

bool passesBitsOn(const Instruction& instruction) {
  return isa<PHINode, SelectInst, BitCastInst, FreezeInst>(instruction) || changesOnlySign(instruction);
}

// Whether it treats all NaN operands alike.
bool isArithmetic(const Instruction& instruction) {
  if (passesBitsOn(instruction)) return false;
  if (isa<FCmpInst, FPToSIInst, FPToUIInst>(instruction)) return true;
  if (const auto* call = dyn_cast<IntrinsicInst>(&instruction);
      call != nullptr &&
      is_contained({Intrinsic::fptosi_sat, Intrinsic::fptoui_sat}, call->getIntrinsicID())) {
    return true;
  }
  return instruction.getType()->isFloatTy() && isa<BinaryOperator, IntrinsicInst>(instruction);
}

class NanFixer {
 public:
  explicit NanFixer(Function& function) {
    for (BasicBlock& block : function) {
      for (Instruction& instruction : block) {
        if (instruction.getType()->isFloatTy() && isArithmetic(instruction)) loose_.insert(&instruction);
      }
    }
    for (unsigned i = 0; i < loose_.size(); ++i) {
      for (Use& use : loose_[i]->uses()) {
        auto* user = cast<Instruction>(use.getUser());
        if (passesBitsOn(*user)) {
          loose_.insert(user);
        } else if (!isArithmetic(*user)) {
          observers_.push_back(&use);
        }
      }
    }
    findCopies();
  }

  void run() {
    for (Use* use : observers_) use->set(fixed(use->get()));
    while (!unfinished_.empty()) {
      for (Use& operand : unfinished_.pop_back_val()->operands()) operand.set(fixed(operand.get()));
    }
  }

 private:
  // Values that may hold bits which did not come from arithmetic.
  void findCopies() {
    const auto isCopied = [&](Value* value) {
      const auto* integer = dyn_cast<ConstantInt>(value);
      if (value->getType()->isIntegerTy(1) || isa<SIToFPInst, UIToFPInst>(value)) return false;
      if (integer != nullptr) return APFloat(APFloat::IEEEsingle(), integer->getValue()).isNaN();
      if (const auto* constant = dyn_cast<ConstantFP>(value)) return constant->isNaN();
      return !isLoose(value);
    };
    for (Instruction* value : loose_) {
      if (passesBitsOn(*value) && (changesOnlySign(*value) || any_of(value->operand_values(), isCopied))) {
        mayBeCopy_.insert(value);
      }
    }
    for (unsigned i = 0; i < mayBeCopy_.size(); ++i) {
      for (User* user : mayBeCopy_[i]->users()) {
        if (passesBitsOn(*cast<Instruction>(user))) mayBeCopy_.insert(cast<Instruction>(user));
      }
    }
  }

  bool isLoose(Value* value) const {
    return isa<Instruction>(value) && loose_.contains(cast<Instruction>(value));
  }

  Value* fixed(Value* value) {
    if (!isLoose(value)) return value;
    auto* original = cast<Instruction>(value);
    Value*& twin = twins_[original];
    if (twin != nullptr) return twin;
    if (mayBeCopy_.contains(original)) {
      Instruction* clone = original->clone();
      clone->insertAfter(original);
      unfinished_.push_back(clone);
      return twin = clone;
    }
    // An operand's twin lies right after the operand, so it is ahead of any twin that uses it.
    IRBuilder<> builder(&**original->getInsertionPointAfterDef());
    Value* number = builder.CreateBitCast(original, builder.getFloatTy());
    Value* nan = builder.CreateBitCast(builder.getInt32(kGpuNan), original->getType());
    return twin = builder.CreateSelect(builder.CreateFCmpUNO(number, number), nan, original);
  }

  SetVector<Instruction*> loose_;  // a NaN in these may have any payload
  SetVector<Instruction*> mayBeCopy_;
  SmallVector<Use*> observers_;
  DenseMap<Instruction*, Value*> twins_;
  SmallVector<Instruction*> unfinished_;
};

}  // namespace

void canonicalizeNans(Function& function) { NanFixer(function).run(); }

}  // namespace nogpu::codegen
