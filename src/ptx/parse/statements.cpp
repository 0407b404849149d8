// The parser's function bodies: scopes, labels, instructions and operands.

#include <algorithm>
#include <utility>

#include "ptx/parse/constants.hpp"
#include "ptx/parse/parser.hpp"
#include "ptx/parse/validate.hpp"

namespace nogpu::ptx {

using Kind = Operand::Kind;

void Parser::parseBlock() {
  const Lexer::Nesting nesting(lexer_);
  lexer_.expect("{");
  scopes_.open();
  const auto outerJumps = static_cast<std::ptrdiff_t>(openJumps_.size());
  Labels labels;
  while (!lexer_.accept("}")) parseStatement(labels);
  scopes_.close();

  // Labels have block scope and may follow their use, so a jump that finds none here passes outwards.
  const auto bind = [&](const Jump& jump) {
    const auto label = labels.find(jump.label);
    if (label != labels.end()) function_->jumpTargets[jump.slot] = label->second;
    return label != labels.end();
  };
  openJumps_.erase(std::remove_if(openJumps_.begin() + outerJumps, openJumps_.end(), bind), openJumps_.end());
}

void Parser::parseStatement(Labels& labels) {
  if (lexer_.at(Token::Kind::Word)) {
    const Token word = lexer_.next();
    if (lexer_.accept(":")) {
      parseLabelled(word.text, labels);
    } else {
      parseInstruction(word.text, {.line = word.line});
    }
  } else if (lexer_.accept("@")) {
    const bool negated = lexer_.accept("!");
    const Operand guard = parseNamed();
    if (!guard.is(Kind::Register) || guard.declared != Type::Pred) {
      lexer_.fail("the guard '{}' is not a predicate register", guard.text);
    }
    const std::uint32_t line = lexer_.peek().line;
    parseInstruction(lexer_.expect(Token::Kind::Word, "an instruction"),
                     {.guard = guard.index, .guardNegated = negated, .line = line});
  } else if (lexer_.at("{")) {
    parseBlock();
  } else if (lexer_.accept(".reg")) {
    parseRegisters();
  } else if (!parseAnnotation() && !lexer_.accept(";")) {
    const Linkage linkage = parseLinkage();
    const auto space =
        lexer_.at(Token::Kind::Directive) ? findStateSpace(lexer_.peek().text.substr(1)) : std::nullopt;
    if (!space) lexer_.unexpected("an instruction, a declaration or '}'");
    lexer_.next();
    parseVariables(*space, linkage);
  }
}

void Parser::parseLabelled(std::string_view name, Labels& labels) {
  if (lexer_.at(".callprototype") || lexer_.at(".calltargets")) {
    Signature signature = lexer_.next().text == ".calltargets" ? parseCallTargets() : parsePrototype();
    declare(name,
            {.kind = Kind::Prototype, .index = static_cast<std::uint32_t>(function_->prototypes.size())});
    function_->prototypes.push_back(std::move(signature));
    lexer_.expect(";");
  } else if (lexer_.accept(".branchtargets")) {
    const auto first = static_cast<std::uint32_t>(function_->jumpTargets.size());
    parseBranchTargets();
    declare(name, {.kind = Kind::BranchTargets,
                   .index = first,
                   .count = static_cast<std::uint32_t>(function_->jumpTargets.size() - first)});
    lexer_.expect(";");
  } else if (!labels.emplace(name, function_->body.size()).second) {
    lexer_.fail("label '{}' is defined twice", name);
  }
}

Signature Parser::parsePrototype() {
  Function prototype;
  Function* const enclosing = std::exchange(function_, &prototype);
  scopes_.open();
  if (lexer_.at("(")) parseFormals(prototype.signature.results);
  lexer_.expect("_");
  if (lexer_.at("(")) parseFormals(prototype.signature.parameters);
  parseTuning();
  scopes_.close();
  function_ = enclosing;
  return prototype.signature;
}

Signature Parser::parseCallTargets() {
  std::optional<Signature> signature;
  do {
    const Operand target = parseNamed();
    if (!target.is(Kind::Function)) lexer_.fail("'{}' is not a function", target.text);
    const Signature& own = module_.functions[target.index].signature;
    if (signature && own != *signature) lexer_.fail("'{}' differs from the other call targets", target.text);
    signature = own;
    function_->listedTargets.push_back(target.index);
  } while (lexer_.accept(","));
  return *signature;
}

void Parser::parseBranchTargets() {
  do {
    const std::string_view name = lexer_.expectName();
    if (!lexer_.accept("<")) {
      jumpTo(name);
      continue;
    }
    const std::uint64_t count = parseCount(lexer_, "a count of labels", 1 << 16);
    for (std::uint64_t number = 0; number < count; ++number)
      jumpTo(numberedLabels_.emplace_back(fmt::format("{}{}", name, number)));
    lexer_.expect(">");
  } while (lexer_.accept(","));
}

Operand Parser::jumpTo(std::string_view label) {
  const auto slot = static_cast<std::uint32_t>(function_->jumpTargets.size());
  openJumps_.push_back({label, slot, lexer_.line()});
  function_->jumpTargets.push_back(0);
  return {.kind = Kind::Label, .index = slot};
}

const Spelling& Parser::parseSpelling(std::string_view word) {
  std::string spaced;
  if (lexer_.at(Token::Kind::Directive)) {
    spaced = word;
    while (lexer_.at(Token::Kind::Directive)) spaced += lexer_.next().text;
    word = spaced;
  }
  if (const auto known = spellings_.find(word); known != spellings_.end()) return *known->second;
  Spelling& spelling = module_.spellings.emplace_back();
  spelling.text = word;
  const std::string problem = resolveSpelling(spelling, module_.dialect());
  if (!problem.empty()) lexer_.fail("{}", problem);
  spellings_.emplace(spelling.text, &spelling);
  return spelling;
}

void Parser::parseInstruction(std::string_view word, Instruction instruction) {
  instruction.spelling = &parseSpelling(word);
  instruction.location = location_;
  if (instruction.spelling->refused != nullptr) {
    while (!lexer_.at(";") && !lexer_.at(Token::Kind::End)) lexer_.next();
  } else if (instruction.spelling->opcode == "call") {
    parseCall(instruction);
  } else {
    parseOperands(instruction);
  }
  lexer_.expect(";");
  if (instruction.spelling->refused == nullptr) validate(instruction, *function_, module_);
  function_->body.push_back(std::move(instruction));
}

void Parser::parseOperands(Instruction& instruction) {
  if (lexer_.at(";")) return;
  const auto& rules = instruction.spelling->operands;
  instruction.operands.reserve(rules.size());
  do {
    const bool isLabel = !rules.empty() && rules[0].kind == OperandRule::Kind::Label;
    Operand operand = isLabel ? jumpTo(lexer_.expectName()) : parseOperand();
    if (lexer_.accept("|")) operand = {.kind = Kind::Pair, .elements = {std::move(operand), parseOperand()}};
    instruction.operands.push_back(std::move(operand));
  } while (lexer_.accept(","));
}

void Parser::parseCall(Instruction& instruction) {
  auto& operands = instruction.operands;
  operands = {{.kind = Kind::List}, {}, {.kind = Kind::List}, {}};
  if (lexer_.accept("(")) {
    operands[0] = parseGroup(Kind::List, ")");
    lexer_.expect(",");
  }
  operands[1] = parseNamed();
  if (!lexer_.accept(",")) return;
  if (lexer_.accept("(")) {
    operands[2] = parseGroup(Kind::List, ")");
    if (!lexer_.accept(",")) return;
  }
  operands[3] = parseCallPrototype();
}

// An array of function addresses may stand for a prototype.
Operand Parser::parseCallPrototype() {
  Operand operand = parseNamed();
  if (!operand.is(Kind::Variable)) return operand;
  const auto& entries = module_.variables[operand.index].relocations;
  if (entries.empty() || !entries[0].target.is(Kind::Function)) return operand;
  function_->prototypes.push_back(module_.functions[entries[0].target.index].signature);
  return {.kind = Kind::Prototype, .index = static_cast<std::uint32_t>(function_->prototypes.size() - 1)};
}

Operand Parser::parseOperand() {
  const auto atName = [&] { return lexer_.at(Token::Kind::Word) && !lexer_.at("WARP_SZ"); };
  if (atName()) return parseNamed();
  if (lexer_.accept("[")) return parseAddress();
  if (lexer_.accept("{")) return parseGroup(Kind::Vector, "}");
  if (lexer_.at("-") && lexer_.nameFollows()) {
    lexer_.next();
    Operand operand = parseNamed();
    operand.minus = true;
    return operand;
  }
  if (!lexer_.accept("!")) return parseConstant(lexer_);
  if (!atName()) return {.kind = Kind::Integer, .value = parseUnaryConstant(lexer_).value == 0 ? 1U : 0U};
  Operand operand = parseNamed();
  operand.negated = true;
  return operand;
}

Operand Parser::parseGroup(Kind kind, std::string_view closer) {
  const Lexer::Nesting nesting(lexer_);
  Operand group{.kind = kind};
  while (!lexer_.accept(closer)) {
    if (!group.elements.empty()) lexer_.expect(",");
    group.elements.push_back(parseOperand());
  }
  return group;
}

Operand Parser::parseAddress() {
  const Lexer::Nesting nesting(lexer_);
  Operand address{.kind = Kind::Address};
  Operand& base = address.elements.emplace_back(parseOperand());
  address.value = std::exchange(base.value, 0);
  if (lexer_.at("+") || lexer_.at("-")) address.value += parseInteger(lexer_);
  while (lexer_.accept(",")) address.elements.push_back(parseOperand());
  lexer_.expect("]");
  lexer_.accept(".unified");
  return address;
}

Operand Parser::parseNamed() {
  const std::string_view word = lexer_.expect(Token::Kind::Word, "a name");
  if (word == "_") return {.kind = Kind::Sink, .text = word};
  const std::string_view name = word.substr(0, word.find('.'));
  const auto symbol = scopes_.find(name);
  if (!symbol) return resolveSpecial(word);
  if (symbol->kind == Kind::Register) {
    Operand operand = resolveRegister(word, word.substr(name.size()), *symbol);
    if (operand.is(Kind::Register) && lexer_.accept("+")) operand.value = parseInteger(lexer_);
    return operand;
  }
  if (name != word) lexer_.fail("'{}' is not a vector register", name);
  Operand operand = symbol->operand(word);
  operand.value = symbol->count;
  if (operand.is(Kind::Variable) || operand.is(Kind::FrameVariable)) {
    if (lexer_.accept("[")) {
      const auto& variables = operand.is(Kind::Variable) ? module_.variables : function_->variables;
      operand.value = parseInteger(lexer_) * variables[operand.index].elementSize;
      lexer_.expect("]");
    }
    if (lexer_.at("+") || lexer_.at("-")) operand.value += parseInteger(lexer_);
  }
  return operand;
}

Operand Parser::resolveRegister(std::string_view word, std::string_view suffix, Symbol symbol) const {
  if (symbol.count == 0) return symbol.operand(word);
  const auto component = [&](std::uint32_t which) {
    Operand operand = symbol.operand(word.substr(0, word.size() - suffix.size()));
    operand.index += which * registerSlots(symbol.type);
    return operand;
  };
  if (suffix.empty()) {
    Operand vector{.kind = Kind::Vector, .text = word};
    for (std::uint32_t which = 0; which < symbol.count; ++which) vector.elements.push_back(component(which));
    return vector;
  }
  const std::size_t which = std::string_view("xyzwrgba").find(suffix.back());
  if (suffix.size() != 2 || which == std::string_view::npos || which % 4 >= symbol.count) {
    lexer_.fail("'{}' names no element of the vector", word);
  }
  return component(which % 4);
}

Operand Parser::resolveSpecial(std::string_view word) const {
  const auto operandFor = [](const SpecialRegister* special, std::string_view text) {
    return Operand{.kind = Kind::Special,
                   .declared = special->type,
                   .index = static_cast<std::uint32_t>(special - specialRegisters().data()),
                   .text = text};
  };
  if (const auto* special = findSpecialRegister(word)) return operandFor(special, word);
  // %tid and its like are vectors, whose fourth element is zero.
  const std::string_view name = word.ends_with(".w") ? word.substr(0, word.size() - 2) : word;
  const auto* special = findSpecialRegister(fmt::format("{}.x", name));
  if (special == nullptr) lexer_.fail("'{}' is not declared", word);
  Operand zero{.kind = Kind::Integer};
  if (name != word) return zero;
  return {.kind = Kind::Vector,
          .elements = {operandFor(special, "x"), operandFor(special, "y"), operandFor(special, "z"), zero}};
}

Symbol Parser::lookUp(std::string_view name) const {
  const auto symbol = scopes_.find(name);
  if (!symbol) lexer_.fail("'{}' is not declared", name);
  return *symbol;
}

}  // namespace nogpu::ptx
