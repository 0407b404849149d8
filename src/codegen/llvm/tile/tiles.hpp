#pragma once

// Tiles as the lowering holds them. Most are never stored: a tile is a way to compute a vector of its
// elements, so a chain of operations becomes one loop where its result is needed.
//
// Every extent is a power of two, so each dimension is a field of bits in an element's row-major index, and
// changes of shape only move those bits.

#include <functional>
#include <map>
#include <memory>

#include "codegen/llvm/context_access.hpp"
#include "codegen/llvm/lower/value.hpp"
#include "tile/types.hpp"

namespace nogpu::codegen::tiles {

using lower::intrinsic;
using lower::Val;
using tile::Element;
using tile::Scalar;
using tile::Shape;
using Values = ContextAccess::Values;

// The elements at `base` + each offset. No offset shares a bit with `base`, which is an i64.
struct Lanes {
  Lanes(llvm::Value* first, unsigned count);

  llvm::Value* base;
  llvm::SmallVector<std::uint32_t, 16> offsets;
};

// For each bit of an index, lowest first: its place in another tile's index, or -1.
using BitMap = llvm::SmallVector<int, 24>;

unsigned bitsBelow(const Shape& shape, std::size_t dimension);
// Dimension i of `from` is `dimensions[i]` of `to`, or else i. Where `to` is smaller, the high bits are lost.
BitMap mapDimensions(const Shape& from, const Shape& to, llvm::ArrayRef<std::int64_t> dimensions = {});

// Elements are i1, float or double, and otherwise an integer with their bits.
struct Tile {
  using Compute = std::function<llvm::Value*(const Lanes&)>;

  Element element;
  std::uint64_t count = 0;
  // One of these three is set.
  llvm::Value* single = nullptr;  // every element; in the body of a reduction, it may be a vector
  llvm::Value* memory = nullptr;
  std::shared_ptr<const Compute> compute;

  std::shared_ptr<const void> lease;  // on the block's memory
  unsigned cost = 0;                  // of computing a vector, roughly in instructions
};

// Emits the code that makes and reads tiles. It must outlive them.
class Tiles {
 public:
  using Map = std::function<Val(llvm::ArrayRef<Val>)>;

  Tiles(ContextAccess& context, unsigned lanes)
      : context_(context), builder_(context.builder()), lanes_(lanes) {}

  unsigned lanes() const { return lanes_; }
  std::uint64_t memoryBytes() const { return end_; }

  // One lane is a scalar.
  llvm::Type* typeOf(Element element, unsigned lanes = 1) const;
  llvm::Value* splat(llvm::Value* value, unsigned lanes) const;
  llvm::Value* fromBits(Element element, std::uint64_t bits) const;
  // Between a value and what memory holds, where a truth takes a byte.
  llvm::Type* storedType(Element element, unsigned lanes = 1) const;
  llvm::Value* toStored(llvm::Value* value) const;
  llvm::Value* fromStored(Element element, llvm::Value* value) const;

  static Tile uniform(Element element, std::uint64_t count, llvm::Value* value);
  // What stands for elements that the specification leaves open.
  Tile poison(Element element, std::uint64_t count) const;
  Tile iota(Element element, std::uint64_t count);
  // `function` runs later, and perhaps several times, so it must capture by value.
  Tile map(Element element, llvm::ArrayRef<Tile> sources, Map function, unsigned cost = 1);
  // `extra` has more bits for the index into `source`.
  Tile rearrange(const Tile& source, std::uint64_t count, const BitMap& bits, llvm::Value* extra = nullptr);
  Tile broadcast(const Tile& source, const Shape& from, const Shape& to);
  // Dimension i of the result is dimension `order[i]` of the source.
  Tile permute(const Tile& source, const Shape& from, llvm::ArrayRef<std::int64_t> order);

  // Memory that is free again once no tile refers to it.
  Tile allocate(Element element, std::uint64_t count);
  // `lanes` is 0 for the processor's.
  void fill(llvm::Value* memory, const Tile& source, unsigned lanes = 0);
  Tile copy(const Tile& source, unsigned lanes = 0);
  Tile inMemory(const Tile& source) { return source.memory != nullptr ? source : copy(source); }
  // For a tile whose elements are read more than once.
  Tile reusable(const Tile& source);
  // Of memory from allocate().
  llvm::Value* deviceAddress(llvm::Value* memory);

  llvm::Value* read(const Tile& source, const Lanes& lanes);
  void write(Element element, llvm::Value* memory, llvm::Value* index, llvm::Value* elements);

  // For index = 0, step, ... below `end`, which is a multiple of `step`. Gives what the last trip gave.
  Values fold(std::uint64_t end, std::uint64_t step, const Values& initial,
              llvm::function_ref<Values(llvm::Value* index, const Values& carried)> body);
  void repeat(std::uint64_t end, std::uint64_t step, llvm::function_ref<void(llvm::Value* index)> body);

 private:
  static Tile lazy(Element element, std::uint64_t count, unsigned cost, Tile::Compute compute);
  llvm::Value* load(const Tile& source, const Lanes& lanes);

  ContextAccess& context_;
  llvm::IRBuilderBase& builder_;
  unsigned lanes_;
  std::uint64_t end_ = 0;
  std::map<std::uint64_t, std::vector<std::uint64_t>> freeBySize_;
};

unsigned lanesOf(const llvm::Value* value);

}  // namespace nogpu::codegen::tiles
