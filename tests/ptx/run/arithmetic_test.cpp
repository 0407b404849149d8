// Runs the forms that only touch registers, and compares every bit with the models.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "../spellings.hpp"
#include "gpu.hpp"
#include "inputs.hpp"

namespace nogpu::ptx::testing {
namespace {

constexpr std::size_t kInstructionsPerKernel = 16;
constexpr unsigned kBlockSize = 128;

struct Case {
  Example example;
  Model model;

  const Spelling& spelling() const { return *example.spelling; }

  std::vector<Type> sourceTypes() const {
    std::vector<Type> types;
    for (const OperandRule& rule : std::span(spelling().operands).subspan(1)) {
      if (!rule.optional || model.usesOptionalOperand)
        types.insert(types.end(), std::max(rule.count, 1U), rule.type);
    }
    return types;
  }

  bool hasSecondResult() const {
    const Spelling& s = spelling();
    return s.operands[0].mayPair && s.types[0] != Type::F16 && s.types[0] != Type::Bf16;
  }

  // Source N is in the registers numbered N, and the results are in those numbered 8 and 9.
  std::string instruction() const {
    const auto& rules = spelling().operands;
    if (rules[1].count == 4)
      return fmt::format("{} {}, {{r0, r1, r2, r3}}, r4;", spelling().text, registerFor(rules[0].type, 8));
    std::vector<std::string> operands;
    for (std::size_t index = 0; index <= sourceTypes().size(); ++index) {
      const std::string name = registerFor(rules[index].type, index == 0 ? 8 : index - 1);
      operands.push_back(model.constants[index].empty() ? model.prefixes[index] + name + model.suffixes[index]
                                                        : model.constants[index]);
    }
    if (hasSecondResult()) operands[0] += "|p9";
    return fmt::format("{} {};", spelling().text, fmt::join(operands, ", "));
  }
};

// Columns of 64-bit words: the sources, then the carry. Each instruction writes one column and its flags.
std::string kernelFor(std::span<const Case> cases, std::size_t rows) {
  std::string body = "mad.wide.u32 in, tid, 8, in; mad.wide.u32 out, tid, 8, out; mov.u32 r10, 0;\n";
  for (std::size_t source = 0; source < Sources().size(); ++source) {
    body += fmt::format(
        "ld.global.u64 d{0}, [in+{1}]; cvt.u32.u64 r{0}, d{0}; cvt.u16.u64 h{0}, d{0}; cvt.u8.u64 c{0}, "
        "d{0}; setp.ne.u64 p{0}, d{0}, 0;\n",
        source, 8 * source * rows);
  }
  for (std::size_t index = 0; index < cases.size(); ++index) {
    const Case& test = cases[index];
    const Type type = test.spelling().operands[0].type;
    body += fmt::format("add.cc.u32 r9, r5, -1;\n{}\n", test.instruction());
    if (test.spelling().has("cc")) body += "addc.u32 r9, 0, 0; setp.ne.u32 p9, r9, 0;\n";
    if (test.spelling().has("cc") || test.hasSecondResult())
      body += fmt::format("@p9 or.b32 r10, r10, {};\n", 1U << index);
    body += type == Type::Pred ? "selp.u64 d9, 1, 0, p8;"
                               : fmt::format("cvt.u64.u{} d9, {};", bitsOf(type), registerFor(type, 8));
    body += fmt::format(" st.global.u64 [out+{}], d9;\n", 8 * (index + 1) * rows);
  }
  body += "st.global.u32 [out], r10;";
  return kernelText({95, cases[0].example.dialect.target}, body);
}

void expectModelled(const Case& test, const std::vector<Sources>& inputs, const std::uint64_t* results,
                    const std::uint64_t* flags, unsigned flagBit) {
  const bool hasFlag = test.spelling().has("cc") || test.hasSecondResult();
  for (std::size_t row = 0; row < inputs.size(); ++row) {
    const Outcome actual{results[row], ((flags[row] >> flagBit) & 1) != 0};
    const Outcome expected = test.model.compute ? test.model.compute(inputs[row]) : Outcome{};
    if (test.model.compute && actual.bits == expected.bits && (!hasFlag || actual.flag == expected.flag))
      continue;
    if (test.model.allows && test.model.allows(inputs[row], actual.bits)) continue;
    ADD_FAILURE() << fmt::format("{} of {:#x} gave {:#x} and {}, not {:#x} and {}", test.instruction(),
                                 fmt::join(inputs[row], ", "), actual.bits, actual.flag, expected.bits,
                                 expected.flag);
    return;
  }
}

void runAlike(std::span<const Case> cases, const std::vector<Sources>& inputs) {
  std::vector<std::uint64_t> columns;
  for (std::size_t source = 0; source < Sources().size(); ++source) {
    for (const Sources& row : inputs) columns.push_back(row[source]);
  }
  const DeviceBytes in(columns);
  for (; !cases.empty(); cases = cases.subspan(std::min(cases.size(), kInstructionsPerKernel))) {
    const auto batch = cases.first(std::min(cases.size(), kInstructionsPerKernel));
    const DeviceBytes out(8 * (batch.size() + 1) * inputs.size());
    SCOPED_TRACE(batch[0].instruction());
    LoadedModule(kernelFor(batch, inputs.size()))
        .run(inputs.size() / kBlockSize, kBlockSize, {in.address(), out.address()});
    const auto results = out.read<std::uint64_t>();
    for (std::size_t index = 0; index < batch.size(); ++index) {
      expectModelled(batch[index], inputs, &results[(index + 1) * inputs.size()], results.data(), index);
    }
  }
}

void testFamily(std::string_view name, Model (*modelFor)(const Spelling&, std::mt19937_64&),
                std::size_t spellingsPerForm) {
  const Family& family = familyNamed(name);
  if (std::getenv("NOGPU_TEST_EVERY_SPELLING") != nullptr) spellingsPerForm = 1 << 20;
  std::mt19937_64 random(1);
  std::map<std::pair<std::string, std::vector<Type>>, std::vector<Case>> alike;
  for (const Example& example : examplesOf(family, spellingsPerForm)) {
    const Spelling& spelling = *example.spelling;
    if (!isTestedHere(example.dialect.target) || spelling.vectorLength > 1 || spelling.types[0] == Type::B128)
      continue;
    // Tested with random tables.
    for (int copy = 0; copy < (spelling.opcode == "lop3" ? 16 : 1); ++copy) {
      const Case test{example, modelFor(spelling, random)};
      alike[{targetName(example.dialect.target), test.sourceTypes()}].push_back(test);
    }
  }
  if (alike.empty()) GTEST_SKIP() << "none of these forms is left to this profile";
  for (const auto& [key, cases] : alike) runAlike(cases, inputsFor(key.second));
}

TEST(Arithmetic, Integers) { testFamily("integer", integerModel, 64); }
TEST(Arithmetic, BitFields) { testFamily("bits", bitsModel, 64); }
TEST(Arithmetic, Video) { testFamily("video", videoModel, 96); }
TEST(Arithmetic, FloatingPoint) { testFamily("floating", floatingModel, 64); }
TEST(Arithmetic, Comparisons) { testFamily("compare", compareModel, 14); }
TEST(Arithmetic, Conversions) { testFamily("convert", convertModel, 48); }

TEST(Arithmetic, ApproximationsAcrossAllFloats) {
  if (!isTestedHere({75})) GTEST_SKIP();
  std::vector<Sources> inputs(1 << 18);
  for (std::uint64_t row = 0; row < inputs.size(); ++row)
    inputs[row][0] = (row << 14) | (row * 40503 % (1 << 14));
  std::mt19937_64 random(1);
  std::vector<Case> cases;
  for (const Example& example : examplesOf(familyNamed("floating"), 64)) {
    const Spelling& s = *example.spelling;
    if (s.has("approx") && s.types[0] == Type::F32 && s.operands.size() == 2)
      cases.push_back({example, floatingModel(s, random)});
  }
  runAlike(cases, inputs);
}

// These find their rounding error by further arithmetic, which must not underflow or overflow unnoticed.
TEST(Arithmetic, DirectedDoublesAcrossAllExponents) {
  if (!isTestedHere({75})) GTEST_SKIP();
  std::mt19937_64 random(1);
  const auto number = [&] {
    const std::uint64_t fewBits = ((random() << (random() % 64)) + (random() % 3) - 1) >> 12;
    return random() % 2 == 0 ? random() : (random() << 52) | fewBits;
  };
  std::vector<Sources> inputs(1 << 16);
  for (Sources& row : inputs) {
    row = {number(), number(), number()};
    const auto product =
        std::bit_cast<std::uint64_t>(-std::bit_cast<double>(row[0]) * std::bit_cast<double>(row[1]));
    // An addend that cancels the product, or overlaps its low half.
    if (random() % 4 != 0) row[2] = product + (random() % 3) - 1 - (random() % 2 == 0 ? 0 : random() >> 5);
    if (std::ranges::any_of(row, [](std::uint64_t bits) { return std::isnan(std::bit_cast<double>(bits)); }))
      row = {};
  }
  std::vector<Case> cases;
  for (const Example& example : examplesOf(familyNamed("floating"), 64)) {
    const Spelling& s = *example.spelling;
    if (s.types[0] == Type::F64 && s.opcode != "mad" && !s.oneOf({"rz", "rm", "rp"}).empty())
      cases.push_back({example, floatingModel(s, random)});
  }
  runAlike(cases, inputs);
}

// The lowering has a short cut for a saturated factor and a large addend, which is how expf begins.
TEST(Arithmetic, DirectedFmaOfASaturatedValue) {
  if (!isTestedHere({75})) GTEST_SKIP();
  const std::vector<Sources> inputs = inputsFor(std::array{Type::F32});
  const DeviceBytes in(inputs);
  const DeviceBytes out(8 * inputs.size());
  std::mt19937_64 random(1);
  Spelling saturate{"cvt.sat.f32.f32"};
  resolveSpelling(saturate, {95, {75}});
  const Model first = convertModel(saturate, random);
  for (const std::string_view rounding : {"rm", "rp", "rz"}) {
    Spelling fma{fmt::format("fma.{}.f32", rounding)};
    resolveSpelling(fma, {95, {75}});
    const Model second = floatingModel(fma, random);
    for (const auto [b, c] : {std::pair(0x437C0000U, 0x4B400001U),
                              {0xC0400000, 0x41000000},
                              {0x3F800000, 0xC0800000},
                              {0x437C0000, 0x3DCCCCCD}}) {
      const std::string body = fmt::format(
          "mad.wide.u32 in, tid, {0}, in; mad.wide.u32 out, tid, 8, out; ld.global.f32 r2, [in]; "
          "cvt.sat.f32.f32 r3, r2;"
          "mov.f32 r5, 0f{2:08X}; {1} r4, r3, r5, 0f{3:08X}; st.global.f32 [out], r4;",
          sizeof(Sources), fma.text, b, c);
      LoadedModule(kernelText({95, {75}}, body))
          .run(inputs.size() / kBlockSize, kBlockSize, {in.address(), out.address()});
      const auto results = out.read<std::uint64_t>();
      for (std::size_t row = 0; row < inputs.size(); ++row) {
        ASSERT_EQ(results[row], second.compute({first.compute(inputs[row]).bits, b, c}).bits)
            << body << inputs[row][0];
      }
    }
  }
}

}  // namespace
}  // namespace nogpu::ptx::testing
