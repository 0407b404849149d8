#include "codegen/llvm/tile/lowering.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace nogpu::codegen::tiles {
using namespace llvm;
using tile::Family;
using tile::Region;

namespace {

// Bounds the size of one loop's body, and the depth of the recursion that emits it.
constexpr unsigned kMostFusedCost = 96;

abi::SiteFacts factsOf(const Operation& operation) {
  using enum tile::MemoryOrder;
  static constexpr std::array kByScope{abi::Strength::Block, abi::Strength::Gpu, abi::Strength::System};
  abi::SiteFacts facts{};
  if (operation.scope) facts.strength = kByScope.at(static_cast<std::size_t>(*operation.scope));
  if (operation.opcode() == Opcode::AliasFence) facts.strength = abi::Strength::System;
  facts.acquires = operation.order == Acquire || operation.order == AcquireRelease;
  facts.releases = operation.order == Release || operation.order == AcquireRelease;
  facts.alias = is_contained(
      {Opcode::AliasFence, Opcode::MultimemLoadReduce, Opcode::MultimemReduce, Opcode::MultimemStore},
      operation.opcode());
  return facts;
}

}  // namespace

Lowering::Lowering(const tile::Module& module, const tile::Kernel& kernel, Function& function,
                   const TileOptions& options, LoweredKernel& lowered)
    : module_(module),
      kernel_(kernel),
      function_(function),
      options_(options),
      lowered_(lowered),
      builder_(BasicBlock::Create(function.getContext(), "entry", &function)),
      context_(builder_, function),
      tiles_(context_, options.unit.floatLanes),
      values_(kernel.types.size()) {}

void Lowering::emitKernel() {
  std::vector<const Operation*> path;
  countUses(kernel_.body, path);
  for (const auto [value, slot] : enumerate(values_)) endingAt_.emplace(slot.lastUse, value);

  BasicBlock* start = context_.newBlock("start");
  builder_.CreateBr(start);
  builder_.SetInsertPoint(start);
  const std::vector<std::uint32_t> offsets = kernel_.parameterOffsets();
  for (const auto [parameter, offset] : zip(kernel_.body.arguments, offsets)) {
    const Element element = typeOf(parameter).element;
    define(parameter, tiles_.fromStored(element, ops().parameter(tiles_.storedType(element), offset)));
  }
  emitRegion(kernel_.body);
}

// `path` has the operation that is being visited in each enclosing region.
void Lowering::countUses(const Region& region, std::vector<const Operation*>& path) {
  const std::size_t depth = path.size();
  const auto use = [&](ValueId value) {
    Slot& slot = values_[value];
    slot.uses += slot.depth == depth ? 1 : 2;
    slot.lastUse = path[slot.depth];
  };
  for (const ValueId argument : region.arguments) values_[argument].depth = depth;
  for (const Operation& operation : region.operations) {
    path.push_back(&operation);
    for_each(operation.operands, use);
    for_each(operation.indices, use);
    for (const auto value : {operation.view, operation.mask, operation.padding}) {
      if (value) use(*value);
    }
    for (const Region& inner : operation.regions) countUses(inner, path);
    for (const ValueId result : operation.results) values_[result] = {.depth = depth, .lastUse = &operation};
    path.pop_back();
  }
}

void Lowering::define(ValueId value, Tile made) {
  Slot& slot = values_[value];
  if (slot.uses == 0) return;
  made.element = typeOf(value).element;
  if (made.count == 1 && made.single == nullptr)
    made = Tiles::uniform(made.element, 1, tiles_.read(made, {builder_.getInt64(0), 1}));
  if (made.cost > kMostFusedCost) made = tiles_.copy(made);
  slot.tile = slot.uses > 1 ? tiles_.reusable(made) : std::move(made);
}

void Lowering::define(ValueId value, Value* scalar) {
  define(value, Tiles::uniform(typeOf(value).element, typeOf(value).count(), scalar));
}

void Lowering::emitRegion(const Region& region) {
  for (const Operation& operation : region.operations) emit(operation);
}

