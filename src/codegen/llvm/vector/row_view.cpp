#include "codegen/llvm/vector/row_view.hpp"

#include <llvm/Analysis/VectorUtils.h>

namespace nogpu::codegen {
using namespace llvm;

namespace {

constexpr unsigned kDeepestSearch = 12;

}  // namespace

Shape RowView::shape(Value* value, unsigned depth) {
  if (const auto known = shapes_.find(value); known != shapes_.end()) return known->second;
  Shape result = lanes_.shape(value);
  auto* instruction = dyn_cast<Instruction>(value);
  if (!result.offsets.empty()) {
    const std::int64_t start = result.offsets[firstLane_];
    const KnownBits distance = KnownBits::makeConstant(APInt(result.first.getBitWidth(), start, true));
    result.first = KnownBits::computeForAddSub(true, false, false, result.first, distance);
    result.offsets = map_to_vector<0>(ArrayRef(result.offsets).slice(firstLane_, length_),
                                      [&](std::int64_t offset) { return offset - start; });
    if (all_equal(result.offsets)) result.offsets.clear();
  } else if (result.isVarying && depth < kDeepestSearch && !isa<PHINode>(value) &&
             !ThreadCall::match(value) && !instruction->isIntDivRem()) {
    // Not a division: the whole row may be switched off.
    result = deriveShape(*instruction, length_, [&](Value* operand) { return shape(operand, depth + 1); });
  }
  return shapes_[value] = result;
}

Lanes::Forms RowView::forms(Value* value) {
  if (const auto known = forms_.find(value); known != forms_.end()) return known->second;
  IRBuilderBase& builder = lanes_.context().builder();
  const Shape whole = lanes_.shape(value);
  if (whole.isPattern()) {
    const std::int64_t start = whole.offset(firstLane_);
    Value* first = lanes_.first(value);
    return forms_[value] = {
               start == 0 ? first : builder.CreateAdd(first, ConstantInt::getSigned(first->getType(), start)),
               lanes_.guard(value)};
  }
  const Lanes::Forms result = emitForFirstLane(
      builder, *cast<Instruction>(value), [&](Value* any) { return shape(any); },
      [&](Value* operand) { return forms(operand); });
  return forms_[value] = result;
}

Value* RowView::part(Value* vector) const {
  return lanes_.context().builder().CreateShuffleVector(vector, createSequentialMask(firstLane_, length_, 0));
}

}  // namespace nogpu::codegen
