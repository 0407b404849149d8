#pragma once

// The instruction forms of PTX as data. forms/families.hpp explains the notation.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "machine/target.hpp"
#include "ptx/types.hpp"

namespace nogpu::ptx {

// What a module's header declares.
struct Dialect {
  int version = 0;  // 10 * major + minor
  machine::Target target;
};

// The oldest target and ISA version that have a feature, both as 10 * major + minor.
struct Needs {
  int sm = 0;
  int isa = 0;
  // If not empty, the only targets that have it, as in "90a 100f". An `f` stands for the `a` and `f` targets
  // of its family, from that one on.
  std::string_view only;
  int retiredIn = 0;  // the first ISA version without it

  void include(Needs other);
  // What the dialect lacks, as in "needs .target sm_80 or later, not sm_75", or "".
  std::string unmetBy(Dialect dialect) const;
};

struct Form {
  std::string_view opcodes;
  std::string_view modifiers;
  std::string_view operands;
  Needs needs;
};

struct ModifierGroup {
  std::string_view name;
  std::string_view alternatives;
};

struct Spelling;
struct Instruction;

struct Family {
  std::string_view name;
  std::string_view title;
  std::span<const Form> forms;
  std::span<const ModifierGroup> groups;  // beside the common ones
  // For the rules that the notation cannot express. Both give what is wrong, as in "needs .sync", or "".
  // `complete` may also change the spelling's needs and operands.
  std::string (*complete)(Spelling&, Dialect) = nullptr;
  std::string (*check)(const Instruction&) = nullptr;
};

// Instructions that load, but that nogpu cannot run. Their modifiers and operands are not checked. A row
// applies only to spellings that fit no form.
struct RefusedForm {
  std::string_view opcodes;
  std::string_view marker;  // if not empty, only spellings with one of these modifiers
  std::string_view feature;
  Needs needs;
  std::string_view reason;
};

struct SpecialRegister {
  std::string_view name;
  Type type;
  Needs needs;
};

std::span<const Family* const> families();
std::span<const ModifierGroup> commonGroups();
std::span<const RefusedForm> refusedForms();
// A name ends in ".x" for all three dimensions, or in "<N>" for N numbered registers.
std::span<const SpecialRegister> specialRegisters();
const SpecialRegister* findSpecialRegister(std::string_view name);

struct Alternative {
  std::string word;
  Needs needs;
};

struct ModifierSlot {
  std::vector<Alternative> alternatives;
  bool optional = false;
  bool holdsType = false;
};

// Takes Form::modifiers.
std::vector<ModifierSlot> modifierSlots(const Family& family, std::string_view modifiers);
std::vector<std::string_view> split(std::string_view text, char separator);

struct OperandRule {
  enum class Kind : std::uint8_t { Value, Address, Label, BranchTargets };
  Kind kind = Kind::Value;
  Type type = Type::None;
  unsigned count = 0;           // if not 0, it is a vector of that many
  Type otherwise = Type::None;  // of a scalar that may stand in for that vector, or a register for that value
  std::optional<StateSpace> space;  // of an address, if it is not the spelling's
  std::optional<unsigned> most;     // of a constant
  bool written = false;
  bool optional = false;
  bool constant = false;
  bool negatable = false;
  bool mayHaveMinus = false;
  bool mayBeWider = false;
  bool vector = false;
  bool mayBeSink = false;
  bool mustBeSink = false;
  bool mayBeSpecial = false;
  bool mayBeSymbol = false;
  bool mayBePacked = false;
  bool mayBePadded = false;  // a vector may have more than `count` elements, up to 4
  bool mayPair = false;
  bool selectable = false;
  Needs needs;
  std::vector<OperandRule> inside;  // what follows an address within its brackets
};

// An opcode with its modifiers, such as "ld.global.v2.f32". All instructions so spelled share one.
struct Spelling {
  std::string text;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;  // all but the types
  std::array<Type, 5> types{};
  StateSpace space = StateSpace::Generic;  // the last that it names
  unsigned vectorLength = 1;
  Needs needs;
  std::vector<OperandRule> operands;
  // Either the first two, or the third.
  const Family* family = nullptr;
  const Form* form = nullptr;
  const RefusedForm* refused = nullptr;

  bool has(std::string_view modifier) const;
  // The first of `choices` that is present, or "".
  std::string_view oneOf(std::initializer_list<std::string_view> choices) const;
};

// Fills in the rest from `text`, to which it then points. Gives the reason if the dialect has no such
// instruction, else "".
std::string resolveSpelling(Spelling& spelling, Dialect dialect);

}  // namespace nogpu::ptx