void Lowering::emit(const Operation& operation) {
  switch (operation.info->family) {
    case Family::FloatMap:
    case Family::IntegerMap:
    case Family::Conversion:
      emitElementwise(*this, operation);
      break;
    case Family::Shaping:
      emitShaping(*this, operation);
      break;
    case Family::Source:
      emitSource(*this, operation);
      break;
    case Family::Reduction:
      emitReduction(*this, operation);
      break;
    case Family::Product:
      emitProduct(*this, operation);
      break;
    case Family::Control:
      if (operation.opcode() == Opcode::If) emitIf(operation);
      if (operation.opcode() == Opcode::For) emitFor(operation);
      if (operation.opcode() == Opcode::Loop) emitLoop(operation);
      break;
    case Family::Terminator:
      emitTerminator(operation);
      break;
    case Family::View:
      emitView(*this, operation);
      break;
    case Family::ViewAccess:
      emitViewAccess(*this, operation);
      break;
    case Family::PointerAccess:
      emitPointerAccess(*this, operation);
      break;
    case Family::Effect:
      emitEffect(*this, operation);
      break;
    case Family::Call:
      emitCall(*this, operation);
      break;
    case Family::Declaration:
      internalError("a Tile kernel holds a declaration");
  }
  for (const auto& [last, value] : make_range(endingAt_.equal_range(&operation))) values_[value].tile = {};
}

Values Lowering::apply(const Region& body, ArrayRef<Value*> arguments) {
  for (const auto [argument, value] : zip(body.arguments, arguments)) define(argument, value);
  for (const Operation& operation : drop_end(body.operations)) emit(operation);
  Values results;
  for (const ValueId value : body.operations.back().operands)
    results.push_back(tiles_.splat(tile(value).single, lanesOf(arguments[0])));
  return results;
}

Lowering::Join Lowering::makeJoin(ArrayRef<ValueId> values, const Twine& name) {
  Join join{context_.newBlock(name)};
  for (const ValueId value : values) {
    const tile::Type& type = typeOf(value);
    std::optional<Variable>& variable = join.variables.emplace_back();
    if (!type.isTile()) continue;
    if (type.count() == 1) {
      variable = {value, context_.allocate(tiles_.typeOf(type.element))};
      continue;
    }
    const auto buffers = std::make_shared<std::pair<Tile, Tile>>(tiles_.allocate(type.element, type.count()),
                                                                 tiles_.allocate(type.element, type.count()));
    variable = {value, context_.allocate(builder_.getPtrTy()), context_.allocate(builder_.getPtrTy()),
                buffers};
    builder_.CreateStore(buffers->first.memory, variable->current);
    builder_.CreateStore(buffers->second.memory, variable->spare);
  }
  return join;
}

void Lowering::jump(Join& join, ArrayRef<ValueId> values) {
  for (const auto [variable, value] : zip(join.variables, values)) {
    if (!variable) continue;
    const Tile& next = tile(value);
    if (variable->spare == nullptr) {
      builder_.CreateStore(next.single, variable->current);
    } else if (next.memory == nullptr || next.memory != variable->lastRead) {
      Value* target = builder_.CreateLoad(builder_.getPtrTy(), variable->spare);
      tiles_.fill(target, next);
      builder_.CreateStore(builder_.CreateLoad(builder_.getPtrTy(), variable->current), variable->spare);
      builder_.CreateStore(target, variable->current);
    }
  }
  builder_.CreateBr(join.block);
}

void Lowering::arrive(Join& join, bool isLoop) {
  builder_.SetInsertPoint(join.block);
  for (std::optional<Variable>& variable : join.variables) {
    if (!variable) continue;
    const tile::Type& type = typeOf(variable->value);
    variable->lastRead = builder_.CreateLoad(variable->current->getAllocatedType(), variable->current);
    values_[variable->value].isCarried = isLoop;
    values_[variable->value].tile =
        variable->spare == nullptr
            ? Tiles::uniform(type.element, 1, variable->lastRead)
            : Tile{type.element, type.count(), nullptr, variable->lastRead, nullptr, variable->lease, 1};
  }
}

void Lowering::emitIf(const Operation& operation) {
  Join after = makeJoin(operation.results, "endif");
  const SaveAndRestore target(yield_, &after);
  std::array<BasicBlock*, 2> arms{};
  for (const std::size_t arm : {1, 0})
    arms[arm] = operation.regions[arm].operations.empty() ? after.block : context_.newBlock("arm");
  builder_.CreateCondBr(scalar(operation.operands[0]).ir(), arms[0], arms[1]);
  for (const auto [arm, region] : zip(arms, operation.regions)) {
    builder_.SetInsertPoint(arm);
    emitRegion(region);
  }
  arrive(after, false);
}

