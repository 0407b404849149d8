// The parser's declarations of registers and variables, and their initial values.

#include <algorithm>
#include <bit>
#include <utility>

#include "ptx/parse/constants.hpp"
#include "ptx/parse/parser.hpp"

namespace nogpu::ptx {
namespace {

using Kind = Operand::Kind;

constexpr std::uint64_t kMaxVariableBytes = std::uint64_t{1} << 40;
constexpr std::uint64_t kMaxFrameVariableBytes = std::uint64_t{1} << 24;
constexpr std::uint64_t kMaxRegisters = std::uint64_t{1} << 31;
constexpr std::uint32_t kMaxAlignment = 1U << 24;

// The bytes that an array of this shape takes, or more than kMaxVariableBytes.
std::uint64_t arrayBytes(std::uint64_t elementBytes, std::span<const std::uint64_t> shape) {
  for (const std::uint64_t extent : shape) {
    if (extent != 0 && elementBytes > kMaxVariableBytes / extent) return kMaxVariableBytes + 1;
    elementBytes *= extent;
  }
  return elementBytes;
}

void storeInitial(Variable& variable, std::uint64_t offset, std::uint64_t bits, unsigned byteCount) {
  auto& runs = variable.initial;
  if (runs.empty() || runs.back().offset + runs.back().bytes.size() != offset) runs.push_back({offset});
  for (unsigned byte = 0; byte < byteCount; ++byte, bits >>= 8) {
    runs.back().bytes.push_back(static_cast<std::byte>(bits));
  }
}

bool isDeclarable(Type type) { return info(type).typeClass != TypeClass::Alternate && bitsOf(type) % 8 <= 1; }

}  // namespace

void Parser::declare(std::string_view name, Symbol symbol) {
  if (name != "_" && !scopes_.declare(name, symbol)) lexer_.fail("'{}' is declared twice", name);
}

// Gives whether the variable is managed.
bool Parser::parseAttributes() {
  bool managed = false;
  lexer_.expect("(");
  do {
    if (lexer_.accept(".unified")) {
      lexer_.expect("(");
      parseInteger(lexer_);
      lexer_.expect(",");
      parseInteger(lexer_);
      lexer_.expect(")");
    } else {
      lexer_.expect(".managed");
      managed = true;
    }
  } while (lexer_.accept(","));
  lexer_.expect(")");
  return managed;
}

Parser::Declared Parser::parseDeclared() {
  Declared declared;
  bool describesPointee = false;
  while (lexer_.at(Token::Kind::Directive)) {
    const std::string_view word = lexer_.next().text.substr(1);
    const auto type = findType(word);
    if (word == "align") {
      const std::uint32_t alignment = parseCount(lexer_, "an alignment", kMaxAlignment);
      if (!std::has_single_bit(alignment)) lexer_.fail("the alignment {} is not a power of two", alignment);
      if (!describesPointee) declared.alignment = alignment;
    } else if (word == "attribute") {
      declared.managed = parseAttributes();
    } else if (word == "v2" || word == "v4" || word == "v8") {
      declared.vectorLength = word[1] - '0';
    } else if (word == "ptr" || (describesPointee && findStateSpace(word))) {
      describesPointee = true;
    } else if (word == "texref" || word == "samplerref" || word == "surfref") {
      declared.type = Type::U64;
      declared.opaqueType = word;
    } else if (type && isDeclarable(*type) && declared.type == Type::None) {
      declared.type = *type;
    } else {
      lexer_.fail("'.{}' does not belong in this declaration", word);
    }
  }
  if (declared.type == Type::None) lexer_.unexpected("a type");
  return declared;
}

Symbol Parser::newRegisters(const Declared& declared, std::uint32_t count) {
  const Symbol first{.kind = Kind::Register,
                     .type = declared.type,
                     .index = static_cast<std::uint32_t>(registerCount_),
                     .count = declared.vectorLength > 1 ? declared.vectorLength : 0};
  registerCount_ += std::uint64_t{count} * declared.vectorLength * registerSlots(declared.type);
  if (registerCount_ > kMaxRegisters)
    lexer_.fail("too many registers are declared: the limit is {}", kMaxRegisters);
  return first;
}

void Parser::parseRegisters() {
  const Declared declared = parseDeclared();
  do {
    const std::string_view name = lexer_.expectName();
    if (!lexer_.accept("<")) {
      declare(name, newRegisters(declared, 1));
      continue;
    }
    const std::uint32_t count = parseCount(lexer_, "a register count");
    lexer_.expect(">");
    if (!scopes_.declareRange(name, newRegisters(declared, count), count)) {
      lexer_.fail("the registers '{}' are declared twice", name);
    }
  } while (lexer_.accept(","));
  lexer_.expect(";");
}

// Sets the size and alignment. Gives the extents, with 0 for [], and a vector as the last.
std::vector<std::uint64_t> Parser::parseShape(Variable& variable, const Declared& declared) {
  std::vector<std::uint64_t> shape;
  while (lexer_.accept("[")) {
    shape.push_back(lexer_.at("]") ? 0 : parseInteger(lexer_));
    lexer_.expect("]");
  }
  if (declared.vectorLength > 1) shape.push_back(declared.vectorLength);
  variable.line = lexer_.peek().line;
  variable.opaqueType = declared.opaqueType;
  variable.elementSize = bytesOf(declared.type) * declared.vectorLength;
  variable.alignment = std::max(declared.alignment, variable.elementSize);
  variable.size = arrayBytes(bytesOf(declared.type), shape);
  const bool inFrame = variable.space == StateSpace::Local || variable.space == StateSpace::Param;
  if (variable.size > (inFrame ? kMaxFrameVariableBytes : kMaxVariableBytes)) {
    lexer_.fail("'{}' is too large", variable.name);
  }
  return shape;
}

Symbol Parser::declareVariable(Variable variable) {
  const bool inFrame = variable.space == StateSpace::Local || variable.space == StateSpace::Param;
  auto& variables = inFrame ? function_->variables : module_.variables;
  const Symbol fresh{.kind = inFrame ? Kind::FrameVariable : Kind::Variable,
                     .index = static_cast<std::uint32_t>(variables.size())};
  variable.functionScope = function_ != nullptr;
  const Symbol symbol = variable.functionScope ? fresh : scopes_.findOrDeclareOutermost(variable.name, fresh);
  if (variable.functionScope) declare(variable.name, fresh);
  if (symbol.kind == fresh.kind && symbol.index == fresh.index) {
    variables.push_back(std::move(variable));
    return fresh;
  }
  // An .extern declaration may come before or after the definition.
  Variable* earlier = symbol.kind == Kind::Variable ? &variables[symbol.index] : nullptr;
  if (earlier == nullptr || earlier->space != variable.space ||
      (earlier->linkage != Linkage::Extern && variable.linkage != Linkage::Extern)) {
    lexer_.fail("'{}' is declared twice", variable.name);
  }
  if (earlier->linkage == Linkage::Extern) *earlier = std::move(variable);
  return symbol;
}

void Parser::parseVariables(StateSpace space, Linkage linkage) {
  const Declared declared = parseDeclared();
  if (declared.type == Type::Pred) lexer_.fail("a predicate can only be a register");
  if (declared.managed && space != StateSpace::Global) lexer_.fail("only a .global variable can be .managed");
  do {
    Variable variable{
        .name = lexer_.expectName(), .space = space, .linkage = linkage, .managed = declared.managed};
    const std::string_view name = variable.name;
    const auto shape = parseShape(variable, declared);
    const Symbol symbol = declareVariable(std::move(variable));
    if (!lexer_.accept("=")) {
      if (!shape.empty() && shape[0] == 0 && linkage != Linkage::Extern)
        lexer_.fail("'{}' needs a size or an initial value", name);
      continue;
    }
    if (linkage == Linkage::Extern || (space != StateSpace::Global && space != StateSpace::Const)) {
      lexer_.fail("'{}' cannot have an initial value: only definitions in .global and .const can", name);
    }
    if (!declared.opaqueType.empty()) {
      lexer_.skipBraces();
    } else {
      parseInitializer(module_.variables[symbol.index], declared.type, shape, 0);
    }
  } while (lexer_.accept(","));
  lexer_.expect(";");
}

void Parser::parseInitializer(Variable& variable, Type type, std::span<const std::uint64_t> shape,
                              std::uint64_t offset) {
  if (shape.empty()) {
    parseInitialValue(variable, type, offset);
    return;
  }
  const Lexer::Nesting nesting(lexer_);
  const std::uint64_t stride = arrayBytes(bytesOf(type), shape.subspan(1));
  if (stride == 0) lexer_.fail("only the first extent of '{}' may be left out", variable.name);
  lexer_.expect("{");
  for (std::uint64_t index = 0; !lexer_.accept("}"); ++index) {
    if (index > 0) lexer_.expect(",");
    if (shape[0] == 0) variable.size = (index + 1) * stride;
    if (variable.size > kMaxVariableBytes) lexer_.fail("'{}' is too large", variable.name);
    if (shape[0] != 0 && index >= shape[0]) lexer_.fail("'{}' has too many initial values", variable.name);
    parseInitializer(variable, type, shape.subspan(1), offset + (index * stride));
  }
}

void Parser::parseInitialValue(Variable& variable, Type type, std::uint64_t offset) {
  const auto atAddress = [&] { return lexer_.at(Token::Kind::Word) && !lexer_.at("WARP_SZ"); };
  const auto relocate = [&](unsigned firstByte, unsigned byteCount) {
    Relocation relocation = parseInitialAddress();
    relocation.offset = offset;
    relocation.firstByte = firstByte;
    relocation.byteCount = byteCount;
    variable.relocations.push_back(std::move(relocation));
  };
  if (atAddress()) {
    if (!isIntegerOrBits(type) || (bitsOf(type) != 32 && bitsOf(type) != 64)) {
      lexer_.fail("an address does not fit the type of '{}'", variable.name);
    }
    relocate(0, bytesOf(type));
    return;
  }
  Operand constant = parseConstant(lexer_);
  if (lexer_.accept("(")) {
    // 0xFF00(x) is one byte of x.
    const int shift = std::countr_zero(constant.value);
    if (shift % 8 != 0 || shift == 64 || constant.value >> shift != 0xFF) {
      lexer_.fail("a mask must select one whole byte");
    }
    if (atAddress()) {
      relocate(shift / 8, 1);
    } else {
      storeInitial(variable, offset, (parseInteger(lexer_) & constant.value) >> shift, bytesOf(type));
    }
    lexer_.expect(")");
    return;
  }
  const auto bits = constantBits(constant, type);
  if (!bits) lexer_.fail("this value does not suit the type .{} of '{}'", info(type).name, variable.name);
  storeInitial(variable, offset, *bits, bytesOf(type));
}

Relocation Parser::parseInitialAddress() {
  Relocation relocation;
  std::string_view name = lexer_.expectName();
  if (name == "generic" && lexer_.accept("(")) {
    relocation.generic = true;
    name = lexer_.expectName();
    lexer_.expect(")");
  }
  const Symbol symbol = lookUp(name);
  const bool inMemory =
      symbol.kind == Kind::Variable && module_.variables[symbol.index].space != StateSpace::Shared;
  if (!inMemory && symbol.kind != Kind::Function) {
    lexer_.fail("the address of '{}' cannot be an initial value", name);
  }
  relocation.target = symbol.operand(name);
  if (lexer_.at("+") || lexer_.at("-")) relocation.target.value = parseInteger(lexer_);
  return relocation;
}

}  // namespace nogpu::ptx
