// The matrix instructions. Each is one warp routine; this file only puts the registers in the routine's
// order.

#include "ptx/matrix.hpp"

#include <array>
#include <bit>

#include "abi/warp_routines.hpp"
#include "codegen/llvm/lower/async.hpp"
#include "codegen/llvm/lower/rounding.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::MatrixElement;
using abi::WarpRoutine;
using ptx::Fragment;

// A fragment as abi/warp_routines.hpp sees it.
struct Tiling {
  unsigned lineTiles;
  unsigned depthTiles;
  unsigned tileWords;
  bool linesAreRows;
  // Registers alternate between the two halves of sixteen lines, except in the second factor.
  bool alternates;

  unsigned words() const { return lineTiles * depthTiles * tileWords; }

  // Where a word of the instruction's registers is in the routine's order.
  unsigned placeOf(unsigned word) const {
    if (!alternates || lineTiles == 1) return word;
    const unsigned tile = word / tileWords;
    const unsigned line = (tile / (2 * depthTiles) * 2) + (tile % 2);
    return (((line * depthTiles) + (tile / 2 % depthTiles)) * tileWords) + (word % tileWords);
  }
};

// A GPU computes the shape m8n32k16 as the transpose of m32n8k16, so B is then the first factor.
bool isTransposed(const Emitter& e) { return e.has("m8n32k16"); }

Tiling tileFactor(const Emitter& e, const Fragment& factor, bool isA) {
  const unsigned tileWords = factor.type == Type::F64 ? 2 : 1;
  const unsigned depthBits = (isA ? factor.columns : factor.rows) * factor.elementBits;
  return {(isA ? factor.rows : factor.columns) / 8, depthBits / (128 * tileWords), tileWords, isA,
          isA != isTransposed(e)};
}

Tiling tileSums(const Emitter& e, const Fragment& sums) {
  const bool byRows = !isTransposed(e);
  return {(byRows ? sums.rows : sums.columns) / 8, (byRows ? sums.columns : sums.rows) / 8,
          sums.elementBits / 16, byRows, true};
}

Vals readWords(Emitter& e, std::size_t operand) { return regroup(e.readParts(e.operand(operand)), 32); }

Vals inRoutineOrder(const Vals& words, const Tiling& tiling) {
  Vals ordered(tiling.words(), words[0]);
  for (unsigned word = 0; word < tiling.words(); ++word) ordered[tiling.placeOf(word)] = words[word];
  return ordered;
}

// A fragment with more registers than elements repeats them.
void writeTiles(Emitter& e, const Vals& tiles, const Tiling& tiling) {
  const Operand& target = e.operand(0);
  const unsigned width = bitsOf(target.type);
  Vals words;
  for (unsigned word = 0; word < target.elements.size() * width / 32; ++word) {
    words.push_back(tiles[tiling.placeOf(word % tiling.words())]);
  }
  e.writeParts(target, regroup(words, width));
}

template <typename Detail>
Vals run(Emitter& e, WarpRoutine routine, Detail detail, const Vals& inputs, unsigned outputCount) {
  llvm::SmallVector<llvm::Value*, 16> words;
  for (const Val input : inputs) words.push_back(input.ir());
  Vals outputs;
  for (llvm::Value* word :
       e.ops().warpRoutine(routine, std::bit_cast<std::uint32_t>(detail), words, outputCount, e.site())) {
    outputs.push_back(e.wrap(word));
  }
  return outputs;
}

MatrixElement elementOf(const Emitter& e, const Fragment& factor) {
  if (factor.type == Type::B1) return e.has("xor") ? MatrixElement::BitXor : MatrixElement::BitAnd;
  if (factor.type == Type::E2m1 && factor.elementBits == 8) return MatrixElement::E2m1InByte;
  using enum Type;
  // In the order of MatrixElement.
  static constexpr std::array kTypes{F16,  Bf16, Tf32, F64, E4m3, E5m2, E3m2,
                                     E2m3, None, E2m1, S8,  U8,   S4,   U4};
  return static_cast<MatrixElement>(llvm::find(kTypes, factor.type) - kTypes.begin());
}