void Lowering::emitFor(const Operation& operation) {
  const Region& body = operation.regions[0];
  const bool isSigned = !operation.hasFlag(0);
  const Val first = scalar(operation.operands[0]).withSign(isSigned);
  const Val end = scalar(operation.operands[1]);
  const Val step = scalar(operation.operands[2]).withSign(isSigned);
  faultIf((step <= 0) & (first < end), operation, CUDA_ERROR_LAUNCH_FAILED,
          "a for loop's step must be positive");

  BasicBlock* after = context_.newBlock("endfor");
  Join head = makeJoin(ArrayRef(body.arguments).drop_front(), "for");
  AllocaInst* counter = context_.allocate(first.type());
  builder_.CreateStore(first.ir(), counter);
  jump(head, ArrayRef(operation.operands).drop_front(3));
  arrive(head, true);
  std::vector<Tile> results;
  for (const ValueId argument : drop_begin(body.arguments)) results.push_back(tile(argument));
  const Val index = first.with(builder_.CreateLoad(first.type(), counter));
  const Val next = intrinsic(isSigned ? Intrinsic::sadd_sat : Intrinsic::uadd_sat, {index, step});
  builder_.CreateStore(next.ir(), counter);
  BasicBlock* trip = context_.newBlock("trip");
  builder_.CreateCondBr((index < end).ir(), trip, after);

  builder_.SetInsertPoint(trip);
  define(body.arguments[0], index.ir());
  const SaveAndRestore target(continue_, &head);
  emitRegion(body);
  builder_.SetInsertPoint(after);
  for (const auto [result, last] : zip(operation.results, results)) values_[result].tile = last;
}

void Lowering::emitLoop(const Operation& operation) {
  Join after = makeJoin(operation.results, "endloop");
  Join head = makeJoin(operation.regions[0].arguments, "loop");
  const SaveAndRestore again(continue_, &head);
  const SaveAndRestore out(break_, &after);
  jump(head, operation.operands);
  arrive(head, true);
  emitRegion(operation.regions[0]);
  arrive(after, false);
}

void Lowering::emitTerminator(const Operation& operation) {
  if (operation.opcode() == Opcode::Return) builder_.CreateRetVoid();
  if (operation.opcode() == Opcode::Yield) jump(*yield_, operation.operands);
  if (operation.opcode() == Opcode::Continue) jump(*continue_, operation.operands);
  if (operation.opcode() == Opcode::Break) jump(*break_, operation.operands);
}

unsigned Lowering::site(const Operation& operation) {
  lowered_.sites.push_back(describePlace(operation));
  lowered_.siteFacts.push_back(factsOf(operation));
  return lowered_.sites.size() - 1;
}

Value* Lowering::constantBytes(std::string_view bytes) {
  GlobalVariable* copy = builder_.CreateGlobalString(bytes);
  copy->setAlignment(Align::Of<std::uint64_t>());
  return copy;
}

Value* Lowering::passWords(ArrayRef<Value*> words) {
  Value* array = context_.scratch(0, words.size() * sizeof(std::uint64_t));
  for (const auto [index, word] : enumerate(words))
    builder_.CreateStore(word, builder_.CreateConstGEP1_64(builder_.getInt64Ty(), array, index));
  return array;
}

void Lowering::routine(const Operation& operation, abi::TileRoutine which, ArrayRef<Value*> arguments) {
  Values words{builder_.getInt64(static_cast<unsigned>(which))};
  for (Value* argument : arguments)
    words.push_back(builder_.CreateBitOrPointerCast(argument, builder_.getInt64Ty()));
  ops().routine(abi::Routine::Tile, words, site(operation));
}

void Lowering::faultIf(Val condition, const Operation& operation, CUresult code, std::string_view reason) {
  if (condition.constant() == 0U) return;
  context_.ifThen(condition.ir(), ContextAccess::Likelihood::Rare, [&] {
    routine(operation, abi::TileRoutine::Fault, {constantBytes(reason), builder_.getInt64(code)});
  });
}

}  // namespace nogpu::codegen::tiles
