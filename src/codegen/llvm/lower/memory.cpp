// Loads, stores, address conversion and the stack.

#include <algorithm>
#include <array>

#include "codegen/llvm/lower/cluster_addresses.hpp"
#include "codegen/llvm/lower/families.hpp"

namespace nogpu::codegen::lower {
namespace {

using Kind = Operand::Kind;

Ordering orderingOf(const Emitter& e) {
  const bool weak = e.spelling().oneOf({"volatile", "relaxed", "acquire", "release", "cg", "cv"}).empty();
  return weak || e.has("nc") ? Ordering::Weak : Ordering::Strong;
}

// Where the address is a fixed place in the kernel's parameters, with `bytes` of them from there on.
std::optional<std::uint32_t> kernelParameterOffset(const Emitter& e, const Operand& address, unsigned bytes) {
  if (e.spelling().space != StateSpace::Param || !e.function().syntax->isKernel) return std::nullopt;
  const Operand& base = address.elements[0];
  const ptx::KernelInfo& kernel = e.kernel().plan.info;
  std::uint64_t offset = address.value;
  if (base.is(Kind::FrameVariable) && e.spaceOf(base) == StateSpace::Param) {
    offset += kernel.parameters[base.index].offset;
  } else if (base.is(Kind::Register) && e.plan().parameterAddresses.contains(base.index)) {
    offset += e.plan().parameterAddresses.at(base.index);
  } else {
    return std::nullopt;
  }
  if (offset > kernel.parameterBytes || offset + bytes > kernel.parameterBytes) return std::nullopt;
  return offset;
}

bool isCallParameter(const Emitter& e, const Operand& address) {
  const Operand& base = address.elements[0];
  return e.spelling().space == StateSpace::Param && base.is(Kind::FrameVariable) &&
         e.spaceOf(base) != StateSpace::Param;
}

void emitLoad(Emitter& e) {
  const Operand& address = e.operand(1);
  const bool wide = e.type() == Type::B128;
  const Type element = wide ? Type::B64 : e.type();
  const unsigned count = e.spelling().vectorLength * (wide ? 2 : 1);
  const unsigned bytes = bytesOf(element);
  Vals values;
  if (const auto offset = kernelParameterOffset(e, address, count * bytes)) {
    for (unsigned index = 0; index < count; ++index) {
      values.push_back(e.wrap(e.ops().parameter(e.typeFor(element), *offset + (index * bytes))));
    }
  } else if (isCallParameter(e, address)) {
    for (std::uint64_t index = 0; index < count; ++index) {
      values.push_back(e.readParameter(address.elements[0].index, address.value + (index * bytes), bytes));
    }
  } else {
    const auto [space, place] = e.locate(address);
    for (llvm::Value* value :
         e.ops().load(space, orderingOf(e), e.typeFor(element), count, place.ir(), e.site())) {
      values.push_back(e.wrap(value));
    }
  }
  e.writeParts(e.operand(0), values);
}

void emitStore(Emitter& e) {
  const Operand& address = e.operand(0);
  const Vals values = e.readParts(e.operand(1));
  if (isCallParameter(e, address)) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      e.writeParameter(address.elements[0].index, address.value + (index * values[0].width() / 8),
                       values[index]);
    }
    return;
  }
  if (e.addressSpace() == StateSpace::Param) e.refuse("'st.param' through a register");
  llvm::SmallVector<llvm::Value*, 4> elements;
  for (const Val value : values) elements.push_back(value.ir());
  const auto [space, place] = e.locate(address);
  e.ops().store(space, orderingOf(e), place.ir(), elements, e.site());
}

void emitConvertAddress(Emitter& e) {
  const Val address = e.source(1);
  if (e.addressSpace() == StateSpace::Global) {
    e.result(address);
  } else if (e.addressSpace() == StateSpace::Shared && e.kernel().plan.reachesOtherBlocks &&
             !e.operand(1).is(Kind::Variable)) {
    // Also without ::cluster: NVIDIA's headers convert other blocks' addresses that way.
    e.result(e.has("to") ? genericToCluster(e, address).resize(64) : clusterToGeneric(e, address.resize(32)));
  } else {
    const Val window = e.windowOf(e.addressSpace());
    e.result(e.has("to") ? address - window : window + address);
  }
}

Val isInSpace(Emitter& e, Val address, StateSpace space) {
  const KernelPlan& plan = e.kernel().plan;
  switch (space) {
    case StateSpace::Shared:
      return e.has("shared::cluster") ? isInCluster(e, address) : e.isInShared(address);
    case StateSpace::Local:
      return address - e.windowOf(space) < e.special(Special::LocalWindowBytes);
    case StateSpace::Const:
      return address - e.windowOf(space) < plan.linked.constantBytes;
    case StateSpace::Param:
      return address - e.windowOf(space) < plan.info.parameterBytes;
    default:
      // The parameter window lies inside the global one.
      return ~(isInCluster(e, address) | isInSpace(e, address, StateSpace::Local) |
               isInSpace(e, address, StateSpace::Const));
  }
}

// The stack grows upwards, and its pointer stays aligned for any callee's frame.
void emitAllocate(Emitter& e) {
  const std::uint64_t frameAlignment = e.kernel().plan.stackAlignment;
  const auto align = [](Val address, std::uint64_t alignment) {
    return (address + (alignment - 1)) & -alignment;
  };
  const Val start = align(e.stackPointer().resize(64), std::max(e.operand(2).value, frameAlignment));
  const Val end = align(start + min(e.source(1).resize(64), 0xFFFFFFFF), frameAlignment);
  e.trapIf(end > e.special(Special::StackEnd).resize(64), TrapCause::StackOverflow);
  e.setStackPointer(end.resize(32));
  e.result(start);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"ld|ldu", emitLoad, Guarding::Branch},
    {"st", emitStore, Guarding::Branch},
    {"cvta", emitConvertAddress},
    {"isspacep", [](Emitter& e) { e.result(isInSpace(e, e.source(1), e.spelling().space)); }},
    {"mapa", emitMapAddress},
    {"getctarank", emitRankOfAddress},
    // A cache policy is opaque, and only hints read it.
    {"createpolicy", [](Emitter& e) { e.result(e.integer(64, 0)); }},
    {"prefetch|prefetchu|applypriority|discard", emitNothing},
    {"alloca", emitAllocate, Guarding::Branch},
    {"stacksave", [](Emitter& e) { e.result(e.stackPointer()); }},
    {"stackrestore", [](Emitter& e) { e.setStackPointer(e.source(0).resize(32)); }},
});

}  // namespace

std::span<const Handler> memoryHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
