#include "ptx/forms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <mutex>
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

// Takes "90/78" or "107f/94".
Needs parseNeeds(std::string_view text) {
  if (text.empty()) return {};
  const auto parts = split(text, '/');
  const bool specific = parts[0].back() > '9';
  return {toNumber(parts[0].substr(0, parts[0].size() - (specific ? 1 : 0))).value_or(0),
          toNumber(parts[1]).value_or(0), specific ? parts[0] : ""};
}

// Removes the mark and all after it from `text`, and gives what came after it.
std::string_view cutAt(std::string_view& text, char mark) {
  const std::size_t position = text.find(mark);
  const std::string_view rest = position == std::string_view::npos ? "" : text.substr(position + 1);
  text = text.substr(0, position);
  return rest;
}

std::string_view findGroup(const Family& family, std::string_view name) {
  for (const auto groups : {family.groups, commonGroups()}) {
    const auto group = std::ranges::find(groups, name, &ModifierGroup::name);
    if (group != groups.end()) return group->alternatives;
  }
  internalError(fmt::format("no modifier group {}", name));
}

void addAlternatives(const Family& family, std::string_view text, ModifierSlot& slot) {
  for (std::string_view word : split(text, '|')) {
    const Needs needs = parseNeeds(cutAt(word, '@'));
    std::string_view range = cutAt(word, '<');
    if (word.starts_with('$')) {
      addAlternatives(family, findGroup(family, word.substr(1)), slot);
    } else if (range.empty()) {
      slot.alternatives.push_back({std::string(word), needs});
    } else {
      const std::string_view suffix = cutAt(range, '>');
      const auto bounds = split(range, ':');
      for (int number = *toNumber(bounds[0]); number <= toNumber(bounds[1]); number += *toNumber(bounds[2])) {
        slot.alternatives.push_back({fmt::format("{}{}{}", word, number, suffix), needs});
      }
    }
  }
}

// A module uses few of the forms, so each is parsed when it is first tried.
class Candidate {
 public:
  Candidate(const Family& ownFamily, const Form& ownForm) : family(ownFamily), form(ownForm) {}

  const std::vector<ModifierSlot>& slots() const {
    std::call_once(parsed_, [&] { slots_ = modifierSlots(family, form.modifiers); });
    return slots_;
  }

  const Family& family;
  const Form& form;

 private:
  mutable std::once_flag parsed_;
  mutable std::vector<ModifierSlot> slots_;
};

const std::deque<Candidate>& candidatesFor(std::string_view opcode) {
  // Never destroyed, because a global object's destructor may still load a module.
  static const auto& byOpcode = *[] {
    auto* map = new std::unordered_map<std::string_view, std::deque<Candidate>>{};
    for (const Family* family : families()) {
      for (const Form& form : family->forms) {
        for (const std::string_view name : split(form.opcodes, '|')) (*map)[name].emplace_back(*family, form);
      }
    }
    (*map)[""];
    return map;
  }();
  return byOpcode.at(byOpcode.contains(opcode) ? opcode : "");
}

const Alternative* findIn(const ModifierSlot& slot, std::string_view word) {
  const auto found = std::ranges::find(slot.alternatives, word, &Alternative::word);
  return found == slot.alternatives.end() ? nullptr : &*found;
}

// Types fill their slots in order. Other modifiers may come in any order.
std::optional<Needs> match(const Candidate& candidate, std::span<const std::string_view> words,
                           const std::vector<bool>& isType) {
  const auto& slots = candidate.slots();
  Needs needs = candidate.form.needs;
  std::vector<bool> filled(slots.size());
  for (std::size_t word = 0; word < words.size(); ++word) {
    const Alternative* found = nullptr;
    for (std::size_t slot = 0; slot < slots.size() && found == nullptr; ++slot) {
      if (filled[slot] || slots[slot].holdsType != isType[word]) continue;
      found = findIn(slots[slot], words[word]);
      filled[slot] = found != nullptr;
      if (isType[word]) break;
    }
    if (found == nullptr) return std::nullopt;
    needs.include(found->needs);
  }
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    if (!filled[slot] && !slots[slot].optional) return std::nullopt;
  }
  return needs;
}