abi::Product describe(const Emitter& e, const ptx::MatrixProduct& product) {
  const Tiling sums = tileSums(e, product.d);
  abi::Product detail{};
  // The two types are the same wherever the factors change places.
  detail.a = elementOf(e, product.a);
  detail.b = elementOf(e, product.b);
  detail.rowTiles = sums.lineTiles;
  detail.lastColumnTile = sums.depthTiles - 1;
  detail.depthLog2 = std::countr_zero(tileFactor(e, product.b, false).depthTiles);
  detail.halfSums = product.c.type == Type::F16 && product.d.type == Type::F16;
  detail.saturates = e.has("satfinite");
  detail.sparse = product.sparse;
  return detail;
}

Vals widenHalves(const Vals& words) {
  Vals singles;
  for (const Val half : regroup(words, 16)) singles.push_back(widenFormat(half, Type::F16).bits());
  return singles;
}

Vals narrowToHalves(const Vals& words) {
  Vals halves;
  for (const Val single : words) halves.push_back(roundToFormat(single.asFloat(), Type::F16));
  return regroup(halves, 32);
}

void emitQuadPairProduct(Emitter& e, const ptx::MatrixProduct& product) {
  Vals inputs;
  for (std::size_t operand = 1; operand <= 3; ++operand) inputs.append(readWords(e, operand));
  const abi::QuadPairProduct detail{product.aIsRowMajor, product.bIsRowMajor, product.c.type == Type::F16,
                                    product.d.type == Type::F16};
  e.writeParts(e.operand(0), run(e, WarpRoutine::MultiplyInQuadPairs, detail, inputs, product.d.registers));
}

void emitProduct(Emitter& e) {
  const ptx::MatrixProduct product = productOf(e.spelling());
  if (product.quadPairs) {
    emitQuadPairProduct(e, product);
    return;
  }
  abi::Product detail = describe(e, product);
  const auto converted = [&](const Fragment& sums) { return sums.type == Type::F16 && detail.halfSums == 0; };
  Vals inputs = inRoutineOrder(readWords(e, 3), tileSums(e, product.c));
  if (converted(product.c)) inputs = widenHalves(inputs);
  const unsigned outputCount = inputs.size();
  for (const bool isA : {!isTransposed(e), isTransposed(e)}) {
    inputs.append(inRoutineOrder(readWords(e, isA ? 1 : 2), tileFactor(e, isA ? product.a : product.b, isA)));
  }
  detail.selectorOrRounding =
      product.sparse ? e.operand(5).value : static_cast<unsigned>(roundingOf(e.spelling()));
  if (product.sparse) inputs.push_back(e.source(4));
  if (e.has("block_scale")) {
    detail.scales = e.has("scale_vec::4X") ? 4 : 8 / product.a.elementBits;
    detail.scalesAreE4m3 = e.type(4) == Type::Ue4m3;
    for (std::size_t operand = e.operands().size() - 4; e.isPresent(operand); ++operand)
      inputs.append(readWords(e, operand));
  }
  const Vals sums = run(e, WarpRoutine::Multiply, detail, inputs, outputCount);
  writeTiles(e, converted(product.d) ? narrowToHalves(sums) : sums, tileSums(e, product.d));
}

void emitFragmentTransfer(Emitter& e) {
  const Fragment fragment = transferredFragment(e.spelling());
  const Tiling tiling =
      e.has("a") || e.has("b") ? tileFactor(e, fragment, e.has("a")) : tileSums(e, fragment);
  const Location at = e.locate(e.operand(e.has("load") ? 1 : 0));
  const abi::FragmentTransfer detail{fragment.elementBits,
                                     tiling.tileWords,
                                     tiling.lineTiles,
                                     tiling.depthTiles,
                                     e.has("row") != tiling.linesAreRows,
                                     at.space == Space::Shared};
  Vals inputs = regroup({(at.space == Space::Shared ? at.address : e.genericAddress(at)).resize(64)}, 32);
  inputs.push_back(e.isPresent(2) ? e.source(2)
                                  : e.integer(32, e.has("row") ? fragment.columns : fragment.rows));
  if (e.has("load")) {
    writeTiles(e, run(e, WarpRoutine::LoadFragment, detail, inputs, tiling.words()), tiling);
  } else {
    inputs.append(inRoutineOrder(readWords(e, 1), tiling));
    run(e, WarpRoutine::StoreFragment, detail, inputs, 0);
  }
}

