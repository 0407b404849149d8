#include "spellings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <set>

namespace nogpu::ptx::testing {
namespace {

constexpr int kNewestVersion = 95;

std::set<std::string> spellingsOf(const Family& family, const Form& form, std::size_t limit) {
  std::vector<std::vector<std::string>> choices(1);
  for (const std::string_view opcode : split(form.opcodes, '|')) choices[0].emplace_back(opcode);
  for (const ModifierSlot& slot : modifierSlots(family, form.modifiers)) {
    auto& words = choices.emplace_back();
    for (const Alternative& alternative : slot.alternatives) words.push_back("." + alternative.word);
    if (slot.optional) words.emplace_back();
  }
  std::size_t total = 1;
  std::size_t widest = 1;
  for (const auto& words : choices) {
    total *= words.size();
    widest = std::max(widest, words.size());
  }
  std::vector<std::string> texts(total <= limit ? total : std::max(limit, widest));
  std::mt19937 random(total);
  std::size_t period = 1;
  for (auto& words : choices) {
    for (std::size_t index = 0; index < texts.size(); ++index) {
      if (total > limit && index % words.size() == 0) std::ranges::shuffle(words, random);
      texts[index] += words[index / period % words.size()];
    }
    if (total <= limit) period *= words.size();
  }
  return {texts.begin(), texts.end()};
}

std::optional<Example> resolve(const std::string& text) {
  for (Dialect dialect : targets()) {
    // A few forms have been withdrawn.
    for (const int version : {kNewestVersion, dialect.version}) {
      auto spelling = std::make_shared<Spelling>(Spelling{.text = text});
      if (!resolveSpelling(*spelling, {version, dialect.target}).empty()) continue;
      dialect.version = std::max(dialect.version, spelling->needs.isa);
      return Example{spelling, dialect};
    }
  }
  return std::nullopt;
}

}  // namespace

const std::string_view kRegisters =
    ".reg .pred p<16>; .reg .b8 c<16>; .reg .b16 h<16>; .reg .b32 r<160>; .reg .b64 d<16>;";

std::string registerFor(Type type, unsigned number) {
  constexpr std::string_view kByLog2 = "p??chrdq";
  return fmt::format("{}{}", kByLog2[std::bit_width(bitsOf(type)) - 1], number);
}

const std::vector<Dialect>& targets() {
  static const std::vector<Dialect> all = [] {
    const std::vector<std::pair<std::string_view, int>> names{
        {"75", 63},   {"80", 70},   {"86", 71},   {"87", 74},   {"89", 78},  {"90", 78},   {"90a", 80},
        {"100", 86},  {"100a", 86}, {"100f", 88}, {"103a", 88}, {"107", 94}, {"107a", 94}, {"107f", 94},
        {"110a", 90}, {"120", 87},  {"120a", 87}, {"120f", 88}, {"121", 88}, {"121a", 88}};
    std::vector<Dialect> dialects;
    dialects.reserve(names.size());
    for (const auto& [name, version] : names) dialects.push_back({version, *machine::parseTarget(name)});
    return dialects;
  }();
  return all;
}

std::string headerFor(Dialect dialect) {
  return fmt::format(".version {}.{}\n.target {}\n.address_size 64\n", dialect.version / 10,
                     dialect.version % 10, targetName(dialect.target));
}

const Family& familyNamed(std::string_view name) {
  return **std::ranges::find(families(), name, &Family::name);
}

std::vector<Example> examplesOf(const Family& family, std::size_t limit) {
  std::vector<Example> examples;
  for (const Form& form : family.forms) {
    for (const std::string& text : spellingsOf(family, form, limit)) {
      // A family's own rules exclude some combinations.
      const auto example = resolve(text);
      if (example && example->spelling->form == &form) examples.push_back(*example);
    }
  }
  return examples;
}

}  // namespace nogpu::ptx::testing
