#pragma once

#include "codegen/llvm/vector/lanes.hpp"

namespace nogpu::codegen {

// Some adjacent lanes of a group, seen as a group of their own. An index such as y * pitch + x has no pattern
// across two rows of a block, but has one in each.
class RowView {
 public:
  RowView(Lanes& lanes, unsigned firstLane, unsigned length)
      : lanes_(lanes), firstLane_(firstLane), length_(length) {}

  Shape shape(llvm::Value* value, unsigned depth = 0);
  // Emits the first lane's value of a pattern, and its guard.
  Lanes::Forms forms(llvm::Value* value);
  // This row's part of a vector.
  llvm::Value* part(llvm::Value* vector) const;

 private:
  Lanes& lanes_;
  unsigned firstLane_;
  unsigned length_;
  llvm::DenseMap<llvm::Value*, Shape> shapes_;
  llvm::DenseMap<llvm::Value*, Lanes::Forms> forms_;
};

}  // namespace nogpu::codegen
