#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "abi/block_watch.hpp"
#include "codegen/llvm/lower/plan.hpp"
#include "codegen/llvm/lower/value.hpp"
#include "codegen/llvm/thread_ir.hpp"

namespace nogpu::codegen::lower {

using ptx::Operand;
using ptx::StateSpace;
using ptx::Type;

struct Handler;

// What the functions of one kernel share while they are emitted.
struct KernelScope {
  KernelPlan plan;
  std::unordered_map<const ptx::LinkedFunction*, llvm::Function*> functions;
  std::vector<std::string> sites;
  std::vector<abi::SiteFacts> siteFacts;
  std::unordered_map<const ptx::Spelling*, const Handler*> handlers;
};

// Calls pass every value as whole words, of 8 bytes where its alignment allows and of 4 otherwise.
struct WordLayout {
  unsigned bytes;
  unsigned count;
};
WordLayout wordsOf(const Operand& formal, const ptx::Function& function);

// An address that ThreadOps takes.
struct Location {
  Space space;
  Val address;
};

// Emits one function. The instruction families reach registers, operands and blocks through it.
class Emitter {
 public:
  Emitter(KernelScope& kernel, const ptx::LinkedFunction& function);
  void emitFunction();

  const KernelScope& kernel() const { return kernel_; }
  const ptx::LinkedFunction& function() const { return function_; }
  const ptx::Module& module() const { return *function_.owner->syntax; }
  const FunctionPlan& plan() const { return plan_; }
  llvm::IRBuilderBase& builder() { return builder_; }
  ThreadOps& ops() { return ops_; }

  // The instruction being emitted.
  const ptx::Spelling& spelling() const { return *instruction_->spelling; }
  bool is(std::string_view opcode) const { return spelling().opcode == opcode; }
  bool has(std::string_view modifier) const { return spelling().has(modifier); }
  Type type(std::size_t index = 0) const { return spelling().types[index]; }
  std::span<const Operand> operands() const { return instruction_->operands; }
  const Operand& operand(std::size_t index) const { return instruction_->operands[index]; }
  bool isPresent(std::size_t index) const {
    return index < operands().size() && !operand(index).is(Operand::Kind::Absent);
  }
  // By .ftz, or because sm_1x has no subnormal floats.
  bool flushesSubnormals(Type of) const;
  std::optional<Val> guard() const { return guard_; }
  // Branches around the rest of the instruction unless its guard holds, as Guarding::Branch does for all of
  // it.
  void obeyGuard();
  unsigned site();
  // Throws Error 801.
  [[noreturn]] void refuse(std::string_view what) const;

  Val wrap(llvm::Value* value) { return {builder_, value}; }
  Val integer(unsigned width, std::uint64_t value) { return like(wrap(builder_.getIntN(width, 0)), value); }
  Val special(Special which) { return wrap(ops_.special(which)); }
  Val routine(abi::Routine which, llvm::ArrayRef<Val> arguments);
  llvm::Type* typeFor(Type type);

  // Values have the type that the instruction gives the operand. Read every source before the first write.
  Val read(const Operand& operand);
  Val source(std::size_t index) { return read(operand(index)); }
  void write(const Operand& operand, Val value);
  void result(Val value) { write(operand(0), value); }
  // For d{|p}.
  void result(Val value, Val predicate);
  // The elements of a vector, or the halves of a .b128 register, or the one value.
  Vals readParts(const Operand& operand);
  void writeParts(const Operand& operand, llvm::ArrayRef<Val> parts);
  // Whether every write to the register saturates it to [0, 1].
  bool isSaturated(const Operand& operand) const;
  Val carry();
  void setCarry(Val carry);
  // An i32 of the thread's own that PTX cannot see. It starts as 0.
  Val note(std::uint32_t key);
  void setNote(std::uint32_t key, Val value);

  // Of a .param variable that is not a kernel's. `bytes` is at most 8.
  Val readParameter(std::uint32_t variable, std::uint64_t offset, unsigned bytes);
  void writeParameter(std::uint32_t variable, std::uint64_t offset, Val value);
  // A register, constant or .param variable, as calls pass it.
  Vals readWords(const Operand& operand, WordLayout layout);
  void writeWords(const Operand& operand, llvm::ArrayRef<Val> words);

  // In the variable's own state space: an i32 for shared and local memory, else an i64.
  Val addressOf(const Operand& symbol);
  StateSpace spaceOf(const Operand& symbol) const;
  // The instruction's space, with .param told apart into a kernel's parameters and local memory.
  StateSpace addressSpace() const;
  Val windowOf(StateSpace space);
  Location locate(const Operand& address);
  // In the given space. An address of the shared::cluster window stays as it is.
  Location locate(const Operand& address, StateSpace space);
  Val genericAddress(const Location& location);
  Val isInShared(Val genericAddress);

  llvm::Value* context() const { return code_->getArg(0); }
  Val frameAddress(std::uint32_t offset) { return wrap(code_->getArg(1)) + offset; }
  // The first local address that is free for callees and alloca.
  Val stackPointer();
  void setStackPointer(Val address);

  llvm::BasicBlock* newBlock();
  llvm::BasicBlock* jumpTarget(std::uint32_t slot) { return blocks_.at(function_.syntax->jumpTargets[slot]); }
  // Moves on to `block`, branching to it if the current one is still open.
  void continueIn(llvm::BasicBlock* block);
  void trapIf(Val condition, TrapCause cause);
  void emitReturn();

 private:
  // Zero-initialised storage. The key's high half is 0 for registers, and 1 + the variable for its words.
  llvm::AllocaInst* cell(std::uint64_t key, llvm::Type* type);
  llvm::AllocaInst* registerCell(std::uint32_t index, Type declared);
  llvm::AllocaInst* wordCell(std::uint32_t variable, std::uint64_t word, unsigned bytes);
  Val load(llvm::AllocaInst* cell);
  void store(llvm::AllocaInst* cell, Val value);
  Val readRegister(const Operand& operand);
  bool isKernelParameter(const Operand& symbol) const;
  void emitPrologue();
  void emitInstruction();
  std::string place() const;

  KernelScope& kernel_;
  const ptx::LinkedFunction& function_;
  const FunctionPlan& plan_;
  llvm::Function* code_;
  llvm::IRBuilder<> builder_;
  llvm::IRBuilder<> cellBuilder_;
  ThreadOps ops_{builder_};
  llvm::DenseMap<std::uint64_t, llvm::AllocaInst*> cells_;
  std::unordered_map<std::uint32_t, llvm::BasicBlock*> blocks_;  // by instruction index

  const ptx::Instruction* instruction_ = nullptr;
  std::optional<Val> guard_;  // unless a branch around the instruction already applies it
  llvm::BasicBlock* afterGuarded_ = nullptr;
  std::optional<unsigned> site_;
};

Val readSpecialRegister(Emitter& e, const Operand& operand);

}  // namespace nogpu::codegen::lower
