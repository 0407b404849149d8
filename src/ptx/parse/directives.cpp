// The parser's module-level directives and function headers.

#include <algorithm>
#include <array>
#include <utility>

#include "machine/profiles.hpp"
#include "ptx/parse/constants.hpp"
#include "ptx/parse/parser.hpp"
#include "ptx/program.hpp"
#include "support/error.hpp"

namespace nogpu::ptx {
namespace {

// Each target, with the ISA version that brought it.
constexpr auto kTargets = std::to_array<std::pair<int, int>>(
    {{10, 10}, {11, 10},  {12, 12},  {13, 12},  {20, 20},  {21, 20},  {30, 30},  {32, 40},
     {35, 31}, {37, 41},  {50, 40},  {52, 41},  {53, 42},  {60, 50},  {61, 50},  {62, 50},
     {70, 60}, {72, 61},  {75, 63},  {80, 70},  {86, 71},  {87, 74},  {88, 73},  {89, 78},
     {90, 78}, {100, 86}, {101, 86}, {103, 88}, {107, 94}, {110, 90}, {120, 87}, {121, 88}});

int parseVersion(Lexer& lexer) {
  lexer.expect(".version");
  const std::string_view text = lexer.expect(Token::Kind::Number, "a version, such as 9.0");
  if (text.size() < 3 || text.size() > 4 || text[text.size() - 2] != '.') {
    lexer.fail("'{}' is not a PTX version", text);
  }
  int version = 0;
  for (const char digit : text) {
    if (digit == '.') continue;
    if (digit < '0' || digit > '9') lexer.fail("'{}' is not a PTX version", text);
    version = (version * 10) + (digit - '0');
  }
  const int newest = machine::driverProfiles().back().newestPtx;
  if (version > newest) {
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
         "PTX version {} is newer than {}.{}, the newest that nogpu knows", text, newest / 10, newest % 10);
  }
  return version;
}

machine::Target parseTargetList(Lexer& lexer, int version, bool& isDebug) {
  lexer.expect(".target");
  std::optional<machine::Target> target;
  do {
    const std::string_view word = lexer.expectName();
    if (word == "debug") isDebug = true;
    if (word == "debug" || word.starts_with("texmode_") || word == "map_f64_to_f32") continue;
    target = machine::parseTarget(word);
    const auto* known = std::ranges::find(kTargets, target ? target->sm : 0, &std::pair<int, int>::first);
    if (known == kTargets.end()) lexer.fail("unknown target '{}'", word);
    using enum machine::Target::Kind;
    if (target->kind != Plain && target->sm < (target->kind == Exact ? 90 : 100))
      lexer.fail("unknown target '{}'", word);
    const int first =
        std::max({known->second, target->kind == Exact ? 80 : 0, target->kind == Family ? 88 : 0});
    if (version < first)
      lexer.fail("target '{}' needs PTX version {}.{} or later", word, first / 10, first % 10);
  } while (lexer.accept(","));
  if (!target) lexer.fail(".target names no architecture");
  return *target;
}

}  // namespace

std::unique_ptr<Module> parseModule(std::string text, std::string label) {
  auto module = std::make_unique<Module>();
  module->text = std::move(text);
  module->label = std::move(label);
  Parser(*module).parse();
  return module;
}

void Parser::parse() {
  parseHeader();
  while (!lexer_.at(Token::Kind::End)) parseTopLevel();
}

void Parser::parseHeader() {
  module_.version = parseVersion(lexer_);
  do {
    module_.target = parseTargetList(lexer_, module_.version, module_.isDebug);
  } while (lexer_.at(".target"));
  if (lexer_.accept(".address_size") && parseCount(lexer_, "an address size") != 64) {
    lexer_.fail("only .address_size 64 is supported");
  }
}

void Parser::parseTopLevel() {
  if (parseAnnotation()) return;
  if (lexer_.accept(".alias")) {
    parseAlias();
    return;
  }
  const Linkage linkage = parseLinkage();
  if (lexer_.at(".entry") || lexer_.at(".func")) {
    parseFunction(linkage);
  } else if (lexer_.accept(".global") || lexer_.accept(".tex")) {
    parseVariables(StateSpace::Global, linkage);
  } else if (lexer_.accept(".const")) {
    parseVariables(StateSpace::Const, linkage);
  } else if (lexer_.accept(".shared")) {
    parseVariables(StateSpace::Shared, linkage);
  } else {
    lexer_.unexpected("a function, or a .global, .const or .shared variable");
  }
}

