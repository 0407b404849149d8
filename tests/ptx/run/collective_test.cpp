// Operations across a warp or a block, against the ISA's pseudo-code.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "../spellings.hpp"
#include "formats.hpp"
#include "gpu.hpp"
#include "inputs.hpp"

namespace nogpu::ptx::testing {
namespace {

constexpr unsigned kWarps = 96;

struct Lane {
  std::uint64_t value;
  std::uint32_t b;
  std::uint32_t c;
  std::uint32_t members;  // 0 for a lane that exits first
  std::uint32_t result;
  std::uint64_t flag;
};
using Warp = std::span<const Lane, 32>;

// The flag is the instruction's predicate result. Nothing is expected of a shuffle from a lane that takes no
// part.
std::optional<Outcome> shuffled(const Spelling& s, Warp warp, int lane) {
  const int b = warp[lane].b & 31;
  const int segment = (warp[lane].c >> 8) & 31;
  const int last = (lane & segment) | (warp[lane].c & 31 & ~segment);
  int source = (lane & segment) | (b & ~segment);
  if (s.has("up")) source = lane - b;
  if (s.has("down")) source = lane + b;
  if (s.has("bfly")) source = lane ^ b;
  const bool valid = s.has("up") ? source >= last : source <= last;
  if (!valid) source = lane;
  if (warp[source].members != warp[lane].members) return std::nullopt;
  return Outcome{truncated(warp[source].value, 32), valid};
}

std::uint64_t reduced(const Spelling& s, const std::vector<std::uint64_t>& values) {
  if (s.types[0] == Type::F32) {
    Real best(NAN);
    for (const std::uint64_t bits : values) {
      const double value = decode(Type::F32, bits);
      if (std::isnan(value) && s.has("NaN")) return encode(Type::F32, NAN);
      (s.has("min") ? mpfr_min : mpfr_max)(best.get(), best.get(),
                                           Real(s.has("abs") ? std::abs(value) : value).get(), MPFR_RNDN);
    }
    return encode(Type::F32, best, MPFR_RNDN);
  }
  Wide total = integerPartOf(s.types[0], values[0]);
  for (const std::uint64_t bits : std::span(values).subspan(1)) {
    const Wide value = integerPartOf(s.types[0], bits);
    if (s.has("add")) total += value;
    if (s.has("and")) total &= value;
    if (s.has("or")) total |= value;
    if (s.has("xor")) total ^= value;
    if (s.has("min") || s.has("max")) total = (value < total) == s.has("min") ? value : total;
  }
  return truncated(total, 32);
}

std::optional<Outcome> expectedOf(const Spelling& s, Warp warp, unsigned lane) {
  if (s.opcode == "shfl") return shuffled(s, warp, lane);
  std::vector<std::uint64_t> values;
  std::uint32_t present = 0;
  std::uint32_t odd = 0;
  std::uint32_t equal = 0;
  for (unsigned other = 0; other < 32; ++other) {
    if (warp[other].members != warp[lane].members) continue;
    values.push_back(truncated(warp[other].value, 32));
    present |= 1U << other;
    odd |= (warp[other].value & 1) << other;
    if (truncated(warp[other].value ^ warp[lane].value, bitsOf(s.types[0])) == 0) equal |= 1U << other;
  }
  if (s.opcode == "redux") return Outcome{reduced(s, values)};
  if (s.opcode == "match")
    return s.has("any") ? Outcome{equal} : Outcome{equal == present ? present : 0, equal == present};
  // Any one lane may be elected. docs/numerics.md says that it is the lowest.
  const unsigned lowest = std::countr_zero(present);
  if (s.opcode == "elect") return Outcome{lowest, lane == lowest};
  if (s.has("ballot")) return Outcome{odd};
  return Outcome{0, s.has("any") ? odd != 0 : odd == present || (s.has("uni") && odd == 0)};
}

std::string operandsFor(const Spelling& s) {
  if (s.opcode == "shfl") return "r8|p8, r0, r2, r3, r4";
  if (s.opcode == "vote") return s.has("ballot") ? "r8, p0, r4" : "p8, p0, r4";
  if (s.opcode == "elect") return "r8|p8, r4";
  return fmt::format("r8{}, {}, r4", s.opcode == "match" && s.has("all") ? "|p8" : "",
                     registerFor(s.types[0], 0));
}

std::vector<Lane> randomLanes(Type type, std::mt19937_64& random) {
  const std::vector<Sources> inputs = inputsFor(std::array{type == Type::F32 ? type : Type::B64});
  std::vector<Lane> lanes;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    // The whole warp, two halves that meet apart, or a warp of which some lanes have exited.
    const std::uint32_t some = warp % 3 == 0 ? ~0U : random();
    const std::size_t variety = std::array{1, 2, 24, 2000}[warp % 4];
    const std::size_t first = warp % 8 < 4 ? 0 : random() % 24;
    for (unsigned lane = 0; lane < 32; ++lane) {
      const bool among = ((some >> lane) & 1) != 0;
      const std::uint32_t members = warp % 3 == 2 ? (among ? ~0U : 0) : (among ? some : ~some);
      const auto clamp = static_cast<std::uint32_t>(warp % 2 == 0 ? random() : 31);
      lanes.push_back(
          {inputs[first + (random() % variety)][0], static_cast<std::uint32_t>(random()), clamp, members});
    }
  }
  return lanes;
}

TEST(Collectives, WarpOperations) {
  std::mt19937_64 random(1);
  int tested = 0;
  for (const Example& example : examplesOf(familyNamed("collective"), 64)) {
    const Spelling& s = *example.spelling;
    if (s.opcode.starts_with("bar") || !s.has("sync") || !isTestedHere(example.dialect.target)) continue;
    ++tested;
    const std::vector<Lane> lanes = randomLanes(s.types[0], random);
    const DeviceBytes memory(lanes);
    const std::string body = fmt::format(
        "mad.wide.u32 in, tid, {}, in; ld.global.u64 d0, [in]; ld.global.v2.u32 {{r2, r3}}, [in+8]; "
        "ld.global.u32 r4, [in+16];"
        "setp.eq.u32 p1, r4, 0; @p1 exit; cvt.u32.u64 r0, d0; and.b32 r1, r0, 1; setp.ne.u32 p0, r1, 0; "
        "mov.b32 r8, 0; mov.pred p8, 0;"
        "{} {}; st.global.u32 [in+20], r8; @p8 st.global.u32 [in+24], 1;",
        sizeof(Lane), s.text, operandsFor(s));
    LoadedModule(kernelText({95, example.dialect.target}, body)).run(kWarps / 2, 64, {memory.address(), 0});
    const auto results = memory.read<Lane>();
    for (unsigned thread = 0; thread < lanes.size(); ++thread) {
      if (lanes[thread].members == 0) continue;
      const auto expected = expectedOf(s, Warp(&lanes[thread / 32 * 32], 32), thread % 32);
      if (!expected) continue;
      ASSERT_EQ(results[thread].result, expected->bits) << s.text << " in thread " << thread;
      ASSERT_EQ(results[thread].flag != 0, expected->flag) << s.text << " in thread " << thread;
    }
  }
  if (tested == 0) GTEST_SKIP();
}

class Meetings : public PortableTest {
 protected:
  // The body leaves each thread's result in r8.
  template <typename Expected>
  static void expectResults(unsigned threads, const std::string& body, const Expected& expected,
                            Dialect dialect = {95, {90}}) {
    const DeviceBytes out(4 * threads);
    LoadedModule(kernelText(dialect, body + "mad.wide.u32 out, tid, 4, out; st.global.u32 [out], r8;",
                            ".shared .u32 box[128];"))
        .run(1, threads, {0, out.address()});
    const auto results = out.read<std::uint32_t>();
    for (unsigned thread = 0; thread < threads; ++thread)
      ASSERT_EQ(results[thread], expected(thread)) << body << " in thread " << thread;
  }
};

TEST_F(Meetings, TwoLanesShuffleInABranchAndThenTheWholeWarpDoes) {
  expectResults(32,
                "add.u32 r8, tid, 100; and.b32 r2, tid, 15; setp.ne.u32 p0, r2, 0; @p0 bra joined; "
                "shfl.sync.bfly.b32 r8, r8, 16, 31, 0x00010001;"
                "joined: shfl.sync.bfly.b32 r8, r8, 1, 31, -1;",
                [](unsigned lane) { return 100 + (lane % 16 == 1 ? lane ^ 17 : lane ^ 1); });
}

TEST_F(Meetings, AShuffleWaitsForALaneThatLoops) {
  expectResults(32,
                "mov.u32 r8, 0; setp.ne.u32 p0, tid, 5; @p0 bra joined; again: red.shared.add.u32 [box], 1; "
                "add.u32 r8, r8, 1;"
                "setp.lt.u32 p1, r8, 100000; @p1 bra again; joined: shfl.sync.idx.b32 r8, r8, 5, 31, -1;",
                [](unsigned /*lane*/) { return 100000U; });
}

TEST_F(Meetings, TheFormsWithoutSyncTakeTheLanesThatAreThere) {
  expectResults(32,
                "mov.u32 r8, 0; setp.ge.u32 p0, tid, 8; @p0 bra joined; and.b32 r2, tid, 1; setp.eq.u32 p1, "
                "r2, 0; vote.ballot.b32 r3, !p1;"
                "shfl.bfly.b32 r4, tid, 3, 31; mad.lo.u32 r8, r4, 256, r3; joined:",
                [](unsigned lane) { return lane < 8 ? (256 * (lane ^ 3)) + 0xAA : 0; }, {50, {60}});
}

TEST_F(Meetings, ActivemaskSeesTheBranchAndThePartialWarp) {
  expectResults(40, "and.b32 r2, tid, 3; setp.eq.u32 p0, r2, 0; mov.u32 r8, 0; @p0 activemask.b32 r8;",
                [](unsigned thread) { return thread % 4 != 0 ? 0
                                             : thread < 32   ? 0x11111111U
                                                             : 0x11U; });
}

TEST_F(Meetings, BarriersReduce) {
  expectResults(
      100,
      "setp.lt.u32 p0, tid, 37; setp.lt.u32 p1, tid, 100; bar.red.popc.u32 r8, 0, !p0; bar.red.and.pred p2, "
      "1, p0;"
      "barrier.red.and.pred p3, 2, p1; bar.red.or.pred p4, 3, p0; barrier.red.or.aligned.pred p5, 15, !p1;"
      "@p2 add.u32 r8, r8, 100; @p3 add.u32 r8, r8, 200; @p4 add.u32 r8, r8, 400; @p5 add.u32 r8, r8, 800;",
      [](unsigned /*thread*/) { return 663U; });
}

TEST_F(Meetings, NamedBarriersPairProducersWithConsumers) {
  // Warps 2 and 3 each hand a value to warp 0 or 1, five times.
  expectResults(128, R"(
      and.b32 r2, tid, 63; mov.u32 r3, box; mad.lo.u32 r3, r2, 4, r3; shr.u32 r4, r2, 5; add.u32 r5, r4, 1; add.u32 r6, r4, 3;
      mov.u32 r8, 0; mov.u32 r7, 0; setp.ge.u32 p0, tid, 64;
    again:
      add.u32 r7, r7, 1; @p0 bra produce;
      bar.sync r5, 64; ld.shared.u32 r9, [r3]; bar.arrive r6, 64; add.u32 r8, r8, r9; bra next;
    produce:
      mul.lo.u32 r9, r7, tid; st.shared.u32 [r3], r9; barrier.arrive r5, 64; barrier.sync r6, 64;
    next:
      setp.lt.u32 p1, r7, 5; @p1 bra again;)",
                [](unsigned thread) { return thread < 64 ? 15 * (thread + 64) : 0; });
}

// The other three warps are held up before their product, and the first wipes the factors after its own.
TEST_F(Meetings, AGroupProductIsCompleteForAllFourWarpsAtOnce) {
  expectResults(128, R"(
      mov.u32 r3, box; mad.lo.u32 r4, tid, 4, r3; st.shared.u32 [r4], 0x01010101; bar.sync 0; fence.proxy.async;
      shr.u32 r3, r3, 4; cvt.u64.u32 d0, r3; mov.b32 r2, 0x01010101; setp.lt.u32 p0, tid, 32; @!p0 nanosleep.u32 2000000;
      wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {r8, r9, r10, r11}, {r2, r2, r2, r2}, d0, 0;
      wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; @p0 st.shared.u32 [r4], 0;)",
                [](unsigned /*thread*/) { return 32U; }, {95, {90, machine::Target::Kind::Exact}});
}

}  // namespace
}  // namespace nogpu::ptx::testing
