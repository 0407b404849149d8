// Tensor copies, and the instructions that edit a tensor map.

#include <array>
#include <cstddef>

#include "codegen/llvm/lower/async.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::AsyncOperation;
using abi::TensorMap;
using abi::TensorWalk;

TensorWalk walkOf(const Emitter& e) {
  if (e.has("im2col") || e.has("im2col_no_offs")) return TensorWalk::Im2col;
  if (e.has("im2col::w") || e.has("im2col_no_offs::w")) return TensorWalk::AlongWidth;
  if (e.has("im2col::w::128")) return TensorWalk::AlongWidth128;
  return e.has("tile::gather4") || e.has("tile::scatter4") ? TensorWalk::FourRows : TensorWalk::Tile;
}

void emitCopy(Emitter& e) {
  if (e.has("prefetch")) return;
  const bool stores = e.has("bulk_group");
  const std::size_t tensor = stores ? 0 : 1;
  Vals coordinates = e.readParts(e.operand(tensor).elements[1]);
  abi::AsyncDetail detail = detailOf(e, stores ? AsyncOperation::TensorStore : AsyncOperation::TensorLoad);
  detail.walk = walkOf(e);
  detail.rank = detail.walk == TensorWalk::FourRows ? 2 : coordinates.size();
  coordinates.resize(abi::kMostTensorRank, e.integer(32, 0));
  Vals arguments{genericOperand(e, tensor), sharedOperand(e, 1 - tensor)};
  arguments.append(coordinates);
  const bool hasOffsets = !stores && detail.walk >= TensorWalk::Im2col;
  if (!stores) arguments.append({sharedOperand(e, 2), multicastOperand(e, hasOffsets ? 4 : 3)});
  if (hasOffsets) {
    Vals offsets = e.readParts(e.operand(3));
    offsets.resize(4, e.integer(16, 0));
    arguments.push_back(join(offsets));
  }
  callAsync(e, detail, arguments);
}

struct Field {
  std::string_view name;
  std::size_t offset;
  unsigned bytes;  // of each element, if it is an array
};

constexpr auto kFields = std::to_array<Field>({
    {"global_address", offsetof(TensorMap, address), 8},
    {"rank", offsetof(TensorMap, lastDimension), 1},
    {"box_dim", offsetof(TensorMap, box), 4},
    {"global_dim", offsetof(TensorMap, sizes), 4},
    {"global_stride", offsetof(TensorMap, strides), 8},
    {"element_stride", offsetof(TensorMap, steps), 1},
    {"elemtype", offsetof(TensorMap, element), 1},
    {"interleave_layout", offsetof(TensorMap, interleave), 1},
    {"swizzle_mode", offsetof(TensorMap, swizzle), 1},
    {"swizzle_atomicity", offsetof(TensorMap, atom), 1},
    {"fill_mode", offsetof(TensorMap, fillsWithNan), 1},
});

Location fieldOf(Emitter& e, std::size_t operand, std::size_t offset) {
  const Location map = locateOperand(e, operand);
  return {map.space, map.address + offset};
}

void replaceAllocationClass(Emitter& e) {
  const bool isLarge = e.has("alloc_large") && e.module().target.sm >= 100;
  storeWords(e, fieldOf(e, 0, offsetof(TensorMap, allocationClass)),
             {e.integer(8, isLarge ? TensorMap::kLargeClass : 0)});
}

void emitReplace(Emitter& e) {
  if (e.operands().size() == 1) return replaceAllocationClass(e);
  const Field& field = *llvm::find_if(kFields, [&](const Field& each) { return e.has(each.name); });
  const std::size_t element = e.operands().size() == 3 ? e.operand(1).value : 0;
  const Val value = e.read(e.operands().back());
  if (e.has("swizzle_mode") && value.constant() == 4) e.refuse("the 96-byte swizzle");
  // A value that is too large stays so, and the copy that uses the map then faults.
  storeWords(e, fieldOf(e, 0, field.offset + (element * field.bytes)),
             {field.bytes == 1 ? min(value, 0xFF).resize(8) : value});
  if (e.has("global_address") && !e.has("alloc_same")) replaceAllocationClass(e);
}

// Every lane copies the whole map, so none may go on to change it before the others are done.
void emitCopyMap(Emitter& e) {
  llvm::Value* wholeWarp = e.integer(32, ~0U).ir();
  e.ops().warpSync(wholeWarp, e.site());
  for (unsigned offset = 0; offset < abi::kTensorMapBytes; offset += 16)
    storeWords(e, fieldOf(e, 0, offset), loadWords(e, fieldOf(e, 1, offset), 64, 2));
  e.ops().warpSync(wholeWarp, e.site());
  e.ops().fence(!e.has("cta"));
}

void emitTensorMap(Emitter& e) {
  if (e.has("replace")) return emitReplace(e);
  if (e.has("cp_fenceproxy")) return emitCopyMap(e);
  e.result(loadWords(e, fieldOf(e, 1, offsetof(TensorMap, allocationClass)), 8, 1)[0] != 0);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"cp", emitCopy, Guarding::Branch},
    {"applypriority", emitNothing},
    {"tensormap", emitTensorMap, Guarding::Branch},
    {"fence", [](Emitter& e) { e.ops().fence(!e.has("cta"), e.site()); }, Guarding::Branch},
});

}  // namespace

std::span<const Handler> tensorHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
