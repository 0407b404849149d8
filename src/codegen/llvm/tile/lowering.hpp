#pragma once

#include "abi/tile_operations.hpp"
#include "codegen/llvm/tile/lower_tile.hpp"
#include "codegen/llvm/tile/tiles.hpp"
#include "tile/module.hpp"

namespace nogpu::codegen::tiles {

using tile::Opcode;
using tile::Operation;
using tile::ValueId;

// A tensor in global memory. All are i64, and the strides count elements.
struct View {
  llvm::Value* base = nullptr;
  Values extents;
  Values strides;
};

// The state of one kernel's lowering, and its control flow. The functions below it do the other families.
class Lowering {
 public:
  Lowering(const tile::Module& module, const tile::Kernel& kernel, llvm::Function& function,
           const TileOptions& options, LoweredKernel& lowered);
  void emitKernel();

  const tile::Module& module() const { return module_; }
  const TileOptions& options() const { return options_; }
  llvm::IRBuilderBase& builder() { return builder_; }
  llvm::Function& function() { return function_; }
  ContextAccess& context() { return context_; }
  ThreadOps ops() { return ThreadOps(builder_); }
  Tiles& tiles() { return tiles_; }

  const tile::Type& typeOf(ValueId value) const { return *kernel_.types[value]; }
  const Tile& tile(ValueId value) const { return values_[value].tile; }
  const View& view(ValueId value) const { return values_[value].view; }
  Val scalar(ValueId value) { return {builder_, tile(value).single}; }
  // An unsigned scalar, as an i64.
  Val index(ValueId value) { return scalar(value).resize(64); }
  Val word(std::uint64_t value) { return {builder_, builder_.getInt64(value)}; }
  // Whether its one user may write over it.
  bool mayOverwrite(ValueId value) const { return values_[value].isCarried && values_[value].uses == 1; }

  void define(ValueId value, Tile made);
  void define(ValueId value, llvm::Value* scalar);
  void define(ValueId value, View made) { values_[value].view = std::move(made); }
  void keepUntilTheEnd(const Tile& memory) { kept_.push_back(memory); }

  // Emits the body of a reduce or a scan, on scalars or on vectors.
  Values apply(const tile::Region& body, llvm::ArrayRef<llvm::Value*> arguments);

  unsigned site(const Operation& operation);
  // A pointer to a copy that ends with a zero.
  llvm::Value* constantBytes(std::string_view bytes);
  // An array on the stack, until the next call. Each is an i64 or a pointer.
  llvm::Value* passWords(llvm::ArrayRef<llvm::Value*> words);
  void routine(const Operation& operation, abi::TileRoutine which, llvm::ArrayRef<llvm::Value*> arguments);
  void faultIf(Val condition, const Operation& operation, CUresult code, std::string_view reason);

 private:
  struct Slot {
    Tile tile;
    View view;
    std::size_t depth = 0;
    unsigned uses = 0;  // one in an inner region counts twice
    const Operation* lastUse = nullptr;
    bool isCarried = false;
  };

  // A tile that control flow passes on. It has two buffers, since its next value may depend on this one.
  struct Variable {
    ValueId value;
    llvm::AllocaInst* current;  // the element of a scalar, or else the buffer that holds the tile
    llvm::AllocaInst* spare = nullptr;
    std::shared_ptr<const void> lease;
    llvm::Value* lastRead = nullptr;
  };

  // Where a terminator goes.
  struct Join {
    llvm::BasicBlock* block;
    std::vector<std::optional<Variable>> variables;  // none for a token
  };

  void countUses(const tile::Region& region, std::vector<const Operation*>& path);
  void emit(const Operation& operation);
  void emitRegion(const tile::Region& region);
  void emitIf(const Operation& operation);
  void emitFor(const Operation& operation);
  void emitLoop(const Operation& operation);
  void emitTerminator(const Operation& operation);
  Join makeJoin(llvm::ArrayRef<ValueId> values, const llvm::Twine& name);
  void jump(Join& join, llvm::ArrayRef<ValueId> values);
  void arrive(Join& join, bool isLoop);

  const tile::Module& module_;
  const tile::Kernel& kernel_;
  llvm::Function& function_;
  const TileOptions& options_;
  LoweredKernel& lowered_;
  llvm::IRBuilder<> builder_;
  ContextAccess context_;
  Tiles tiles_;
  std::vector<Slot> values_;
  std::vector<Tile> kept_;
  std::multimap<const Operation*, ValueId> endingAt_;
  Join* yield_ = nullptr;
  Join* continue_ = nullptr;
  Join* break_ = nullptr;
};

void emitElementwise(Lowering& lowering, const Operation& operation);
void emitShaping(Lowering& lowering, const Operation& operation);
void emitSource(Lowering& lowering, const Operation& operation);
void emitReduction(Lowering& lowering, const Operation& operation);
void emitProduct(Lowering& lowering, const Operation& operation);
void emitView(Lowering& lowering, const Operation& operation);
void emitViewAccess(Lowering& lowering, const Operation& operation);
void emitPointerAccess(Lowering& lowering, const Operation& operation);
void emitEffect(Lowering& lowering, const Operation& operation);
void emitCall(Lowering& lowering, const Operation& operation);

// A floating-point element as a float or a double, and any number as such an element.
Val widen(Val value, Scalar from);
Val narrow(Val number, Scalar to, abi::Rounding rounding = abi::Rounding::NearestEven);
// To floats or doubles or back, without a change where the types are the same.
Tile convertFloats(Tiles& tiles, const Tile& source, Scalar to);

// Elements of global memory.
struct Places {
  Tile addresses;
  std::optional<Tile> mask;
};
Tile loadFrom(Lowering& lowering, const Operation& operation, const Places& places, const Tile& padding);
void storeTo(Lowering& lowering, const Operation& operation, const Places& places, const Tile& values);
// `expected` is only for a compare-and-swap. Gives the old values.
Tile updateAtomically(Lowering& lowering, const Operation& operation, const Places& places,
                      const Tile& values, const Tile* expected = nullptr);
// Whether each element is a ThreadOp. Otherwise the device layer copies them all in one call.
bool accessesSingly(const Lowering& lowering, const Operation& operation, std::uint64_t count);
// For a tile that the device layer filled. Any byte but 0 is a true i1, and tiles in memory hold only 0
// and 1.
Tile asLoaded(Tiles& tiles, const Tile& bytes);
// An abi::AccessTag.
llvm::Value* accessTag(Lowering& lowering, const Operation& operation, Element element, bool writes);

}  // namespace nogpu::codegen::tiles