// Directives that may stand in any scope and do not change what the code computes.
bool Parser::parseAnnotation() {
  if (lexer_.accept(".loc")) {
    parseLocation();
  } else if (lexer_.accept(".loc_intermediate")) {
    for (int field = 0; field < 3; ++field) parseCount(lexer_, "a file, line and column");
  } else if (lexer_.accept(".file")) {
    parseFile();
  } else if (lexer_.accept(".pragma")) {
    do {
      lexer_.expect(Token::Kind::String, "a string");
    } while (lexer_.accept(","));
    lexer_.expect(";");
  } else if (lexer_.accept(".section") || lexer_.accept(".metadata_section") ||
             lexer_.accept(".nv_intermediate_source_section")) {
    while (!lexer_.at("{") && !lexer_.at(Token::Kind::End)) lexer_.next();
    lexer_.skipBraces();
  } else {
    return false;
  }
  return true;
}

void Parser::parseFile() {
  const std::uint64_t number = parseCount(lexer_, "a file number");
  std::string_view path = lexer_.expect(Token::Kind::String, "a file name");
  // Clang may give the folder first.
  if (lexer_.at(Token::Kind::String)) path = lexer_.next().text;
  module_.files[number] = path;
  while (lexer_.accept(",")) parseInteger(lexer_);
}

void Parser::parseLocation() {
  const auto parsePlace = [&] {
    const std::uint32_t file = parseCount(lexer_, "a file number");
    const std::uint32_t line = parseCount(lexer_, "a line number");
    return std::tuple(file, line, static_cast<std::uint32_t>(parseCount(lexer_, "a column number")));
  };
  const auto place = parsePlace();
  SourceLocation location{std::get<0>(place), std::get<1>(place)};
  if (lexer_.accept(",")) {
    lexer_.expect("function_name");
    if (!lexer_.accept(".debug_str")) lexer_.expectName();
    if (lexer_.accept("+")) parseInteger(lexer_);
    lexer_.expect(",");
    lexer_.expect("inlined_at");
    const auto caller = parsePlace();
    const auto [entry, isNew] = latestLocations_.try_emplace(caller, module_.locations.size());
    if (isNew) module_.locations.push_back({std::get<0>(caller), std::get<1>(caller)});
    location.inlinedAt = entry->second;
  }
  location_ = module_.locations.size();
  module_.locations.push_back(location);
  latestLocations_[place] = location_;
}

void Parser::parseAlias() {
  const Symbol alias = lookUp(lexer_.expectName());
  lexer_.expect(",");
  const Symbol original = lookUp(lexer_.expectName());
  lexer_.expect(";");
  if (alias.kind != Operand::Kind::Function || original.kind != Operand::Kind::Function) {
    lexer_.fail(".alias takes two functions");
  }
  Function& function = module_.functions[alias.index];
  const Function& target = module_.functions[original.index];
  if (function.defined || function.isKernel || target.isKernel || function.signature != target.signature) {
    lexer_.fail("'{}' must be a device function with no body and the parameters of '{}'", function.name,
                target.name);
  }
  function.aliasOf = original.index;
}

Linkage Parser::parseLinkage() {
  if (lexer_.accept(".visible")) return Linkage::Visible;
  if (lexer_.accept(".extern")) return Linkage::Extern;
  if (lexer_.accept(".weak")) return Linkage::Weak;
  if (lexer_.accept(".common")) return Linkage::Common;
  return Linkage::Internal;
}

void Parser::parseFunction(Linkage linkage) {
  Function header{.linkage = linkage, .isKernel = lexer_.at(".entry"), .line = lexer_.next().line};
  function_ = &header;
  registerCount_ = 0;
  location_ = kNoLocation;
  if (lexer_.accept(".attribute")) parseAttributes();

  // The formals' scope lies inside the one that receives the function's name, which comes after its results.
  scopes_.open();
  if (!header.isKernel && lexer_.at("(")) header.results = parseFormals(header.signature.results);
  header.name = lexer_.expectName();
  if (lexer_.at("(")) header.parameters = parseFormals(header.signature.parameters);
  parseTuning();
  header.defined = !lexer_.accept(";") && lexer_.at("{");
  if (header.defined && linkage == Linkage::Extern)
    lexer_.fail("'{}' is .extern, but has a body", header.name);

  function_ = &module_.functions[declareFunction(header)];
  if (header.defined) {
    *function_ = std::move(header);
    parseBlock();
    if (!openJumps_.empty()) {
      const Jump& jump = openJumps_.front();
      rejectPtx(module_.label, jump.line, fmt::format("label '{}' is not defined", jump.label));
    }
  }
  scopes_.close();
  function_ = nullptr;
}

