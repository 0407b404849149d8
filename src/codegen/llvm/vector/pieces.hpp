#pragma once

#include "codegen/llvm/scalar_memory.hpp"
#include "codegen/llvm/vector/lanes.hpp"

namespace nogpu::codegen {

// Covers the elements that a pattern of addresses touches with a few plain vector accesses.
class Pieces {
 public:
  // For the first `width` offsets of `address`.
  Pieces(Lanes& lanes, unsigned width, const MemoryOp& op, const Shape& address);

  // Whether it beats an access for each lane.
  bool isWorthwhile() const;
  bool hasOneLanePerElement() const { return oneLanePerElement_; }
  bool hasGaps() const;
  bool isContiguous() const { return contiguous_; }

  // `start` is the first lane's pointer. Without `mask` a load also reads the gaps, and a store needs none.
  ContextAccess::Values load(llvm::Value* start, llvm::Value* mask);
  void store(llvm::Value* start, llvm::Value* mask, llvm::ArrayRef<llvm::Value*> elements);

 private:
  struct Piece {
    std::int64_t start;                // in elements
    llvm::SmallVector<int, 16> users;  // for each place: element * width + lane, or -1
  };

  llvm::Value* maskFor(const Piece& piece, llvm::Value* mask);
  llvm::Value* pointerTo(const Piece& piece, llvm::Value* start);

  llvm::IRBuilderBase& builder_;
  const MemoryOp& op_;
  unsigned width_;
  unsigned length_ = 0;  // of each piece
  llvm::SmallVector<Piece> pieces_;
  llvm::SmallVector<int> places_;  // by element * width + lane: piece * length + place
  bool oneLanePerElement_ = true;
  bool contiguous_ = true;
};

}  // namespace nogpu::codegen
