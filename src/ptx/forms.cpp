#include "ptx/forms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <unordered_map>

#include "support/error.hpp"

namespace nogpu::ptx {
namespace {

std::optional<int> toNumber(std::string_view digits) {
  int number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end() || number < 0) return std::nullopt;
  return number;
}

bool contains(const std::vector<std::string_view>& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

// Splits "cluster@90/78".
Alternative parseAlternative(std::string_view text) {
  const auto parts = split(text, '@');
  if (parts.size() == 1) return {text, {}};
  const auto numbers = split(parts[1], '/');
  return {parts[0], {toNumber(numbers[0]).value_or(0), toNumber(numbers[1]).value_or(0)}};
}

void addAlternatives(std::string_view text, ModifierSlot& slot) {
  for (const std::string_view word : split(text, '|')) {
    if (!word.starts_with('$')) {
      slot.alternatives.push_back(parseAlternative(word));
      continue;
    }
    const auto groups = modifierGroups();
    const auto group = std::ranges::find(groups, word.substr(1), &ModifierGroup::name);
    if (group == groups.end()) internalError(fmt::format("no modifier group {}", word));
    addAlternatives(group->alternatives, slot);
  }
}

struct CompiledForm {
  const Form* form;
  std::vector<ModifierSlot> slots;
};

const std::vector<CompiledForm>* formsOf(std::string_view opcode) {
  static const auto kByOpcode = [] {
    std::unordered_map<std::string_view, std::vector<CompiledForm>> byOpcode;
    for (const Form& form : forms()) {
      for (const std::string_view name : split(form.opcodes, '|')) {
        byOpcode[name].push_back({&form, modifierSlots(form)});
      }
    }
    return byOpcode;
  }();
  const auto found = kByOpcode.find(opcode);
  return found == kByOpcode.end() ? nullptr : &found->second;
}

const Alternative* findIn(const ModifierSlot& slot, std::string_view word) {
  const auto found = std::ranges::find(slot.alternatives, word, &Alternative::word);
  return found == slot.alternatives.end() ? nullptr : &*found;
}

// Types fill their slots in order. Other modifiers may come in any order.
std::optional<Needs> match(const CompiledForm& form, std::span<const std::string_view> words) {
  Needs needs = form.form->needs;
  std::vector<bool> filled(form.slots.size());
  for (const std::string_view word : words) {
    const bool isType = findType(word).has_value();
    const Alternative* found = nullptr;
    for (std::size_t slot = 0; slot < filled.size() && found == nullptr; ++slot) {
      if (filled[slot] || form.slots[slot].holdsType != isType) continue;
      found = findIn(form.slots[slot], word);
      filled[slot] = found != nullptr;
      if (isType) break;
    }
    if (found == nullptr) return std::nullopt;
    needs.include(found->needs);
  }
  for (std::size_t slot = 0; slot < filled.size(); ++slot) {
    if (!filled[slot] && !form.slots[slot].optional) return std::nullopt;
  }
  return needs;
}

bool applyFlag(char flag, OperandRule& rule) {
  static constexpr auto kFlags = std::to_array<std::pair<char, bool OperandRule::*>>({
      {'=', &OperandRule::written},
      {'?', &OperandRule::optional},
      {'#', &OperandRule::constant},
      {'!', &OperandRule::negatable},
      {'~', &OperandRule::mayBeWider},
      {'*', &OperandRule::vector},
      {'_', &OperandRule::mayBeSink},
      {'%', &OperandRule::mayBeSpecial},
      {'&', &OperandRule::mayBeSymbol},
      {'{', &OperandRule::mayBePacked},
      {'|', &OperandRule::mayPair},
      {'.', &OperandRule::selectable},
  });
  const auto* found = std::ranges::find_if(kFlags, [&](const auto& entry) { return entry.first == flag; });
  if (found != kFlags.end()) rule.*found->second = true;
  return found != kFlags.end();
}

OperandRule parseOperandRule(std::string_view text, const Spelling& spelling) {
  OperandRule rule;
  while (applyFlag(text.front(), rule)) text.remove_prefix(1);
  const auto [name, needs] = parseAlternative(text);
  rule.needs = needs;
  if (name == "[]") {
    rule.kind = OperandRule::Kind::Address;
  } else if (name == "label") {
    rule.kind = OperandRule::Kind::Label;
  } else if (name == "targets") {
    rule.kind = OperandRule::Kind::BranchTargets;
  } else if (name == "T" || name == "U" || name == "V") {
    rule.type = spelling.types[name[0] - 'T'];
  } else if (name == "W") {
    rule.type = typeOf(info(spelling.types[0]).typeClass, 2 * bitsOf(spelling.types[0]));
  } else {
    rule.type = findType(name).value_or(Type::None);
  }
  return rule;
}

void adopt(Spelling& spelling, const Form& form, std::span<const std::string_view> words) {
  std::size_t typeCount = 0;
  for (const std::string_view word : words) {
    if (const auto type = findType(word)) {
      spelling.types[typeCount++] = *type;
      continue;
    }
    spelling.modifiers.push_back(word);
    if (const auto space = findStateSpace(word)) spelling.space = *space;
    if (word == "v2" || word == "v4" || word == "v8") spelling.vectorLength = word[1] - '0';
  }
  for (const std::string_view operand : split(form.operands, ' ')) {
    spelling.operands.push_back(parseOperandRule(operand, spelling));
  }
  if (spelling.has("L2::cache_hint")) spelling.operands.push_back({.type = Type::B64});
}

const RefusedForm* findRefused(std::string_view opcode, std::span<const std::string_view> words) {
  for (const RefusedForm& form : refusedForms()) {
    if (form.opcodes.find(opcode) == std::string_view::npos) continue;
    if (!contains(split(form.opcodes, '|'), opcode)) continue;
    const auto markers = split(form.marker, '|');
    const auto isMarker = [&](std::string_view word) { return contains(markers, word); };
    if (markers.empty() || std::ranges::any_of(words, isMarker)) return &form;
  }
  return nullptr;
}

std::string explainMismatch(const Spelling& spelling, const std::vector<CompiledForm>& candidates,
                            std::span<const std::string_view> words) {
  for (const std::string_view word : words) {
    const bool known = std::ranges::any_of(candidates, [&](const CompiledForm& form) {
      return std::ranges::any_of(form.slots, [&](const auto& slot) { return findIn(slot, word) != nullptr; });
    });
    if (!known) {
      return fmt::format("'{}' has no {} '.{}'", spelling.opcode, findType(word) ? "type" : "modifier", word);
    }
  }
  return fmt::format("'{}' lacks a modifier or type that '{}' requires, or has some that cannot be combined",
                     spelling.text, spelling.opcode);
}

bool namesRegister(std::string_view pattern, std::string_view name) {
  if (pattern.ends_with(".x")) {
    pattern.remove_suffix(1);
    return name.size() == pattern.size() + 1 && name.starts_with(pattern) && name.back() >= 'x' &&
           name.back() <= 'z';
  }
  const std::size_t open = pattern.find('<');
  if (open == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, open))) return false;
  const auto number = toNumber(name.substr(open));
  return number && number < toNumber(pattern.substr(open + 1, pattern.size() - open - 2));
}

}  // namespace

