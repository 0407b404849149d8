// The instructions with two 16-bit sources, for some first sources against every second one. With
// NOGPU_TEST_EVERY_PAIR=1 it takes every first source too.

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "../spellings.hpp"
#include "gpu.hpp"
#include "model.hpp"
#include "pair_oracle.hpp"

namespace nogpu::ptx::testing {
namespace {

constexpr Dialect kDialect{95, {90}};
constexpr unsigned kSomeSources = 32;
constexpr unsigned kBlockSize = 256;

// One instruction, or all the comparisons of one type, each of which gives one bit of the result.
struct Operation {
  std::vector<std::shared_ptr<const Spelling>> spellings;
  bool highHalf = false;

  const Spelling& first() const { return *spellings.front(); }
  bool compares() const { return first().opcode == "setp"; }
};

bool takesTwoHalves(const Spelling& s) {
  const auto isHalf = [](const OperandRule& rule) { return bitsOf(elementOf(rule.type)) == 16; };
  // .rn changes nothing.
  return s.operands.size() == 3 && isHalf(s.operands[1]) && isHalf(s.operands[2]) && s.opcode != "set" &&
         !s.has("rn");
}

std::vector<Operation> operations() {
  std::vector<Operation> all;
  for (const std::string_view family : {"integer", "bits", "floating", "compare"}) {
    for (const auto& [spelling, dialect] : examplesOf(familyNamed(family), 256)) {
      if (!takesTwoHalves(*spelling) || !machine::ptxRunsOn(dialect.target, kDialect.target.sm)) continue;
      const auto alike = std::ranges::find_if(all, [&](const Operation& other) {
        return other.compares() && other.first().types == spelling->types &&
               other.first().has("ftz") == spelling->has("ftz");
      });
      (alike != all.end() ? *alike : all.emplace_back()).spellings.push_back(spelling);
      if (spelling->has("wide")) all.push_back({{spelling}, true});
    }
  }
  return all;
}

// A thread takes two adjacent second sources, and each 128 blocks take the next first source from `in`.
std::string kernelFor(const Operation& operation) {
  std::string body = R"(
    mov.u32 r9, %ctaid.x; shr.u32 r9, r9, 7; mad.wide.u32 in, r9, 2, in; ld.global.u16 h0, [in];
    cvt.u16.u32 h1, tid; add.u16 h1, h1, h1; add.u16 h2, h1, 1;
    mov.b32 r0, {h0, h0}; mov.b32 r1, {h1, h2}; mov.b32 r2, 0;)";
  const bool packed = isPacked(operation.first().types[0]);
  unsigned bit = 1;
  for (const auto& spelling : operation.spellings) {
    if (operation.compares()) {
      body += packed ? fmt::format("{} p0|p1, r0, r1;", spelling->text)
                     : fmt::format("{0} p0, h0, h1; {0} p1, h0, h2;", spelling->text);
      body += fmt::format("@p0 or.b32 r2, r2, {}; @p1 or.b32 r2, r2, {};", bit, bit << 16);
      bit *= 2;
    } else if (spelling->has("wide")) {
      body += fmt::format("{0} r3, h0, h1; {0} r4, h0, h2; prmt.b32 r2, r3, r4, {1};", spelling->text,
                          operation.highHalf ? 0x7632 : 0x5410);
    } else {
      body += packed ? fmt::format("{} r2, r0, r1;", spelling->text)
                     : fmt::format("{0} h3, h0, h1; {0} h4, h0, h2; mov.b32 r2, {{h3, h4}};", spelling->text);
    }
  }
  return kernelText(kDialect, body + "mad.wide.u32 out, tid, 4, out; st.global.b32 [out], r2;");
}

void computeExpected(const Operation& operation, std::uint16_t a, Row& expected) {
  computeRow(operation.first(), a, operation.highHalf, expected);
  if (!operation.compares()) return;
  std::array<std::uint16_t, 4> byRelation{};
  for (unsigned index = 0; index < operation.spellings.size(); ++index) {
    const auto truths = truthsOf(*operation.spellings[index]);
    for (unsigned relation = 0; relation < 4; ++relation)
      byRelation[relation] |= truths[relation] ? 1U << index : 0;
  }
  const auto [less, equal, greater, unordered] = byRelation;
  for (std::uint16_t& bits : expected)
    bits = bits == 1 ? less : (bits == 2 ? equal : (bits == 4 ? greater : unordered));
}

// Zeros, ones and the ends of both float formats, and then random ones.
std::vector<std::uint16_t> someFirstSources(std::mt19937_64& random) {
  std::vector<std::uint16_t> sources{0,      0x8000, 1,      0xFFFF, 0x3C00, 0xBF80,
                                     0x7BFF, 0x7F7F, 0x7C00, 0xFF80, 0x0400, 0x807F};
  while (sources.size() < kSomeSources) sources.push_back(random());
  return sources;
}

class EveryPair : public PortableTest {};

TEST_F(EveryPair, TheFastOracleAgreesWithTheModels) {
  std::mt19937_64 random(1);
  const auto expected = std::make_unique<Row>();
  for (const Operation& operation : operations()) {
    const Type type = elementOf(operation.first().types[0]);
    auto* arithmetic = isInteger(type) ? integerModel : floatingModel;
    auto* modelFor = operation.compares() ? compareModel : (isBits(type) ? bitsModel : arithmetic);
    for (const std::uint16_t a : someFirstSources(random)) {
      computeExpected(operation, a, *expected);
      const std::size_t index = random() % operation.spellings.size();
      const Model model = modelFor(*operation.spellings[index], random);
      std::vector<std::uint16_t> seconds = someFirstSources(random);
      for (int count = 0; count < 128; ++count)
        seconds.push_back(a ^ (random() & (random() % 2 == 0 ? 0x8FFF : 0xFFFF)));
      for (const std::uint16_t b : seconds) {
        const unsigned fast = operation.compares() ? ((*expected)[b] >> index) & 1 : (*expected)[b];
        ASSERT_EQ(fast, truncated(model.compute({a, b}).bits >> (operation.highHalf ? 16 : 0), 16))
            << fmt::format("{} of {:#x}, {:#x}", operation.spellings[index]->text, a, b);
      }
    }
  }
}

TEST_F(EveryPair, InstructionsAgreeWithTheFastOracle) {
  std::mt19937_64 random(2);
  const bool takesAll = std::getenv("NOGPU_TEST_EVERY_PAIR") != nullptr;
  const unsigned rowsAtOnce = takesAll ? 512 : kSomeSources;
  std::vector<std::uint16_t> all(kRowLength);
  std::iota(all.begin(), all.end(), 0);
  useContext();
  CUdeviceptr out = 0;
  require(cuMemAllocManaged(&out, rowsAtOnce * sizeof(Row), CU_MEM_ATTACH_GLOBAL));
  const auto* results = reinterpret_cast<const Row*>(out);
  const auto expected = std::make_unique<Row>();
  for (const Operation& operation : operations()) {
    const std::vector<std::uint16_t> firsts = takesAll ? all : someFirstSources(random);
    const DeviceBytes in(firsts);
    const LoadedModule module(kernelFor(operation));
    for (std::size_t row = 0; row < firsts.size(); ++row) {
      if (row % rowsAtOnce == 0)
        module.run(rowsAtOnce * kRowLength / 2 / kBlockSize, kBlockSize, {in.address() + (2 * row), out});
      const Row& actual = results[row % rowsAtOnce];
      computeExpected(operation, firsts[row], *expected);
      if (actual == *expected) continue;
      const std::size_t b = std::ranges::mismatch(actual, *expected).in1 - actual.begin();
      FAIL() << fmt::format("{} of {:#x}, {:#x} gave {:#x}, not {:#x}", operation.first().text, firsts[row],
                            b, actual[b], (*expected)[b]);
    }
    if (takesAll)
      fmt::print(stderr, "{} ({} spellings): every pair agrees\n", operation.first().text,
                 operation.spellings.size());
  }
  require(cuMemFree(out));
}

}  // namespace
}  // namespace nogpu::ptx::testing
