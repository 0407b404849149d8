// Textures and surfaces. The device layer does the work (see abi/textures.hpp).

#include <algorithm>
#include <array>
#include <bit>

#include "abi/textures.hpp"
#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/rounding.hpp"
#include "ptx/texture_geometry.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::TextureOp;

// The enumerator at the position of the first of `words` that the instruction has, or else the first one.
template <typename Enumeration>
Enumeration chosen(const Emitter& e, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find_if(words, [&](std::string_view word) { return e.has(word); });
  return static_cast<Enumeration>(found == words.end() ? 0 : found - words.begin());
}

// Collects one instruction's inputs.
class TextureCall {
 public:
  TextureCall(Emitter& e, TextureOp op, const Operand& address) : access{.op = op}, e_(e) {
    const Operand& object = address.is(Operand::Kind::Address) ? address.elements[0] : address;
    if (!object.is(Operand::Kind::Register) && !object.is(Operand::Kind::Integer))
      e.refuse("a texture or surface reference (use an object)");
    add(min(e.read(object).resize(64), 0xFFFFFFFF).resize(32));
    if (address.elements.size() <= 1) return;
    const ptx::TextureGeometry geometry = ptx::textureGeometry(e.spelling());
    access.coordinates = geometry.coordinates;
    access.layered = geometry.layered ? 1 : 0;
    access.cubemap = geometry.cubemap ? 1 : 0;
    add(address.elements[1], access.layered + access.coordinates);
  }

  void add(Val word) { inputs_.push_back(word.bits().ir()); }
  void add(const Operand& tuple, unsigned count) {
    const Vals words = e_.readParts(tuple);
    for (unsigned index = 0; index < count; ++index) add(words[index]);
  }

  Vals run() {
    Vals results;
    for (llvm::Value* word : e_.ops().texture(std::bit_cast<std::uint32_t>(access), inputs_, e_.site()))
      results.push_back(e_.wrap(word));
    return results;
  }

  abi::TextureAccess access;

 private:
  Emitter& e_;
  llvm::SmallVector<llvm::Value*, 16> inputs_;
};

void emitFetch(Emitter& e) {
  TextureCall call(e, e.is("tex") ? TextureOp::Fetch : TextureOp::Gather, e.operand(1));
  const unsigned coordinates = call.access.coordinates;
  call.access.integerCoordinates = e.type(1) == Type::S32 ? 1 : 0;
  call.access.channel = chosen<unsigned>(e, {"r", "g", "b", "a"});
  call.access.level = chosen<abi::LevelChoice>(e, {"base", "level", "grad"});
  if (e.has("level")) call.add(e.source(2));
  if (e.has("grad")) {
    if (call.access.integerCoordinates != 0) e.refuse("'tex.grad' with integer coordinates");
    call.add(e.operand(2), coordinates);
    call.add(e.operand(3), coordinates);
  }
  const std::size_t offsets = e.operands().size() - 2;
  if (e.isPresent(offsets)) {
    if (!e.operand(offsets).is(Operand::Kind::Vector) || e.isPresent(offsets + 1))
      e.refuse("a depth comparison in a texture fetch");
    call.access.hasOffsets = 1;
    call.add(e.operand(offsets), coordinates);
  }

  Vals channels = call.run();
  if (elementOf(e.type()) == Type::F16) {
    for (Val& channel : channels) channel = roundToFormat(channel.asFloat(), Type::F16);
    channels = regroup(channels, bitsOf(e.type()));
  }
  const Operand& target = e.operand(0);
  e.writeParts(target.is(Operand::Kind::Pair) ? target.elements[0] : target, channels);
  // Only sparse arrays have texels that are not resident.
  if (target.is(Operand::Kind::Pair)) e.write(target.elements[1], e.integer(1, 1));
}

void emitQuery(Emitter& e) {
  TextureCall call(e, e.is("txq") ? TextureOp::Query : TextureOp::QuerySurface, e.operand(1));
  call.access.query = chosen<abi::TextureQuery>(
      e, {"width", "height", "depth", "channel_data_type", "channel_order", "normalized_coords",
          "force_unnormalized_coords", "filter_mode", "addr_mode_0", "addr_mode_1", "addr_mode_2",
          "array_size", "num_mipmap_levels", "num_samples", "memory_layout"});
  call.add(e.has("level") ? e.source(2) : e.integer(32, 0));
  e.result(call.run().front());
}

// The other instructions take an object's handle for a reference's address, so this one does too.
void emitTypeTest(Emitter& e) {
  Val matches = e.integer(1, 0);
  if (!e.has("samplerref")) {
    TextureCall call(e, e.has("texref") ? TextureOp::Query : TextureOp::QuerySurface, e.operand(1));
    call.access.query = abi::TextureQuery::Exists;
    call.add(e.integer(32, 0));
    matches = call.run().front() != 0;
  }
  const Val offset = e.source(1) - e.special(Special::DeviceSegment);
  for (const ptx::LinkedVariable& variable : e.kernel().plan.linked.variables) {
    if (variable.defined() && e.has(variable.syntax->opaqueType))
      matches = matches | (offset == variable.offset);
  }
  e.result(matches);
}

TextureCall surfaceCall(Emitter& e, TextureOp op, const Operand& address) {
  TextureCall call(e, op, address);
  call.access.outOfRange = chosen<abi::OutOfRange>(e, {"trap", "clamp", "zero"});
  call.access.sizeLog2 = std::countr_zero(e.spelling().vectorLength * bytesOf(e.type()));
  call.access.bySample = e.has("p") ? 1 : 0;
  return call;
}

void emitSurfaceLoad(Emitter& e) {
  const Vals parts = regroup(surfaceCall(e, TextureOp::Load, e.operand(1)).run(), bitsOf(e.type()));
  e.writeParts(e.operand(0), llvm::ArrayRef(parts).take_front(e.spelling().vectorLength));
}

void emitSurfaceWrite(Emitter& e) {
  const TextureOp store = e.has("p") ? TextureOp::StoreFormatted : TextureOp::Store;
  TextureCall call = surfaceCall(e, e.is("sured") ? TextureOp::Reduce : store, e.operand(0));
  call.access.reduction = chosen<abi::SurfaceReduction>(e, {"add", "min", "max", "and", "or"});
  call.access.isSigned = isSigned(e.type()) ? 1 : 0;
  Vals parts = e.readParts(e.operand(1));
  while (parts.size() * bitsOf(e.type()) < 32) parts.push_back(like(parts[0], 0));
  for (const Val word : regroup(parts, 32)) call.add(word);
  call.run();
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"tex|tld4", emitFetch, Guarding::Branch},
    {"txq|suq", emitQuery, Guarding::Branch},
    {"istypep", emitTypeTest, Guarding::Branch},
    {"suld", emitSurfaceLoad, Guarding::Branch},
    {"sust|sured", emitSurfaceWrite, Guarding::Branch},
});

}  // namespace

std::span<const Handler> textureHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
