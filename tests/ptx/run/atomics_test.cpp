// Every atomic form. Each thread has a cell of its own, so that the old and the new value are both known.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "../spellings.hpp"
#include "formats.hpp"
#include "gpu.hpp"
#include "inputs.hpp"

namespace nogpu::ptx::testing {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kBlocks = 4;

struct Cell {
  using Value = std::array<std::uint64_t, 2>;
  Value memory;
  Value b;
  Value c;
  Value returned;
};

std::uint64_t updated(const Spelling& s, bool inShared, std::uint64_t old, std::uint64_t b) {
  const Type type = elementOf(s.types[0]);
  if (!isIntegerOrBits(type)) {
    const bool flushes = type == Type::F32 && !inShared && !s.has("noftz");
    const auto flush = [&](double value) { return flushes ? flushed(type, value) : value; };
    Real x(flush(decode(type, old)));
    Real y(flush(decode(type, b)));
    x.makeOdd((s.has("add")   ? mpfr_add
               : s.has("min") ? mpfr_min
                              : mpfr_max)(x.get(), x.get(), y.get(), MPFR_RNDZ));
    return encode(type, flush(decode(type, encode(type, x, MPFR_RNDN))));
  }
  const bool less = integerPartOf(type, old) < integerPartOf(type, b);
  if (s.has("min") || s.has("max")) return less == s.has("min") ? old : b;
  if (s.has("inc")) return old >= b ? 0 : old + 1;
  if (s.has("dec")) return old == 0 || old > b ? b : old - 1;
  if (s.has("and")) return old & b;
  if (s.has("or")) return old | b;
  return s.has("xor") ? old ^ b : truncated(Wide{old} + b, bitsOf(type));
}

std::string kernelFor(const Spelling& s, bool inShared) {
  const unsigned bits = bitsOf(s.types[0]);
  std::string body = fmt::format(
      ".reg .b{} x<24>; .reg .b128 q; mad.wide.u32 in, tid, {}, in; mov.u32 r0, %tid.x; mov.u64 d0, cells; "
      "mad.wide.u32 d0, r0, 16, d0;"
      "cvta.shared.u64 d1, d0; ld.global.b128 q, [in]; st.shared.b128 [d0], q;\n",
      bits, sizeof(Cell));
  std::array<std::vector<std::string>, 3> names;
  std::string stores;
  for (unsigned which = 0; which < 3; ++which) {
    for (unsigned index = 0; index < s.vectorLength; ++index) {
      const std::string& name = names[which].emplace_back(fmt::format("x{}", (8 * which) + index));
      const unsigned offset = (16 * (which + 1)) + (index * bits / 8);
      if (which < 2) body += fmt::format("ld.global.b{} {}, [in+{}];\n", bits, name, offset);
      if (which == 2) stores += fmt::format("st.global.b{} [in+{}], {};\n", bits, offset, name);
    }
  }
  const auto operand = [&](unsigned which) {
    return s.vectorLength == 1 ? names[which][0] : fmt::format("{{{}}}", fmt::join(names[which], ", "));
  };
  const std::string_view address = !inShared ? "in" : s.space == StateSpace::Shared ? "d0" : "d1";
  body += fmt::format("createpolicy.fractional.L2::evict_last.b64 d2; {} {}[{}], {}{}{};\n{}{}", s.text,
                      s.opcode == "atom" ? operand(2) + ", " : "", address, operand(0),
                      s.has("cas") ? ", " + operand(1) : "", s.has("L2::cache_hint") ? ", d2" : "",
                      s.opcode == "atom" ? stores : "",
                      inShared ? "ld.shared.b128 q, [d0]; st.global.b128 [in], q;" : "");
  return kernelText({95, {90}}, body, fmt::format(".shared .align 16 .b8 cells[{}];", 16 * kThreads));
}

void testAtomic(const Spelling& s, bool inShared, std::mt19937_64& random) {
  const Type element = s.types[0] == Type::B128 ? Type::B64 : elementOf(s.types[0]);
  const unsigned bits = bitsOf(element);
  const unsigned count = s.vectorLength * bitsOf(s.types[0]) / bits;
  const auto get = [&](const Cell::Value& value, unsigned index) {
    return truncated(value[index * bits / 64] >> (index * bits % 64), bits);
  };
  const std::vector<Sources> inputs = inputsFor(std::array{element, element});
  std::vector<Cell> cells(kBlocks * kThreads);
  for (std::size_t thread = 0; thread < cells.size(); ++thread) {
    Cell& cell = cells[thread];
    for (unsigned index = 0; index < 128 / bits; ++index) {
      // The edge values come first.
      const Sources& row = inputs[(thread + (index * 601)) % 2400];
      cell.memory[index * bits / 64] |= row[0] << (index * bits % 64);
      cell.b[index * bits / 64] |= row[1] << (index * bits % 64);
    }
    if (s.has("cas") && thread % 2 == 0) cell.b = cell.memory;
    cell.c = {random(), random()};
  }
  const DeviceBytes memory(cells);
  LoadedModule(kernelFor(s, inShared)).run(kBlocks, kThreads, {memory.address(), 0});
  const auto results = memory.read<Cell>();
  for (std::size_t thread = 0; thread < cells.size(); ++thread) {
    const Cell& cell = cells[thread];
    const bool equal = count == 1 ? get(cell.memory, 0) == get(cell.b, 0) : cell.memory == cell.b;
    for (unsigned index = 0; index < 128 / bits; ++index) {
      const std::uint64_t old = get(cell.memory, index);
      std::uint64_t expected = old;
      if (index < count && s.has("cas")) {
        if (equal) expected = get(cell.c, index);
      } else if (index < count) {
        expected = s.has("exch") ? get(cell.b, index) : updated(s, inShared, old, get(cell.b, index));
      }
      const std::uint64_t actual = get(results[thread].memory, index);
      if (element == Type::F64 && std::isnan(decode(element, expected)) &&
          std::isnan(decode(element, actual)))
        continue;
      ASSERT_EQ(actual, expected) << fmt::format("{} of {:#x} and {:#x}, in shared memory: {}", s.text, old,
                                                 get(cell.b, index), inShared);
      if (index < count && s.opcode == "atom") ASSERT_EQ(get(results[thread].returned, index), old) << s.text;
    }
  }
}

class Atomics : public PortableTest {};

TEST_F(Atomics, EveryFormUpdatesItsCellAndNoOther) {
  std::mt19937_64 random(1);
  for (const Example& example : examplesOf(familyNamed("atomics"), 12)) {
    const Spelling& s = *example.spelling;
    if (s.opcode != "atom" && s.opcode != "red") continue;
    const bool mayBeEither =
        s.space == StateSpace::Generic && s.vectorLength == 1 && !s.has("L2::cache_hint");
    testAtomic(s, s.space == StateSpace::Shared || (mayBeEither && random() % 2 == 0), random);
  }
}

// These have no counterpart on the processor, and are loops around a compare-and-swap.
TEST_F(Atomics, LoseNoUpdateUnderContention) {
  const DeviceBytes out(32);
  LoadedModule(kernelText({95, {90}}, R"(
    .reg .b128 seen, wanted, got;
    mov.b32 r2, 0x3C003C00; red.global.add.noftz.f16x2 [out], r2;
    mov.b16 h0, 0x3C00; atom.add.noftz.f16 h1, [out+6], h0;
    atom.add.f32 r3, [out+8], 1.0;
    atom.global.inc.u32 r3, [out+12], 999;
    mov.b128 got, {0, 0};
  retry:
    mov.b128 seen, got; mov.b128 {d0, d1}, seen; add.u64 d2, d0, 1; add.u64 d3, d1, 2; mov.b128 wanted, {d2, d3};
    atom.cas.b128 got, [out+16], seen, wanted; mov.b128 {d4, d5}, got; setp.ne.u64 p0, d4, d0; @p0 bra retry;)"))
      .run(16, 128, {0, out.address()});
  EXPECT_EQ(out.read<std::uint32_t>(),
            (std::vector<std::uint32_t>{0x68006800, 0x68000000, 0x45000000, 48, 2048, 0, 4096, 0}));
}

}  // namespace
}  // namespace nogpu::ptx::testing