void Needs::include(Needs other) {
  sm = std::max(sm, other.sm);
  isa = std::max(isa, other.isa);
  specificTarget = specificTarget || other.specificTarget;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::vector<ModifierSlot> modifierSlots(const Form& form) {
  std::vector<ModifierSlot> slots;
  for (const std::string_view text : split(form.modifiers, ' ')) {
    ModifierSlot& slot = slots.emplace_back();
    slot.optional = text.starts_with('[');
    addAlternatives(slot.optional ? text.substr(1, text.size() - 2) : text, slot);
    slot.holdsType = findType(slot.alternatives.front().word).has_value();
  }
  return slots;
}

const SpecialRegister* findSpecialRegister(std::string_view name) {
  for (const SpecialRegister& special : specialRegisters()) {
    if (namesRegister(special.name, name)) return &special;
  }
  return nullptr;
}

bool Spelling::has(std::string_view modifier) const { return contains(modifiers, modifier); }

std::string_view Spelling::oneOf(std::initializer_list<std::string_view> choices) const {
  const auto* found = std::ranges::find_if(choices, [&](std::string_view choice) { return has(choice); });
  return found == choices.end() ? std::string_view() : *found;
}

std::string resolveSpelling(Spelling& spelling) {
  const auto parts = split(spelling.text, '.');
  const auto words = std::span(parts).subspan(1);
  spelling.opcode = parts.front();
  spelling.refused = findRefused(spelling.opcode, words);
  if (spelling.refused != nullptr) {
    spelling.needs = spelling.refused->needs;
    return {};
  }
  const auto* candidates = formsOf(spelling.opcode);
  if (candidates == nullptr) return fmt::format("unknown instruction '{}'", spelling.opcode);
  for (const CompiledForm& candidate : *candidates) {
    if (const auto needs = match(candidate, words)) {
      spelling.needs = *needs;
      adopt(spelling, *candidate.form, words);
      return {};
    }
  }
  return explainMismatch(spelling, *candidates, words);
}

}  // namespace nogpu::ptx
