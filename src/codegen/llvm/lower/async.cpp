#include "codegen/llvm/lower/async.hpp"

#include <array>
#include <bit>

#include "codegen/llvm/lower/cluster_addresses.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::CopyElement;
using abi::CopyReduction;

CopyReduction reductionOf(const Emitter& e) {
  // In the order of CopyReduction.
  constexpr auto kNames =
      std::to_array<std::string_view>({"", "add", "min", "max", "inc", "dec", "and", "or", "xor"});
  for (std::size_t index = 1; index < kNames.size(); ++index) {
    if (e.has(kNames[index])) return static_cast<CopyReduction>(index);
  }
  return CopyReduction::None;
}

CopyElement copyElementOf(const Emitter& e) {
  switch (e.type()) {
    case Type::S32:
      return CopyElement::S32;
    case Type::B64:
    case Type::U64:
      return CopyElement::U64;
    case Type::S64:
      return CopyElement::S64;
    case Type::F16:
      return CopyElement::F16;
    case Type::Bf16:
      return CopyElement::Bf16;
    case Type::F32:
      return e.has("noftz") ? CopyElement::F32 : CopyElement::F32Ftz;
    case Type::F64:
      return CopyElement::F64;
    default:
      return CopyElement::U32;
  }
}

}  // namespace

Location locateOperand(Emitter& e, std::size_t index) {
  return e.locate(e.operand(index), e.spelling().operands[index].space.value_or(e.spelling().space));
}

Val sharedOperand(Emitter& e, std::size_t index) {
  const Location at = locateOperand(e, index);
  return at.space == Space::Shared ? at.address : genericToCluster(e, e.genericAddress(at));
}

Val genericOperand(Emitter& e, std::size_t index) { return e.genericAddress(locateOperand(e, index)); }

Val multicastOperand(Emitter& e, std::size_t index) {
  const bool multicasts =
      !e.spelling()
           .oneOf({"multicast::cluster", "multicast::cluster::16b", "multicast::cluster::32b"})
           .empty();
  return multicasts ? e.source(index) : e.integer(64, abi::kNoMulticast);
}

Val defersCopies(Emitter& e) { return e.special(Special::DefersCopies) != 0; }

abi::AsyncDetail detailOf(const Emitter& e, abi::AsyncOperation operation) {
  return {.operation = operation,
          .reduction = reductionOf(e),
          .element = copyElementOf(e),
          .isStrong = e.is("cp") && e.type() == Type::B128,
          .staysInBlock = e.is("clusterlaunchcontrol") || (e.has("shared::cta") && !e.has("shared::cluster")),
          .signalsInPair = e.has("cta_group::2")};
}

void callAsync(Emitter& e, abi::AsyncDetail detail, llvm::ArrayRef<Val> arguments) {
  const Val atOnce = e.integer(64, std::bit_cast<std::uint64_t>(detail));
  detail.isDeferred = true;
  Vals all{select(defersCopies(e), std::bit_cast<std::uint64_t>(detail), atOnce)};
  all.append(arguments.begin(), arguments.end());
  e.routine(abi::Routine::Asynchronous, all);
}

void callAsync(Emitter& e, abi::AsyncOperation operation, llvm::ArrayRef<Val> arguments) {
  callAsync(e, detailOf(e, operation), arguments);
}

void emitGroupOperation(Emitter& e, abi::CopyGroup which) {
  when(e, defersCopies(e), [&] {
    const Val group = e.integer(8, static_cast<unsigned>(which));
    if (!e.has("wait_group")) callAsync(e, abi::AsyncOperation::Commit, {group});
    if (e.has("commit_group")) return;
    const Val left = e.has("wait_all") ? e.integer(32, 0) : e.source(0);
    callAsync(e, abi::AsyncOperation::Wait, {group, left, e.integer(1, e.has("read") ? 1 : 0)});
  });
}

void when(Emitter& e, Val condition, llvm::function_ref<void()> emit) {
  const auto giveNothing = [&] {
    emit();
    return Vals{};
  };
  when(e, condition, giveNothing, {});
}

Vals when(Emitter& e, Val condition, llvm::function_ref<Vals()> emit, llvm::ArrayRef<Val> otherwise) {
  llvm::IRBuilderBase& builder = e.builder();
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* taken = e.newBlock();
  llvm::BasicBlock* after = e.newBlock();
  builder.CreateCondBr(condition.ir(), taken, after);
  e.continueIn(taken);
  Vals values = emit();
  taken = builder.GetInsertBlock();
  e.continueIn(after);
  for (std::size_t index = 0; index < values.size(); ++index) {
    llvm::PHINode* merged = builder.CreatePHI(values[index].type(), 2);
    merged->addIncoming(values[index].ir(), taken);
    merged->addIncoming(otherwise[index].ir(), before);
    values[index] = e.wrap(merged);
  }
  return values;
}

Vals loadWords(Emitter& e, const Location& at, unsigned width, unsigned count, Ordering ordering) {
  Vals words;
  for (llvm::Value* word :
       e.ops().load(at.space, ordering, e.builder().getIntNTy(width), count, at.address.ir(), e.site()))
    words.push_back(e.wrap(word));
  return words;
}

void storeWords(Emitter& e, const Location& at, llvm::ArrayRef<Val> words, Ordering ordering) {
  llvm::SmallVector<llvm::Value*, 4> elements;
  for (const Val word : words) elements.push_back(word.ir());
  e.ops().store(at.space, ordering, at.address.ir(), elements, e.site());
}

}  // namespace nogpu::codegen::lower
