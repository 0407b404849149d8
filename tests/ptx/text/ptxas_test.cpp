// The form tables against NVIDIA's assembler: both must accept and refuse the same instructions.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "../spellings.hpp"
#include "ptx/syntax.hpp"
#include "ptxas.hpp"
#include "support/error.hpp"

namespace nogpu::ptx::testing {
namespace {

constexpr std::size_t kSpellingsPerForm = 60;

std::string constantFor(const Spelling& spelling, const OperandRule& rule) {
  if (spelling.opcode == "setmaxnreg") return "64";
  if (spelling.has("try_pullred")) return "0xFFFFFFFF";
  if (spelling.opcode == "applypriority" || spelling.opcode == "discard" ||
      spelling.has("tensormap::generic"))
    return "128";
  if (spelling.opcode == "alloca" || spelling.opcode == "cp") return "16";
  return rule.type == Type::S32 || spelling.opcode == "pmevent" ? "1" : "0";
}

std::string operandFor(const Spelling& spelling, const OperandRule& rule) {
  if (rule.kind == OperandRule::Kind::Label) return "end";
  if (rule.kind == OperandRule::Kind::BranchTargets) return "targets";
  if (rule.kind == OperandRule::Kind::Address) {
    std::string text = spelling.opcode == "ld" && !spelling.has("param::func") ? "[given" : "[local";
    if (spelling.space != StateSpace::Param || spelling.opcode == "prefetch") text = "[d15";
    if (spelling.family->name == "fabric" && !rule.inside.empty()) text = "[r15";
    for (const OperandRule& inner : rule.inside) text += ", " + operandFor(spelling, inner);
    return text + "]";
  }
  if (rule.mustBeSink) return "_";
  if (rule.constant) return constantFor(spelling, rule);
  unsigned count = rule.vector && spelling.vectorLength > 1 ? spelling.vectorLength : rule.count;
  if (rule.mayBePadded) count = std::bit_ceil(count);
  if (count == 0)
    return registerFor(rule.type, 0) + (spelling.opcode == "elect" && rule.written ? "|p0" : "");
  std::vector<std::string> elements;
  elements.reserve(count);
  // The two results of spcompress must not overlap.
  const unsigned first = spelling.opcode == "spcompress" && &rule == spelling.operands.data() ? 64 : 0;
  for (unsigned index = 0; index < count; ++index) elements.push_back(registerFor(rule.type, first + index));
  return fmt::format("{{{}}}", fmt::join(elements, ", "));
}

std::string operandsFor(const Spelling& spelling) {
  if (spelling.opcode == "call") return "callee";
  const bool secondOperation =
      spelling.family->name == "video" && !spelling.oneOf({"add", "min", "max"}).empty();
  std::vector<std::string> operands;
  for (const OperandRule& rule : spelling.operands) {
    if (!rule.optional || secondOperation) operands.push_back(operandFor(spelling, rule));
  }
  if (spelling.opcode == "lop3" && operands.size() == 6) operands[0] += "|p1";
  return fmt::format("{}", fmt::join(operands, ", "));
}

constexpr std::size_t kFirstLine = 5;

// A kernel with one instruction on each line, from kFirstLine on.
std::string moduleOf(Dialect dialect, std::span<const std::string> instructions) {
  const bool hasWideRegisters = dialect.version >= 83;
  const bool hasBlockMemory = dialect.version >= 94 && dialect.target.sm >= 80;
  return fmt::format(
      "{}.func callee() {{ ret; }} .func (.param .align 16 .b8 given[16]) giver() {{ ret; }} .visible .entry "
      "k(.param .align 16 .b8 given[16]) .maxnreg 248 {} {{ {} {} .param .align 16 .b8 local[16]; targets: "
      ".branchtargets end;\n{}\nend: ret; }}\n",
      headerFor(dialect), hasBlockMemory ? ".minperctamemory 16" : "", kRegisters,
      hasWideRegisters ? ".reg .b128 q<8>;" : "", fmt::join(instructions, "\n"));
}

std::string ourComplaint(Dialect dialect, const std::string& instruction) {
  try {
    parseModule(moduleOf(dialect, {&instruction, 1}), "PTX");
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

// ptxas reports every instruction that it refuses, and assembles the module if there is none.
std::vector<std::string> ptxasComplaints(Dialect dialect, const std::vector<std::string>& instructions) {
  const auto [accepted, log] = askPtxas(moduleOf(dialect, instructions), targetName(dialect.target));
  std::vector<std::string> complaints(instructions.size());
  bool blamed = false;
  for (const std::string_view message : split(log, '\n')) {
    const std::size_t place = message.find(", line ");
    if (place == std::string_view::npos || message.find("; error") == std::string_view::npos) continue;
    const std::size_t line = std::stoul(std::string(message.substr(place + 7)));
    complaints.at(line - kFirstLine) = message.substr(message.find(" : ") + 3);
    blamed = true;
  }
  EXPECT_TRUE(accepted || blamed) << headerFor(dialect) << log;
  EXPECT_EQ(log.find("syntax error"), std::string::npos) << log.substr(log.rfind(", line "));
  return complaints;
}

class Comparison {
 public:
  void add(Dialect dialect, std::string instruction) {
    auto& [own, instructions] = byHeader_[headerFor(dialect)];
    own = dialect;
    instructions.push_back(std::move(instruction));
  }

  // Gives the number of instructions that both accept.
  std::size_t expectAgreement() const {
    std::size_t accepted = 0;
    for (const auto& [header, batch] : byHeader_) {
      const auto& [dialect, instructions] = batch;
      const auto theirs = ptxasComplaints(dialect, instructions);
      for (std::size_t index = 0; index < instructions.size(); ++index) {
        const std::string ours = ourComplaint(dialect, instructions[index]);
        if (ours.empty() && theirs[index].empty()) ++accepted;
        if (ours.empty() == theirs[index].empty()) continue;
        ADD_FAILURE() << fmt::format("{} {} {}: only {} refuses it: {}{}", targetName(dialect.target),
                                     dialect.version, instructions[index].substr(0, 120),
                                     ours.empty() ? "ptxas" : "nogpu", ours, theirs[index]);
      }
    }
    return accepted;
  }

 private:
  std::map<std::string, std::pair<Dialect, std::vector<std::string>>> byHeader_;
};

std::string instructionFor(const Spelling& spelling) {
  const bool readsResult = spelling.opcode == "ld" && spelling.has("param::func");
  return fmt::format("{}{} {};", readsResult ? "call (local), giver; " : "", spelling.text,
                     operandsFor(spelling));
}

class Forms : public ::testing::TestWithParam<const Family*> {};

TEST_P(Forms, AssembleInTheOldestDialectThatHasThem) {
  const auto examples = examplesOf(*GetParam(), kSpellingsPerForm);
  std::set<const Form*> covered;
  Comparison comparison;
  for (const auto& [spelling, dialect] : examples) {
    covered.insert(spelling->form);
    comparison.add(dialect, instructionFor(*spelling));
  }
  EXPECT_EQ(comparison.expectAgreement(), examples.size());
  for (const Form& form : GetParam()->forms) {
    EXPECT_TRUE(covered.contains(&form) || form.needs.retiredIn != 0)
        << form.opcodes << ' ' << form.modifiers;
  }
}

TEST_P(Forms, AreGatedByTargetAndVersionAsInPtxas) {
  Comparison comparison;
  for (const auto& [spelling, dialect] : examplesOf(*GetParam(), kSpellingsPerForm / 4)) {
    const std::string instruction = instructionFor(*spelling);
    for (const Dialect other : targets()) {
      comparison.add({95, other.target}, instruction);
      if (other.target != dialect.target || other.version == dialect.version) continue;
      constexpr std::array kLastMinors{65, 78, 88};
      const bool isFirstMinor = dialect.version % 10 == 0;
      comparison.add(
          {isFirstMinor ? kLastMinors.at((dialect.version / 10) - 7) : dialect.version - 1, other.target},
          instruction);
    }
  }
  // With no complaint at all ptxas would go on to generate code, which is slow and is tested above.
  for (const Dialect other : targets()) comparison.add({95, other.target}, "add.s32 r0, r0;");
  EXPECT_GT(comparison.expectAgreement(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Ptxas, Forms, ::testing::ValuesIn(families().begin(), families().end()),
                         [](const auto& test) { return std::string(test.param->name); });

TEST(Ptxas, GatesSpecialRegistersAlike) {
  Comparison comparison;
  for (const SpecialRegister& special : specialRegisters()) {
    std::string name(special.name.substr(0, special.name.find('<')));
    if (name != special.name) name += '1';
    const std::string instruction =
        fmt::format("mov.{} {}, {};", info(special.type).name, registerFor(special.type, 0), name);
    for (const Dialect dialect : targets()) {
      comparison.add(dialect, instruction);
      comparison.add({95, dialect.target}, instruction);
    }
  }
  EXPECT_GT(comparison.expectAgreement(), 0U);
}

}  // namespace
}  // namespace nogpu::ptx::testing
