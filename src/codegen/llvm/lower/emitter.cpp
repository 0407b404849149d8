// A function's blocks, prologue and guards, and the places that messages name.

#include "codegen/llvm/lower/emitter.hpp"

#include <algorithm>
#include <utility>

#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/pending_sums.hpp"
#include "codegen/llvm/lower/site_facts.hpp"
#include "support/error.hpp"
#include "support/source_paths.hpp"

namespace nogpu::codegen::lower {
namespace {

// The innermost of the inlined places that is in the user's own code, or else the outermost.
std::optional<std::string> sourcePlace(const ptx::Module& module, std::uint32_t index) {
  std::optional<std::string> place;
  for (; index != ptx::kNoLocation; index = module.locations[index].inlinedAt) {
    const ptx::SourceLocation& location = module.locations[index];
    const auto file = module.files.find(location.file);
    if (file == module.files.end() || location.line == 0) continue;
    const std::string_view path = file->second;
    place = fmt::format("{}:{}", path, location.line);
    if (!isLibraryHeader(path)) break;
  }
  return place;
}

}  // namespace

Emitter::Emitter(KernelScope& kernel, const ptx::LinkedFunction& function)
    : kernel_(kernel),
      function_(function),
      plan_(kernel.plan.functions.at(&function)),
      code_(kernel.functions.at(&function)),
      builder_(code_->getContext()),
      cellBuilder_(code_->getContext()) {}

void Emitter::emitFunction() {
  builder_.SetInsertPoint(newBlock());
  cellBuilder_.SetInsertPoint(builder_.GetInsertBlock());
  continueIn(newBlock());
  cellBuilder_.SetInsertPoint(code_->getEntryBlock().getTerminator());
  for (const std::uint32_t target : function_.syntax->jumpTargets) {
    if (!blocks_.contains(target)) blocks_[target] = newBlock();
  }
  emitPrologue();
  const auto& body = function_.syntax->body;
  for (std::uint32_t index = 0; index <= body.size(); ++index) {
    if (const auto labelled = blocks_.find(index); labelled != blocks_.end()) continueIn(labelled->second);
    const bool closed = builder_.GetInsertBlock()->getTerminator() != nullptr;
    if (index == body.size()) {
      if (!closed) emitReturn();
    } else if (!closed) {
      instruction_ = &body[index];
      emitInstruction();
    }
  }
}

void Emitter::emitPrologue() {
  const Val frameEnd = frameAddress(plan_.frameBytes);
  if (kernel_.plan.unboundedStack && plan_.frameBytes > 0) {
    trapIf(frameEnd > special(Special::StackEnd), TrapCause::StackOverflow);
  }
  if (plan_.allocatesStack) setStackPointer(frameEnd);
  const ptx::Function& syntax = *function_.syntax;
  if (syntax.isKernel) return;
  unsigned next = 2;
  for (const Operand& formal : syntax.parameters) {
    Vals words;
    while (words.size() < wordsOf(formal, syntax).count) words.push_back(wrap(code_->getArg(next++)));
    writeWords(formal, words);
  }
}

void Emitter::emitReturn() {
  llvm::SmallVector<llvm::Value*, 4> words;
  for (const Operand& formal : function_.syntax->results) {
    for (const Val word : readWords(formal, wordsOf(formal, *function_.syntax))) words.push_back(word.ir());
  }
  if (words.size() > 1) {
    llvm::Value* all = llvm::Constant::getNullValue(code_->getReturnType());
    for (unsigned index = 0; index < words.size(); ++index) {
      all = builder_.CreateInsertValue(all, words[index], index);
    }
    builder_.CreateRet(all);
  } else {
    builder_.CreateRet(words.empty() ? nullptr : words[0]);
  }
}

void Emitter::emitInstruction() {
  site_.reset();
  guard_.reset();
  if (spelling().refused != nullptr) {
    refuse(fmt::format("'{}' ({})", spelling().text, spelling().refused->feature));
  }
  std::optional<Val> guard;
  if (const auto predicate = instruction_->guard) {
    const Val value = load(registerCell(*predicate, Type::Pred));
    guard = instruction_->guardNegated ? ~value : value;
  }
  if (!plan_.sumRegisters.empty()) trackPendingSums(*this, guard.value_or(integer(1, 1)));
  guard_ = guard;
  const Handler*& handler = kernel_.handlers[&spelling()];
  if (handler == nullptr) handler = &handlerFor(spelling());
  if (handler->guarding == Guarding::Branch) obeyGuard();
  handler->emit(*this);
  if (afterGuarded_ != nullptr) continueIn(std::exchange(afterGuarded_, nullptr));
}

void Emitter::obeyGuard() {
  if (!guard_) return;
  llvm::BasicBlock* taken = newBlock();
  afterGuarded_ = newBlock();
  builder_.CreateCondBr(guard_->ir(), taken, afterGuarded_);
  guard_.reset();
  continueIn(taken);
}

llvm::BasicBlock* Emitter::newBlock() { return llvm::BasicBlock::Create(code_->getContext(), "", code_); }

void Emitter::continueIn(llvm::BasicBlock* block) {
  if (builder_.GetInsertBlock()->getTerminator() == nullptr) builder_.CreateBr(block);
  block->moveAfter(builder_.GetInsertBlock());
  builder_.SetInsertPoint(block);
}

void Emitter::trapIf(Val condition, TrapCause cause) {
  llvm::BasicBlock* trap = newBlock();
  llvm::BasicBlock* after = newBlock();
  builder_.CreateCondBr(condition.ir(), trap, after);
  continueIn(trap);
  ops_.trap(cause, site());
  continueIn(after);
}

Val Emitter::routine(abi::Routine which, llvm::ArrayRef<Val> arguments) {
  obeyGuard();
  llvm::SmallVector<llvm::Value*, 5> words;
  for (const Val argument : arguments) words.push_back(argument.bits().asUnsigned().resize(64).ir());
  return wrap(ops_.routine(which, words, site()));
}

bool Emitter::flushesSubnormals(Type of) const {
  return has("ftz") || (of == Type::F32 && module().target.sm < 20);
}

std::string Emitter::place() const {
  if (instruction_ == nullptr) return fmt::format("{} line {}", module().label, function_.syntax->line);
  const auto source = sourcePlace(module(), instruction_->location);
  return source ? *source : fmt::format("{} line {}", module().label, instruction_->line);
}

unsigned Emitter::site() {
  if (!site_) {
    site_ = kernel_.sites.size();
    kernel_.sites.push_back(place());
    kernel_.siteFacts.push_back(instruction_ != nullptr ? factsOf(spelling()) : abi::SiteFacts{});
  }
  return *site_;
}

void Emitter::refuse(std::string_view what) const {
  fail(CUDA_ERROR_NOT_SUPPORTED, "{}: {} is not supported", withoutFolders(place()), what);
}

}  // namespace nogpu::codegen::lower
