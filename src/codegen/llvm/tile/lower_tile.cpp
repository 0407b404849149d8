// The entry to the lowering, and what a kernel leaves to others: the device layer and the SIMT library.

#include <llvm/IR/Module.h>

#include "codegen/llvm/tile/lowering.hpp"
#include "support/files.hpp"
#include "tile/library.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace tiles {
namespace {

// The words of an abi::TileArgument. `kept` holds the memory that they point to.
void appendArgument(Lowering& lowering, ValueId value, Values& words, std::vector<Tile>& kept) {
  Tiles& tiles = lowering.tiles();
  const Tile& source = lowering.tile(value);
  const Shape& shape = lowering.typeOf(value).shape;
  const bool isFloat = source.element.isFloat();
  const Tile& stored =
      kept.emplace_back(tiles.inMemory(isFloat ? convertFloats(tiles, source, Scalar::F64) : source));
  words.append(
      {stored.memory,
       lowering.constantBytes({reinterpret_cast<const char*>(shape.data()), shape.size() * sizeof shape[0]}),
       lowering.word(shape.size()).ir(), lowering.word(stored.element.bytes()).ir(),
       lowering.word(isFloat ? 1 : 0).ir()});
}

void emitPrint(Lowering& lowering, const Operation& operation) {
  Values words;
  std::vector<Tile> kept;
  for (const ValueId value : operation.operands) appendArgument(lowering, value, words, kept);
  lowering.routine(
      operation, abi::TileRoutine::Print,
      {lowering.constantBytes(operation.text), lowering.passWords(words), lowering.word(kept.size()).ir()});
}

void emitAssert(Lowering& lowering, const Operation& operation) {
  IRBuilderBase& builder = lowering.builder();
  Tiles& tiles = lowering.tiles();
  const Tile& truths = lowering.tile(operation.operands[0]);
  const unsigned lanes = std::min<std::uint64_t>(tiles.lanes(), truths.count);
  Value* holds = tiles.fold(truths.count, lanes, {tiles.splat(builder.getTrue(), lanes)},
                            [&](Value* index, const Values& soFar) -> Values {
                              return {builder.CreateAnd(soFar[0], tiles.read(truths, {index, lanes}))};
                            })[0];
  if (lanes > 1) holds = builder.CreateAndReduce(holds);
  lowering.context().ifThen(builder.CreateNot(holds), ContextAccess::Likelihood::Rare, [&] {
    Values words;
    std::vector<Tile> kept;
    appendArgument(lowering, operation.operands[0], words, kept);
    lowering.routine(operation, abi::TileRoutine::Assert,
                     {lowering.constantBytes(operation.text), lowering.passWords(words),
                      lowering.constantBytes(describePlace(operation))});
  });
}

}  // namespace

void emitEffect(Lowering& lowering, const Operation& operation) {
  switch (operation.opcode()) {
    case Opcode::Print:
      return emitPrint(lowering, operation);
    case Opcode::Assert:
      return emitAssert(lowering, operation);
    case Opcode::LaunchDependents:
      return lowering.ops().signalDependents();
    case Opcode::WaitForPrerequisites:
      return lowering.ops().awaitPrerequisites(lowering.site(operation));
    case Opcode::AliasFence:
      return lowering.ops().fence(true, lowering.site(operation));
    default:  // the others only make tokens
      return;
  }
}

void emitCall(Lowering& lowering, const Operation& operation) {
  Tiles& tiles = lowering.tiles();
  const auto isTile = [&](ValueId value) { return lowering.typeOf(value).isTile(); };
  const auto* callee =
      std::ranges::find(tile::kLibraryFunctions, operation.text, &tile::LibraryFunction::name);
  const Tile source = tiles.copy(lowering.tile(*find_if(operation.operands, isTile)));
  const Tile result = callee->reduces ? tiles.allocate(source.element, 1) : source;
  Function& caller = lowering.function();
  lowering.builder().CreateCall(
      caller.getParent()->getFunction("ptx.nogpu_tile_call"),
      {caller.getArg(0), caller.getArg(1), lowering.word(callee - tile::kLibraryFunctions.data()).ir(),
       lowering.word(find(tile::kLibraryScalars, source.element.scalar) - tile::kLibraryScalars.data()).ir(),
       tiles.deviceAddress(source.memory), lowering.word(source.count).ir(),
       tiles.deviceAddress(result.memory)});
  lowering.define(*find_if(operation.results, isTile), result);
}

}  // namespace tiles

LoweredKernel lowerTileKernel(const ptx::Program& program, const ptx::KernelInfo& kernel, Module& module,
                              const TileOptions& options) {
  const tile::Kernel& source = program.tile()->kernels[kernel.index];
  LoweredKernel lowered;
  Function* body = nullptr;
  if (source.callsLibrary) {
    const std::filesystem::path path = installRoot() / "lib" / tile::kLibraryFile;
    const auto text = readFile(path);
    if (!text) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot read the Tile library {}", path.string());
    const ptx::Program library({*text}, 0);
    lowered = lowerKernel(library, library.kernels().front(), module);
    // The block's local memory is all for tiles.
    if (lowered.stackBytes != 0 || library.kernels().front().dynamicSharedAddress > tile::kLibrarySharedBytes)
      internalError("the Tile library needs more memory than a block has");
    body = module.getFunction("ptx.nogpu_tile_kernel");
    body->deleteBody();
  } else {
    LLVMContext& context = module.getContext();
    FunctionType* type = FunctionType::get(Type::getVoidTy(context),
                                           {PointerType::get(context, 0), Type::getInt32Ty(context)}, false);
    lowered.entry = body = Function::Create(type, GlobalValue::ExternalLinkage, "tile", module);
  }
  tiles::Lowering lowering(*program.tile(), source, *body, options, lowered);
  lowering.emitKernel();
  lowered.stackBytes = divideRoundingUp(lowering.tiles().memoryBytes(), kernel.requiredThreads->count());
  return lowered;
}

}  // namespace nogpu::codegen