bool applyFlag(char flag, OperandRule& rule) {
  static constexpr auto kFlags = std::to_array<std::pair<char, bool OperandRule::*>>({
      {'=', &OperandRule::written},
      {'?', &OperandRule::optional},
      {'#', &OperandRule::constant},
      {'!', &OperandRule::negatable},
      {'-', &OperandRule::mayHaveMinus},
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
  rule.needs = parseNeeds(cutAt(text, '@'));
  if (text.starts_with('[')) {
    rule.kind = OperandRule::Kind::Address;
    for (const std::string_view inner : split(text.substr(1, text.size() - 2), ',')) {
      if (!inner.empty()) rule.inside.push_back(parseOperandRule(inner, spelling));
    }
    return rule;
  }
  rule.count = toNumber(cutAt(text, ':')).value_or(0);
  const std::string_view name = text;
  if (name == "label") {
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

bool hasAnyOf(const Spelling& spelling, std::string_view alternatives) {
  ModifierSlot slot;
  addAlternatives(*spelling.family, alternatives, slot);
  return std::ranges::any_of(spelling.modifiers,
                             [&](std::string_view word) { return findIn(slot, word) != nullptr; });
}

void adopt(Spelling& spelling, const Candidate& candidate, std::span<const std::string_view> words) {
  spelling.family = &candidate.family;
  spelling.form = &candidate.form;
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
  for (std::string_view operand : split(candidate.form.operands, ' ')) {
    const std::string_view condition = cutAt(operand, '+');
    if (condition.empty() || hasAnyOf(spelling, condition))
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

std::string explainMismatch(const Spelling& spelling, const std::deque<Candidate>& candidates,
                            std::span<const std::string_view> words) {
  if (candidates.empty()) return fmt::format("unknown instruction '{}'", spelling.opcode);
  for (const std::string_view word : words) {
    const bool known = std::ranges::any_of(candidates, [&](const Candidate& candidate) {
      return std::ranges::any_of(candidate.slots(),
                                 [&](const auto& slot) { return findIn(slot, word) != nullptr; });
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

bool belongsTo(machine::Target target, std::string_view name) {
  // sm_101 is the earlier name of sm_110.
  const int sm = target.sm == 101 ? 110 : target.sm;
  const machine::Target named = *machine::parseTarget(name);
  if (named.kind == machine::Target::Kind::Exact) return target.kind == named.kind && sm == named.sm;
  return target.kind != machine::Target::Kind::Plain && machine::cubinRunsOn(named, sm);
}

std::string versionName(int version) { return fmt::format("{}.{}", version / 10, version % 10); }

}  // namespace

std::string Needs::unmetBy(Dialect dialect) const {
  const auto names = split(only, ' ');
  const auto covers = [&](std::string_view name) { return belongsTo(dialect.target, name); };
  if (!names.empty() && std::ranges::none_of(names, covers)) {
    return fmt::format("needs the specific features of .target sm_{}, not {}", fmt::join(names, " or sm_"),
                       targetName(dialect.target));
  }
  if (dialect.target.sm < sm)
    return fmt::format("needs .target sm_{} or later, not {}", sm, targetName(dialect.target));
  if (dialect.version < isa) {
    return fmt::format("needs PTX version {} or later, not {}", versionName(isa),
                       versionName(dialect.version));
  }
  if (retiredIn != 0 && dialect.version >= retiredIn) {
    return fmt::format("needs a further modifier from PTX version {} on", versionName(retiredIn));
  }
  return "";
}

void Needs::include(Needs other) {
  sm = std::max(sm, other.sm);
  isa = std::max(isa, other.isa);
  if (!other.only.empty()) only = other.only;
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

std::vector<ModifierSlot> modifierSlots(const Family& family, std::string_view modifiers) {
  std::vector<ModifierSlot> slots;
  for (const std::string_view text : split(modifiers, ' ')) {
    ModifierSlot& slot = slots.emplace_back();
    slot.optional = text.starts_with('[');
    addAlternatives(family, slot.optional ? text.substr(1, text.size() - 2) : text, slot);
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

std::string resolveSpelling(Spelling& spelling, Dialect dialect) {
  const auto parts = split(spelling.text, '.');
  const auto words = std::span(parts).subspan(1);
  spelling.opcode = parts.front();
  std::vector<bool> isType;
  for (const std::string_view word : words) isType.push_back(findType(word).has_value());
  const auto& candidates = candidatesFor(spelling.opcode);
  std::string problem;
  for (const Candidate& candidate : candidates) {
    const auto needs = match(candidate, words, isType);
    if (!needs) continue;
    spelling.needs = *needs;
    adopt(spelling, candidate, words);
    if (candidate.family.complete != nullptr) problem = candidate.family.complete(spelling, dialect);
    break;
  }
  if (spelling.form == nullptr) {
    spelling.refused = findRefused(spelling.opcode, words);
    if (spelling.refused == nullptr) return explainMismatch(spelling, candidates, words);
    spelling.needs = spelling.refused->needs;
  }
  if (problem.empty()) problem = spelling.needs.unmetBy(dialect);
  return problem.empty() ? "" : fmt::format("'{}' {}", spelling.text, problem);
}

}  // namespace nogpu::ptx
