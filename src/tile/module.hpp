#pragma once

// A Tile IR module, read from bytecode and verified.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"
#include "tile/operations.hpp"
#include "tile/types.hpp"

namespace nogpu::tile {

// Versions are 13.minor.
inline constexpr int kMajorVersion = 13;
inline constexpr int kOldestMinorVersion = 1;
inline constexpr int kNewestMinorVersion = 5;

// These have the values of the bytecode.
enum class Rounding : std::uint8_t { NearestEven, Zero, Down, Up, Approximate, Full, ToInteger, NearestAway };
enum class Predicate : std::uint8_t { Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual };
enum class MemoryOrder : std::uint8_t { Weak, Relaxed, Acquire, Release, AcquireRelease };
enum class Scope : std::uint8_t { Block, Device, System };
enum class AtomicMode : std::uint8_t { And, Or, Xor, Add, FloatAdd, Max, Min, UMax, UMin, Exchange };
enum class MultimemReduction : std::uint8_t { Add, Min, Max, And, Or, Xor, UMin, UMax };

struct Location {
  std::string_view file;  // empty if the bytecode does not say
  std::uint64_t line = 0;
  std::uint64_t column = 0;
};

// A number's bits. Attributes of other kinds are hints, and have no element.
struct Attribute {
  std::optional<Element> element;
  std::uint64_t bits = 0;
};

// Indexes Kernel::types. Unlike the bytecode's numbers, it is never used twice in a kernel.
using ValueId = std::uint32_t;

struct Operation;

struct Region {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;  // the last is a terminator; none for a missing `else`
};

struct Operation {
  const OperationInfo* info = nullptr;
  std::size_t offset = 0;
  Location location;

  std::vector<ValueId> results;
  std::vector<ValueId> operands;
  std::optional<ValueId> view;
  std::vector<ValueId> indices;  // into the view, or the dynamic strides of a new one
  std::optional<ValueId> mask;
  std::optional<ValueId> padding;
  std::vector<Region> regions;

  std::uint64_t flags = 0;
  std::optional<Rounding> rounding;
  bool isSigned = false;
  bool secondIsSigned = false;
  bool ordered = false;
  bool reverse = false;
  Predicate predicate{};
  MemoryOrder order{};
  std::optional<Scope> scope;
  AtomicMode mode{};
  MultimemReduction reduction{};
  std::vector<std::int64_t> numbers;  // a dimension, a permutation, or an alloca's count and alignment
  std::vector<std::int64_t> inbounds;
  std::vector<Attribute> attributes;
  std::string_view text;  // a string, or a constant's encoded elements

  Opcode opcode() const { return info->opcode; }
  bool hasFlag(unsigned bit) const { return ((flags >> bit) & 1) != 0; }
  bool flushesSubnormals() const;
};

struct Kernel {
  std::string_view name;
  std::size_t offset = 0;
  Region body;                     // its arguments are the parameters
  std::vector<const Type*> types;  // by ValueId
  bool callsLibrary = false;

  bool usesPointers(PointerKind kind) const;
  // Where each parameter starts in a launch's bytes, and then where the last one ends.
  std::vector<std::uint32_t> parameterOffsets() const;
};

struct Global {
  std::string_view name;
  std::uint64_t offset = 0;  // in the memory of all the module's globals
  std::string initial;
};

// Its parts refer to its own copy of the bytecode.
struct Module {
  std::string bytecode;
  int minorVersion = 0;
  bool isPreview = false;
  std::vector<Type> types;
  std::vector<Kernel> kernels;
  std::vector<Global> globals;
  std::uint64_t globalBytes = 0;
  std::uint64_t globalAlignment = 1;

  const Global* findGlobal(std::string_view name) const;
};

// What is wrong with a module, and the source line that it came from, if that is known.
class BytecodeError : public Error {
 public:
  BytecodeError(CUresult code, const std::string& reason, const Location& location = {})
      : Error(code, reason), file(location.file), line(location.line), column(location.column) {}

  std::string file;
  std::uint64_t line;
  std::uint64_t column;
};

// Throws BytecodeError: 200 with the offset and the reason, or 222 for an unknown version.
std::shared_ptr<const Module> readModule(std::string bytecode);

// Throws BytecodeError 209 if the module uses something that this architecture lacks.
void requireArchitecture(const Module& module, int sm);

// A constant's elements, each in Element::bytes(). A single element stands for all. Empty if `encoded` does
// not suit the type.
std::string decodeConstant(const Type& type, std::string_view encoded);

// "matmul.py:12", or else the operation's name and offset.
std::string describePlace(const Operation& operation);

// Calls `visit` on every operation, and then on those in its regions.
template <typename Visit>
void forEachOperation(const Region& region, const Visit& visit) {
  for (const Operation& operation : region.operations) {
    visit(operation);
    for (const Region& inner : operation.regions) forEachOperation(inner, visit);
  }
}

}  // namespace nogpu::tile
