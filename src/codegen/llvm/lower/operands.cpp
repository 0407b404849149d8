// The emitter's registers, call parameters and addresses.

#include <algorithm>

#include "codegen/llvm/lower/cluster_addresses.hpp"
#include "codegen/llvm/lower/families.hpp"
#include "support/error.hpp"

namespace nogpu::codegen::lower {
namespace {

using Kind = Operand::Kind;

// Register numbers stay below these.
constexpr std::uint32_t kCarryCell = 0xFFFFFFFE;
constexpr std::uint32_t kStackPointerCell = 0xFFFFFFFF;
constexpr std::uint64_t kNoteCells = std::uint64_t{1} << 63;

unsigned wordBytes(const ptx::Variable& variable) { return variable.alignment >= 8 ? 8 : 4; }

Operand halfOf(const Operand& wide, std::uint32_t which) {
  return {.kind = wide.kind, .type = Type::B64, .declared = Type::B64, .index = wide.index + which};
}

}  // namespace

WordLayout wordsOf(const Operand& formal, const ptx::Function& function) {
  if (formal.is(Kind::Register)) return {bitsOf(formal.declared) == 64 ? 8U : 4U, 1};
  const ptx::Variable& variable = function.variables[formal.index];
  return {wordBytes(variable), static_cast<unsigned>(divideRoundingUp(variable.size, wordBytes(variable)))};
}

Vals unpack(Val value, Type type) {
  if (!isPacked(type)) return {value};
  const Type element = elementOf(type);
  Vals parts;
  for (const Val part : regroup({value}, std::max(bitsOf(element), 8U))) {
    if (bitsOf(element) == 4) {
      parts.append({part & 0xF, part >> 4});
    } else {
      parts.push_back(part.withSign(isSigned(element)));
    }
  }
  return parts;
}

Val pack(llvm::ArrayRef<Val> parts, Type type) {
  if (elementOf(type) != Type::E2m1) return join(parts);
  Vals bytes;
  for (std::size_t index = 0; index < parts.size(); index += 2)
    bytes.push_back(parts[index] | (parts[index + 1] << 4));
  return join(bytes);
}

llvm::Type* Emitter::typeFor(Type type) {
  if (type == Type::F32) return builder_.getFloatTy();
  return type == Type::F64 ? builder_.getDoubleTy() : builder_.getIntNTy(bitsOf(type));
}

llvm::AllocaInst* Emitter::cell(std::uint64_t key, llvm::Type* type) {
  llvm::AllocaInst*& storage = cells_[key];
  if (storage == nullptr) {
    storage = cellBuilder_.CreateAlloca(type);
    cellBuilder_.CreateStore(llvm::Constant::getNullValue(type), storage);
  }
  return storage;
}

llvm::AllocaInst* Emitter::registerCell(std::uint32_t index, Type declared) {
  const auto asFloat = plan_.floatRegisters.find(index);
  return cell(index, typeFor(asFloat == plan_.floatRegisters.end() ? declared : asFloat->second));
}

llvm::AllocaInst* Emitter::wordCell(std::uint32_t variable, std::uint64_t word, unsigned bytes) {
  return cell(((std::uint64_t{variable} + 1) << 32) | static_cast<std::uint32_t>(word),
              builder_.getIntNTy(8 * bytes));
}

Val Emitter::load(llvm::AllocaInst* cell) {
  return wrap(builder_.CreateLoad(cell->getAllocatedType(), cell));
}

void Emitter::store(llvm::AllocaInst* cell, Val value) {
  const Val cast = wrap(builder_.CreateBitCast(value.ir(), cell->getAllocatedType()));
  builder_.CreateStore((guard_ ? select(*guard_, cast, load(cell)) : cast).ir(), cell);
}

Val Emitter::note(std::uint32_t key) { return load(cell(kNoteCells | key, builder_.getInt32Ty())); }
void Emitter::setNote(std::uint32_t key, Val value) {
  store(cell(kNoteCells | key, builder_.getInt32Ty()), value);
}

Val Emitter::carry() { return load(cell(kCarryCell, builder_.getInt1Ty())); }
void Emitter::setCarry(Val carry) { store(cell(kCarryCell, builder_.getInt1Ty()), carry); }

Val Emitter::stackPointer() {
  return plan_.allocatesStack ? load(cell(kStackPointerCell, builder_.getInt32Ty()))
                              : frameAddress(plan_.frameBytes);
}

void Emitter::setStackPointer(Val address) { store(cell(kStackPointerCell, builder_.getInt32Ty()), address); }

Val Emitter::readRegister(const Operand& operand) {
  const auto constant = plan_.constantRegisters.find(operand.index);
  const Val value = constant != plan_.constantRegisters.end()
                        ? integer(bitsOf(operand.declared), constant->second)
                        : load(registerCell(operand.index, operand.declared));
  if (operand.value != 0) return value.bits() + operand.value;
  return operand.negated ? ~value : value;
}

bool Emitter::isSaturated(const Operand& operand) const {
  return operand.is(Kind::Register) && plan_.saturatedRegisters.contains(operand.index);
}

Val Emitter::read(const Operand& operand) {
  const unsigned width = bitsOf(operand.type);
  const Val raw = [&] {
    if (operand.is(Kind::Register)) return readRegister(operand);
    if (operand.is(Kind::Integer)) return integer(width, operand.value);
    if (!operand.is(Kind::Special)) return addressOf(operand);
    const Val value = readSpecialRegister(*this, operand);
    return operand.negated ? ~value : value;
  }();
  const Val sized = raw.width() == width ? raw : raw.bits().resize(width);
  return {builder_, builder_.CreateBitCast(sized.ir(), typeFor(operand.type)), isSigned(operand.type)};
}

void Emitter::write(const Operand& operand, Val value) {
  if (operand.is(Kind::Sink)) return;
  const unsigned width = bitsOf(operand.declared);
  if (value.width() != width) {
    value = value.bits().resize(bitsOf(operand.type)).withSign(isSigned(operand.type)).resize(width);
  }
  store(registerCell(operand.index, operand.declared), value);
}

void Emitter::result(Val value, Val predicate) {
  const Operand& target = operand(0);
  write(target.is(Kind::Pair) ? target.elements[0] : target, value);
  if (target.is(Kind::Pair)) write(target.elements[1], predicate);
}

Vals Emitter::readParts(const Operand& operand) {
  Vals parts;
  if (operand.is(Kind::Vector)) {
    for (const Operand& element : operand.elements) parts.append(readParts(element));
  } else if (operand.type == Type::B128) {
    parts = {read(halfOf(operand, 0)), read(halfOf(operand, 1))};
  } else {
    parts = {read(operand)};
  }
  return parts;
}

void Emitter::writeParts(const Operand& operand, llvm::ArrayRef<Val> parts) {
  if (operand.is(Kind::Vector)) {
    const std::size_t each = parts.size() / operand.elements.size();
    for (std::size_t index = 0; index < operand.elements.size(); ++index) {
      writeParts(operand.elements[index], parts.slice(index * each, each));
    }
  } else if (operand.type == Type::B128) {
    write(halfOf(operand, 0), parts[0]);
    write(halfOf(operand, 1), parts[1]);
  } else {
    write(operand, parts[0]);
  }
}

Val Emitter::readParameter(std::uint32_t variable, std::uint64_t offset, unsigned bytes) {
  if (const auto inFrame = plan_.frameOffsets[variable]) {
    const Val address = frameAddress(*inFrame + offset);
    return wrap(
        ops_.load(Space::Local, Ordering::Weak, builder_.getIntNTy(8 * bytes), 1, address.ir(), site())[0]);
  }
  const unsigned size = wordBytes(function_.syntax->variables[variable]);
  if (offset % size + bytes > size) {
    return join({readParameter(variable, offset, bytes / 2),
                 readParameter(variable, offset + (bytes / 2), bytes / 2)});
  }
  const Val word = load(wordCell(variable, offset / size, size));
  return (offset % size == 0 ? word : word >> (8 * (offset % size))).resize(8 * bytes);
}

void Emitter::writeParameter(std::uint32_t variable, std::uint64_t offset, Val value) {
  if (const auto inFrame = plan_.frameOffsets[variable]) {
    ops_.store(Space::Local, Ordering::Weak, frameAddress(*inFrame + offset).ir(), {value.ir()}, site());
    return;
  }
  const unsigned size = wordBytes(function_.syntax->variables[variable]);
  const unsigned bytes = value.width() / 8;
  if (offset % size + bytes > size) {
    const Vals halves = regroup({value}, 4 * bytes);
    writeParameter(variable, offset, halves[0]);
    writeParameter(variable, offset + (bytes / 2), halves[1]);
    return;
  }
  llvm::AllocaInst* word = wordCell(variable, offset / size, size);
  if (bytes < size) {
    const unsigned shift = 8 * (offset % size);
    const std::uint64_t field = ((std::uint64_t{1} << value.width()) - 1) << shift;
    value = (load(word) & ~field) | (value.bits().asUnsigned().resize(8 * size) << shift);
  }
  store(word, value);
}

Vals Emitter::readWords(const Operand& operand, WordLayout layout) {
  if (!operand.is(Kind::FrameVariable)) return regroup({read(operand)}, 8 * layout.bytes);
  if (isKernelParameter(operand)) refuse("a kernel parameter as the argument of a call");
  Vals words;
  for (std::uint64_t word = 0; word < layout.count; ++word) {
    words.push_back(readParameter(operand.index, word * layout.bytes, layout.bytes));
  }
  return words;
}

void Emitter::writeWords(const Operand& operand, llvm::ArrayRef<Val> words) {
  if (!operand.is(Kind::FrameVariable)) {
    write(operand, join(words));
    return;
  }
  for (std::size_t word = 0; word < words.size(); ++word) {
    writeParameter(operand.index, word * words[word].width() / 8, words[word]);
  }
}

bool Emitter::isKernelParameter(const Operand& symbol) const {
  return function_.syntax->isKernel && symbol.index < function_.syntax->parameters.size();
}

StateSpace Emitter::spaceOf(const Operand& symbol) const {
  if (symbol.is(Kind::Variable)) return module().variables[symbol.index].space;
  return isKernelParameter(symbol) ? StateSpace::Param : StateSpace::Local;
}

Val Emitter::addressOf(const Operand& symbol) {
  if (symbol.is(Kind::Function)) return integer(64, function_.owner->functions[symbol.index]->token);
  if (symbol.is(Kind::FrameVariable)) {
    if (isKernelParameter(symbol))
      return integer(64, kernel_.plan.info.parameters[symbol.index].offset + symbol.value);
    if (const auto inFrame = plan_.frameOffsets[symbol.index]) return frameAddress(*inFrame + symbol.value);
    refuse(fmt::format("this use of the parameter '{}'", symbol.text));
  }
  const ptx::LinkedVariable* variable = function_.owner->variables[symbol.index];
  if (spaceOf(symbol) == StateSpace::Shared) {
    return integer(32, kernel_.plan.layout.sharedAddresses.at(variable) + symbol.value);
  }
  const std::uint64_t offset = variable->offset + symbol.value;
  if (spaceOf(symbol) == StateSpace::Const) return integer(64, offset);
  return special(variable->segment == ptx::Segment::Managed ? Special::ManagedSegment
                                                            : Special::DeviceSegment) +
         offset;
}

StateSpace Emitter::addressSpace() const {
  const bool spilled = spelling().space == StateSpace::Param && !function_.syntax->isKernel &&
                       plan_.spillsParameters && !has("param::entry");
  return spilled ? StateSpace::Local : spelling().space;
}

Val Emitter::windowOf(StateSpace space) {
  switch (space) {
    case StateSpace::Const:
      return special(Special::DeviceSegment);
    case StateSpace::Shared:
      return special(Special::SharedWindow);
    case StateSpace::Local:
      return special(Special::LocalWindow);
    case StateSpace::Param:
      return special(Special::ParamWindow);
    default:
      return integer(64, 0);
  }
}

Location Emitter::locate(const Operand& address) {
  const Location at = locate(address, addressSpace());
  const bool mayBeRemote =
      kernel_.plan.reachesOtherBlocks && has("shared::cluster") && !address.elements[0].is(Kind::Variable);
  return mayBeRemote ? Location{Space::Global, clusterToGeneric(*this, at.address)} : at;
}

Location Emitter::locate(const Operand& address, StateSpace space) {
  const Operand& base = address.elements[0];
  const bool named = base.is(Kind::Variable) || base.is(Kind::FrameVariable);
  if (named) space = spaceOf(base);
  const auto displace = [&](Val start) { return address.value == 0 ? start : start + address.value; };
  const Val start = named ? addressOf(base) : read(base);
  if (space == StateSpace::Shared || space == StateSpace::Local) {
    return {space == StateSpace::Shared ? Space::Shared : Space::Local, displace(start.resize(32))};
  }
  if (space == StateSpace::Global || space == StateSpace::Generic) return {Space::Global, displace(start)};
  if (start.width() < 64) return {Space::Global, windowOf(space) + displace(start.resize(32)).resize(64)};
  return {Space::Global, displace(windowOf(space) + start)};
}

Val Emitter::genericAddress(const Location& location) {
  if (location.space == Space::Global) return location.address;
  return windowOf(location.space == Space::Shared ? StateSpace::Shared : StateSpace::Local) +
         location.address.resize(64);
}

Val Emitter::isInShared(Val genericAddress) {
  return genericAddress - windowOf(StateSpace::Shared) < kSharedWindowBytesBound;
}

}  // namespace nogpu::codegen::lower
