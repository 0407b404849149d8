#pragma once

// One PTX file, parsed and validated. Names are resolved to indices, and views point into Module::text.

#include <compare>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "machine/target.hpp"
#include "ptx/forms.hpp"
#include "ptx/types.hpp"
#include "support/numbers.hpp"

namespace nogpu::ptx {

struct Operand {
  enum class Kind : std::uint8_t {
    Absent,         // an optional operand that was left out
    Sink,           // _
    Register,       // index numbers it within the function (.b128 also owns index + 1), and value is added
    Special,        // index is in specialRegisters()
    Integer,        // value; once validated, every constant is one of these and holds the bits of `type`
    Single,         // value holds a float's bits
    Double,         // value holds a double's bits
    Variable,       // index is in Module::variables, and value is a byte offset
    FrameVariable,  // index is in Function::variables, and value is a byte offset
    Function,       // index is in Module::functions
    Label,          // index is in Function::jumpTargets
    BranchTargets,  // `value` entries of Function::jumpTargets, from index
    Prototype,      // index is in Function::prototypes
    Address,        // [elements[0] + value, the other elements]
    Vector,         // {elements}
    Pair,           // elements[0]|elements[1]
    List,           // (elements)
  };

  Kind kind = Kind::Absent;
  Type type = Type::None;      // as the instruction reads or writes it
  Type declared = Type::None;  // of a register
  bool negated = false;        // !p
  bool minus = false;          // -a
  std::uint32_t index = 0;
  std::uint64_t value = 0;
  std::string_view text;  // a name as written, with any selector
  std::vector<Operand> elements;

  bool is(Kind which) const { return kind == which; }
};

inline constexpr std::uint32_t kNoLocation = ~std::uint32_t{0};

struct SourceLocation {
  std::uint32_t file = 0;
  std::uint32_t line = 0;
  std::uint32_t inlinedAt = kNoLocation;  // an earlier entry of Module::locations
};

struct Instruction {
  const Spelling* spelling = nullptr;
  // One for each of the spelling's rules. A call has its results, callee, arguments and prototype.
  std::vector<Operand> operands;
  std::optional<std::uint32_t> guard;  // a predicate register
  bool guardNegated = false;
  std::uint32_t line = 0;
  std::uint32_t location = kNoLocation;
};

enum class Linkage : std::uint8_t { Internal, Visible, Weak, Common, Extern };

// An address in a variable's initial value.
struct Relocation {
  std::uint64_t offset = 0;
  unsigned firstByte = 0;  // of the address
  unsigned byteCount = 0;
  bool generic = false;
  Operand target;  // a Variable or a Function
};

struct InitialBytes {
  std::uint64_t offset = 0;
  std::vector<std::byte> bytes;
};

struct Variable {
  std::string_view name;
  StateSpace space = StateSpace::Global;
  Linkage linkage = Linkage::Internal;
  bool managed = false;
  bool functionScope = false;
  std::string_view opaqueType;  // "texref", "samplerref" or "surfref", if it is one
  std::uint64_t size = 0;
  std::uint32_t elementSize = 1;
  std::uint32_t alignment = 1;
  std::uint32_t line = 0;
  std::vector<InitialBytes> initial;
  std::vector<Relocation> relocations;
};

// The sizes of a function's results and parameters, in bytes.
struct Signature {
  std::vector<std::uint64_t> results;
  std::vector<std::uint64_t> parameters;
  auto operator<=>(const Signature&) const = default;
};

struct Function {
  std::string_view name;
  Linkage linkage = Linkage::Internal;
  bool isKernel = false;
  bool defined = false;
  std::uint32_t line = 0;
  std::optional<std::uint32_t> aliasOf;

  // Each is a Register or a FrameVariable.
  std::vector<Operand> results;
  std::vector<Operand> parameters;
  Signature signature;

  std::vector<Variable> variables;  // .param and .local
  std::vector<Instruction> body;
  std::vector<std::uint32_t> jumpTargets;  // indices into body, or its size
  std::vector<Signature> prototypes;
  std::vector<std::uint32_t> listedTargets;  // the functions that its .calltargets name

  std::optional<Dim3> maxThreads;
  std::optional<Dim3> requiredThreads;
  std::optional<Dim3> requiredCluster;
  std::optional<unsigned> maxClusterBlocks;
  std::optional<int> maxRegisters;
  std::optional<std::uint32_t> leastBlockMemory;  // .minperctamemory
  bool explicitCluster = false;
  bool blocksAreClusters = false;
};

struct Module {
  std::string text;
  std::string label;  // for messages: "PTX", or "PTX file 2" where several are linked
  int version = 0;    // 10 * major + minor
  machine::Target target;
  bool isDebug = false;
  std::deque<Spelling> spellings;
  std::vector<Variable> variables;  // .global, .const and .shared, in any scope
  std::deque<Function> functions;
  std::map<std::uint32_t, std::string_view> files;
  std::vector<SourceLocation> locations;

  Dialect dialect() const { return {version, target}; }
};

// Throws Error 218 with the line and the reason.
std::unique_ptr<Module> parseModule(std::string text, std::string label);

}  // namespace nogpu::ptx
