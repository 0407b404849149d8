// spcompress and spdecompress, against the ISA's descriptions.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "../spellings.hpp"
#include "formats.hpp"
#include "gpu.hpp"
#include "model.hpp"

namespace nogpu::ptx::testing {
namespace {

using Words = std::vector<std::uint32_t>;
constexpr unsigned kThreads = 256;
constexpr unsigned kWordsPerThread = 256;

unsigned fieldOf(const std::uint32_t* words, unsigned index, unsigned bits) {
  return truncated(words[index * bits / 32] >> (index * bits % 32), bits);
}

// A thread's words hold all the operands in order. Gives them as they are after the instruction.
Words run(const Example& example, const Words& words) {
  std::string loads =
      fmt::format(".reg .b32 x<{}>; mad.wide.u32 in, tid, {}, in;", kWordsPerThread, 4 * kWordsPerThread);
  std::string stores;
  std::vector<std::string> operands;
  unsigned next = 0;
  for (const OperandRule& rule : example.spelling->operands) {
    std::vector<std::string> names;
    for (; names.size() < std::max(rule.count, 1U); ++next) {
      names.push_back(fmt::format("x{}", next));
      loads += fmt::format("ld.global.b32 x{}, [in+{}];", next, 4 * next);
      if (rule.written) stores += fmt::format("st.global.b32 [in+{}], x{};", 4 * next, next);
    }
    operands.push_back(rule.count == 0 ? names[0] : fmt::format("{{{}}}", fmt::join(names, ", ")));
  }
  const DeviceBytes memory(words);
  LoadedModule(kernelText(example.dialect, fmt::format("{}{} {};{}", loads, example.spelling->text,
                                                       fmt::join(operands, ", "), stores)))
      .run(1, kThreads, {memory.address(), 0});
  return memory.read<std::uint32_t>();
}

class Sparse : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!isTestedHere({107, machine::Target::Kind::Exact})) GTEST_SKIP() << "tested under the rubin profile";
    std::ranges::generate(words_, std::mt19937(1));
  }

  // The long ones only repeat, and are slow to compile.
  static std::vector<Example> examplesFor(std::string_view opcode) {
    auto examples = examplesOf(familyNamed("sparse"), 1000);
    std::erase_if(examples, [&](const Example& example) {
      return example.spelling->opcode != opcode ||
             example.spelling->oneOf({"x2", opcode == "spcompress" ? "x8" : "x1"}).empty();
    });
    EXPECT_GE(examples.size(), 8U);
    return examples;
  }

  Words words_ = Words(kThreads * kWordsPerThread);
};

// The least is kept first.
std::pair<double, int> rankOf(Type type, unsigned bits, unsigned operation) {
  double value = isInteger(type) ? static_cast<double>(integerPartOf(type, bits)) : decode(type, bits);
  if (std::isnan(value)) return {-INFINITY, -1};
  if (operation % 2 == 1) value = std::abs(value);
  if (operation < 2) value = -value;
  return {value, std::signbit(value) ? 0 : 1};
}

TEST_F(Sparse, CompressKeepsTwoOfEachFour) {
  using enum Type;
  for (const Example& example : examplesFor("spcompress")) {
    const auto& rules = example.spelling->operands;
    const unsigned bits = bitsOf(example.spelling->types[0]);
    const unsigned indexBits = example.spelling->has("b2") ? 2 : 4;
    const std::vector types =
        bits == 8 ? std::vector{U8, S8, E5m2, E4m3, E3m2, E2m3} : std::vector{F16, Bf16};
    const unsigned denseAt = rules[0].count + rules[1].count;
    for (unsigned thread = 0; thread < kThreads; ++thread)
      words_[(thread * kWordsPerThread) + denseAt + rules[2].count] = thread % (4 * types.size());
    const Words after = run(example, words_);
    for (unsigned thread = 0; thread < kThreads; ++thread) {
      const std::uint32_t* own = &after[thread * kWordsPerThread];
      const Type type = types[thread / 4 % types.size()];
      for (unsigned group = 0; group < rules[2].count * 8 / bits; ++group) {
        const auto element = [&](unsigned index) {
          return fieldOf(own + denseAt, (4 * group) + index, bits);
        };
        std::array order{0U, 1U, 2U, 3U};
        std::ranges::sort(order, {}, [&](unsigned index) {
          const unsigned used = type == E3m2 || type == E2m3 ? 0x3F : 0xFFFF;
          return std::pair(rankOf(type, element(index) & used, thread % 4), index);
        });
        std::sort(order.begin(), order.begin() + 2);
        for (unsigned kept = 0; kept < 2; ++kept) {
          ASSERT_EQ(fieldOf(own, (2 * group) + kept, indexBits), order[kept])
              << example.spelling->text << ' ' << thread;
          ASSERT_EQ(fieldOf(own + rules[0].count, (2 * group) + kept, bits), element(order[kept]));
        }
      }
    }
  }
}

TEST_F(Sparse, DecompressPlacesEachElementByItsIndex) {
  for (const Example& example : examplesFor("spdecompress")) {
    const Spelling& s = *example.spelling;
    const auto parts = split(s.text, '.');
    const auto ratio = split(parts[3], ':');
    const unsigned kept = std::stoi(std::string(ratio[2]));
    const unsigned dense = std::stoi(std::string(ratio[3]));
    const unsigned bits = bitsOf(s.types[0]);
    const Words after = run(example, words_);
    for (unsigned thread = 0; thread < kThreads; ++thread) {
      const std::uint32_t* own = &after[thread * kWordsPerThread];
      const std::uint32_t* indexes = own + s.operands[0].count;
      Words expected(s.operands[0].count * 32 / bits);
      for (unsigned source = 0; source < expected.size() / dense * kept; ++source) {
        const unsigned index = fieldOf(indexes, source, s.has("b2") ? 2 : 4);
        if (index < dense)
          expected[(source / kept * dense) + index] = fieldOf(indexes + s.operands[1].count, source, bits);
      }
      for (unsigned index = 0; index < expected.size(); ++index)
        ASSERT_EQ(fieldOf(own, index, bits), expected[index]) << s.text;
    }
  }
}

}  // namespace
}  // namespace nogpu::ptx::testing