std::uint32_t Parser::declareFunction(Function& header) {
  const Symbol fresh{.kind = Operand::Kind::Function,
                     .index = static_cast<std::uint32_t>(module_.functions.size())};
  const Symbol symbol = scopes_.findOrDeclareOutermost(header.name, fresh);
  if (symbol.kind != Operand::Kind::Function) lexer_.fail("'{}' is already a variable", header.name);
  if (symbol.index == fresh.index) {
    module_.functions.push_back(header);
    return symbol.index;
  }
  const Function& earlier = module_.functions[symbol.index];
  if (header.defined && (earlier.defined || earlier.aliasOf))
    lexer_.fail("'{}' is defined twice", header.name);
  if (earlier.isKernel != header.isKernel || earlier.signature != header.signature) {
    lexer_.fail("'{}' differs from its declaration on line {}", header.name, earlier.line);
  }
  if (header.linkage == Linkage::Internal && earlier.linkage != Linkage::Extern) {
    header.linkage = earlier.linkage;
  }
  return symbol.index;
}

std::vector<Operand> Parser::parseFormals(std::vector<std::uint64_t>& sizes) {
  std::vector<Operand> formals;
  lexer_.expect("(");
  if (lexer_.accept(")")) return formals;
  do {
    const bool inRegister = !function_->isKernel && lexer_.accept(".reg");
    if (!inRegister) lexer_.expect(".param");
    const Declared declared = parseDeclared();
    Variable variable{.name = lexer_.expectName(), .space = StateSpace::Param};
    parseShape(variable, declared);
    sizes.push_back(variable.size);
    if (inRegister) {
      if (variable.size != bytesOf(declared.type) || declared.type == Type::B128) {
        lexer_.fail("the .reg parameter '{}' must be a scalar of up to 64 bits", variable.name);
      }
      const Symbol symbol = newRegisters(declared, 1);
      declare(variable.name, symbol);
      formals.push_back(symbol.operand(variable.name));
      formals.back().type = declared.type;
    } else {
      formals.push_back(declareVariable(variable).operand(variable.name));
    }
  } while (lexer_.accept(","));
  lexer_.expect(")");
  return formals;
}

Dim3 Parser::parseExtents() {
  Dim3 extents;
  extents.x = parseCount(lexer_, "an extent");
  if (lexer_.accept(",")) extents.y = parseCount(lexer_, "an extent");
  if (lexer_.accept(",")) extents.z = parseCount(lexer_, "an extent");
  if (extents.x == 0 || extents.y == 0 || extents.z == 0) lexer_.fail("an extent cannot be zero");
  return extents;
}

void Parser::parseTuning() {
  for (;;) {
    if (function_->maxThreads && function_->requiredThreads)
      lexer_.fail("a kernel cannot have both .maxntid and .reqntid");
    const Token directive = lexer_.peek();
    if (directive.kind == Token::Kind::Directive &&
        directive.text.find("cluster") != std::string_view::npos) {
      const std::string problem = Needs{90, 78}.unmetBy(module_.dialect());
      if (!problem.empty())
        rejectPtx(module_.label, directive.line, fmt::format("'{}' {}", directive.text, problem));
    }
    if (lexer_.accept(".maxntid")) {
      function_->maxThreads = parseExtents();
    } else if (lexer_.accept(".reqntid")) {
      function_->requiredThreads = parseExtents();
    } else if (lexer_.accept(".reqnctapercluster")) {
      function_->requiredCluster = parseExtents();
    } else if (lexer_.accept(".maxnreg")) {
      function_->maxRegisters = parseCount(lexer_, "a register count", 1U << 16);
    } else if (lexer_.accept(".maxclusterrank")) {
      function_->maxClusterBlocks = parseCount(lexer_, "a count");
    } else if (lexer_.accept(".explicitcluster")) {
      function_->explicitCluster = true;
    } else if (lexer_.accept(".blocksareclusters")) {
      function_->blocksAreClusters = true;
    } else if (lexer_.accept(".minnctapersm") || lexer_.accept(".maxnctapersm") ||
               lexer_.accept(".abi_preserve") || lexer_.accept(".abi_preserve_control") ||
               lexer_.accept(".local_maxnreg")) {
      parseCount(lexer_, "a count");
    } else if (lexer_.accept(".minperctamemory")) {
      const std::string problem = Needs{80, 94}.unmetBy(module_.dialect());
      if (!problem.empty()) lexer_.fail("'.minperctamemory' {}", problem);
      if (!function_->isKernel) lexer_.fail("only a kernel can have .minperctamemory");
      function_->leastBlockMemory = parseCount(lexer_, "a size", -kBlockMemoryUnit);
    } else if (lexer_.accept(".language")) {
      do {
        lexer_.next();
      } while (lexer_.accept(","));
    } else if (!lexer_.accept(".noreturn") && !(lexer_.at(".pragma") && parseAnnotation())) {
      return;
    }
  }
}

}  // namespace nogpu::ptx
