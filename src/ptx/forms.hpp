#pragma once

// The instruction forms of PTX as data. form_table.cpp explains the notation.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/types.hpp"

namespace nogpu::ptx {

// The oldest target and ISA version that have a feature, both as 10 * major + minor.
struct Needs {
  int sm = 0;
  int isa = 0;
  bool specificTarget = false;  // only the `a` and `f` targets have it

  void include(Needs other);
};

struct Form {
  std::string_view opcodes;
  std::string_view modifiers;
  std::string_view operands;
  Needs needs;
};

// Instructions that load, but that nogpu cannot run. Their modifiers and operands are not checked.
struct RefusedForm {
  std::string_view opcodes;
  std::string_view marker;  // if not empty, only spellings with one of these modifiers
  std::string_view feature;
  Needs needs;
};

struct ModifierGroup {
  std::string_view name;
  std::string_view alternatives;
};

struct SpecialRegister {
  std::string_view name;
  Type type;
  Needs needs;
  bool refused = false;
};

std::span<const Form> forms();
std::span<const RefusedForm> refusedForms();
std::span<const ModifierGroup> modifierGroups();
// A name ends in ".x" for all three dimensions, or in "<N>" for N numbered registers.
std::span<const SpecialRegister> specialRegisters();
const SpecialRegister* findSpecialRegister(std::string_view name);

struct Alternative {
  std::string_view word;
  Needs needs;
};

struct ModifierSlot {
  std::vector<Alternative> alternatives;
  bool optional = false;
  bool holdsType = false;
};

std::vector<ModifierSlot> modifierSlots(const Form& form);
std::vector<std::string_view> split(std::string_view text, char separator);

struct OperandRule {
  enum class Kind : std::uint8_t { Value, Address, Label, BranchTargets };
  Kind kind = Kind::Value;
  Type type = Type::None;
  bool written = false;
  bool optional = false;
  bool constant = false;
  bool negatable = false;
  bool mayBeWider = false;
  bool vector = false;
  bool mayBeSink = false;
  bool mayBeSpecial = false;
  bool mayBeSymbol = false;
  bool mayBePacked = false;
  bool mayPair = false;
  bool selectable = false;
  Needs needs;
};

// An opcode with its modifiers, such as "ld.global.v2.f32". All instructions so spelled share one.
struct Spelling {
  std::string text;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;  // all but the types
  std::array<Type, 3> types{};
  StateSpace space = StateSpace::Generic;
  unsigned vectorLength = 1;
  Needs needs;
  std::vector<OperandRule> operands;
  const RefusedForm* refused = nullptr;

  bool has(std::string_view modifier) const;
  // The first of `choices` that is present, or "".
  std::string_view oneOf(std::initializer_list<std::string_view> choices) const;
};

// Fills in the rest from `text`, to which it then points. Gives the reason if PTX has no such form, else "".
std::string resolveSpelling(Spelling& spelling);

// The text of docs/ptx-support.md.
std::string supportPage();

}  // namespace nogpu::ptx