void emitRowTransfer(Emitter& e) {
  const bool loads = e.is("ldmatrix");
  const Location at = e.locate(e.operand(loads ? 1 : 0));
  Vals inputs{at.address};
  if (at.space != Space::Shared) {
    // Any other address becomes one that faults.
    inputs[0] = min(e.genericAddress(at) - e.windowOf(StateSpace::Shared), 0xFFFFFFF0).resize(32);
  }
  const std::string_view packing = e.spelling().oneOf({"b6x16_p32", "b4x16_p64"});
  const abi::RowTransfer detail{
      static_cast<std::uint8_t>(e.operand(loads ? 0 : 1).elements.size()),
      static_cast<std::uint8_t>(packing.empty() ? bitsOf(e.type()) : packing[1] - '0'), e.has("trans"),
      e.type(1) == Type::S4};
  if (loads) {
    e.writeParts(e.operand(0), run(e, WarpRoutine::LoadRows, detail, inputs, detail.registers));
  } else {
    inputs.append(readWords(e, 1));
    run(e, WarpRoutine::StoreRows, detail, inputs, 0);
  }
}

// Each warp names its own rows of A, and the first names B.
void noteSharedFactors(Emitter& e, const abi::Product& product, Val rankInGroup) {
  const auto note = [&](std::size_t operand, unsigned transposed, Val firstLine, unsigned lines,
                        unsigned depth) {
    callAsync(e, abi::AsyncOperation::ReadForProduct,
              {e.source(operand), e.integer(32, transposed), firstLine, e.integer(32, lines),
               e.integer(32, depth)});
  };
  when(e, defersCopies(e) & (e.special(Special::LaneId) == 0), [&] {
    if (product.aInShared != 0) note(1, product.aTransposed, rankInGroup * 2, 2, 2);
    when(e, rankInGroup == 0, [&] {
      note(2, product.bTransposed, e.integer(32, 0), product.lastColumnTile + 1, 1U << product.depthLog2);
    });
  });
}

// The product is complete when the instruction ends. Where copies are deferred, the device layer checks that
// its matrices then stay as they are until it has been waited for.
void emitGroupProduct(Emitter& e) {
  if (e.has("fence")) return;
  if (!e.has("mma_async")) return emitGroupOperation(e, abi::CopyGroup::Product);
  const ptx::MatrixProduct product = productOf(e.spelling());
  abi::Product detail = describe(e, product);
  const Tiling sums = tileSums(e, product.d);
  const std::size_t addsOperand = product.sparse ? 5 : 3;
  const auto option = [&](std::size_t index) {
    return e.isPresent(addsOperand + index) ? e.operand(addsOperand + index).value : 0;
  };
  detail.aInShared = !e.operand(1).is(Operand::Kind::Vector);
  detail.negates = option(1) != option(2);
  detail.aTransposed = option(3);
  detail.bTransposed = option(4);
  if (product.sparse) detail.selectorOrRounding = e.operand(4).value;

  const Val warp = e.special(Special::WarpId);
  Vals inputs = inRoutineOrder(readWords(e, 0), sums);
  inputs.append(detail.aInShared != 0 ? readWords(e, 1)
                                      : inRoutineOrder(readWords(e, 1), tileFactor(e, product.a, true)));
  inputs.append(readWords(e, 2));
  inputs.append({warp & 3, e.source(addsOperand).resize(32)});
  if (product.sparse) inputs.push_back(e.source(3));
  writeTiles(e, run(e, WarpRoutine::MultiplyInGroup, detail, inputs, sums.words()), sums);
  noteSharedFactors(e, detail, warp & 3);
  // Once one thread has seen the product complete, the program may reuse the shared memory of all four warps.
  e.ops().barrier(BarrierOp::Sync, ((warp >> 2) + abi::kFirstGroupBarrier).ir(), e.integer(32, 128).ir(),
                  nullptr, e.site());
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"wmma", [](Emitter& e) { e.has("mma") ? emitProduct(e) : emitFragmentTransfer(e); }, Guarding::Branch},
    {"mma", emitProduct, Guarding::Branch},
    {"ldmatrix|stmatrix", emitRowTransfer, Guarding::Branch},
    {"movmatrix", [](Emitter& e) { e.result(run(e, WarpRoutine::Transpose, 0, {e.source(1)}, 1)[0]); },
     Guarding::Branch},
    {"wgmma", emitGroupProduct, Guarding::Branch},
});

}  // namespace

std::span<const Handler> matrixHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
