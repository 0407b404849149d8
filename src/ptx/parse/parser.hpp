#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "ptx/parse/lexer.hpp"
#include "ptx/parse/scopes.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {

// Fills a Module from its text, in one pass. Each group of methods has a file of its own.
class Parser {
 public:
  explicit Parser(Module& module) : module_(module), lexer_(module.text, module.label) {}
  void parse();

 private:
  // What stands between a state space and a name.
  struct Declared {
    Type type = Type::None;
    std::uint32_t vectorLength = 1;
    std::uint32_t alignment = 0;
    bool managed = false;
    std::string_view opaqueType;  // of a texture, sampler or surface reference
  };
  struct Jump {
    std::string_view label;
    std::uint32_t slot;  // in Function::jumpTargets
    std::uint32_t line;
  };
  using Labels = std::unordered_map<std::string_view, std::uint32_t>;

  // directives.cpp
  void parseHeader();
  void parseTopLevel();
  bool parseAnnotation();
  void parseFile();
  void parseLocation();
  void parseAlias();
  Linkage parseLinkage();
  void parseFunction(Linkage linkage);
  std::vector<Operand> parseFormals(std::vector<std::uint64_t>& sizes);
  void parseTuning();
  Dim3 parseExtents();
  std::uint32_t declareFunction(Function& header);

  // variables.cpp
  void declare(std::string_view name, Symbol symbol);
  Declared parseDeclared();
  bool parseAttributes();
  Symbol newRegisters(const Declared& declared, std::uint32_t count);
  void parseRegisters();
  std::vector<std::uint64_t> parseShape(Variable& variable, const Declared& declared);
  Symbol declareVariable(Variable variable);
  void parseVariables(StateSpace space, Linkage linkage);
  void parseInitializer(Variable& variable, Type type, std::span<const std::uint64_t> shape,
                        std::uint64_t offset);
  void parseInitialValue(Variable& variable, Type type, std::uint64_t offset);
  Relocation parseInitialAddress();

  // statements.cpp
  void parseBlock();
  void parseStatement(Labels& labels);
  void parseLabelled(std::string_view name, Labels& labels);
  Signature parsePrototype();
  Signature parseCallTargets();
  void parseBranchTargets();
  Operand jumpTo(std::string_view label);
  const Spelling& parseSpelling(std::string_view word);
  void parseInstruction(std::string_view word, Instruction instruction);
  void parseOperands(Instruction& instruction);
  void parseCall(Instruction& instruction);
  Operand parseCallPrototype();
  Operand parseOperand();
  Operand parseGroup(Operand::Kind kind, std::string_view closer);
  Operand parseAddress();
  Operand parseNamed();
  Operand resolveRegister(std::string_view word, std::string_view suffix, Symbol symbol) const;
  Operand resolveSpecial(std::string_view word) const;
  Symbol lookUp(std::string_view name) const;

  Module& module_;
  Lexer lexer_;
  Scopes scopes_;
  std::unordered_map<std::string_view, const Spelling*> spellings_;
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, std::uint32_t> latestLocations_;

  // The function being parsed.
  Function* function_ = nullptr;
  std::uint64_t registerCount_ = 0;
  std::uint32_t location_ = kNoLocation;
  std::vector<Jump> openJumps_;
  std::deque<std::string> numberedLabels_;
};

}  // namespace nogpu::ptx
