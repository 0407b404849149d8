// The matrix instructions, against products of whole matrices that are laid out as the ISA's formulas say.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "../spellings.hpp"
#include "formats.hpp"
#include "gpu.hpp"
#include "matrices.hpp"
#include "model.hpp"

namespace nogpu::ptx::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

std::vector<Example> examplesFor(std::string_view opcode, std::size_t limit) {
  auto examples = examplesOf(familyNamed("matrix"), limit);
  std::erase_if(examples, [&](const Example& example) {
    return example.spelling->opcode != opcode || !isTestedHere(example.dialect.target);
  });
  return examples;
}

std::string vectorOf(std::string_view prefix, unsigned first, unsigned count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (unsigned index = 0; index < count; ++index)
    names.push_back(fmt::format("{}{}", prefix, first + index));
  return fmt::format("{{{}}}", fmt::join(names, ", "));
}

// One block whose threads load their registers, run some text, and store the registers and the shared memory.
class Bench {
 public:
  static constexpr unsigned kThreadBytes = 640;

  Bench(unsigned threads, unsigned registerBits, std::size_t sharedBytes = 0)
      : shared(sharedBytes),
        threads_(threads),
        bits_(registerBits),
        memory_(std::size_t{threads} * kThreadBytes) {}

  // Gives the number of the first.
  unsigned allocate(unsigned count) { return std::exchange(count_, count_ + count); }
  void set(unsigned thread, unsigned first, unsigned position, unsigned bits, std::uint64_t value) {
    placeBits(memory_, (8 * thread * kThreadBytes) + (first * bits_) + position, bits, value);
  }
  std::uint64_t get(unsigned thread, unsigned first, unsigned position, unsigned bits) const {
    return bitsAt(memory_, (8 * thread * kThreadBytes) + (first * bits_) + position, bits);
  }

  // The registers are x0 onwards, and `base` is the address of the shared memory.
  void run(machine::Target target, std::string_view text) {
    const auto copyShared = [&](std::string_view name, std::string_view access) {
      return fmt::format(
          "shl.b32 r2, tid, 2; {0}: setp.ge.u32 p0, r2, {1}; @p0 bra {0}End; cvt.u64.u32 d0, r2; add.u64 d0, "
          "d0, out;"
          "add.u32 r3, r2, base; {2} add.u32 r2, r2, {3}; bra {0}; {0}End:\n",
          name, shared.size(), access, 4 * threads_);
    };
    const auto copyRegisters = [&](bool loads) {
      std::string lines;
      for (unsigned index = 0; index < count_; ++index) {
        lines += loads ? fmt::format("ld.global.b{} x{}, [in+{}];\n", bits_, index, index * bits_ / 8)
                       : fmt::format("st.global.b{} [in+{}], x{};\n", bits_, index * bits_ / 8, index);
      }
      return lines;
    };
    const std::string body = fmt::format(
        ".reg .b{} x<160>; .reg .b32 base; mov.u32 base, tile; mad.wide.u32 in, tid, {}, in;\n{}{}bar.sync "
        "0;\n{}\nbar.sync 0;\n{}{}",
        bits_, kThreadBytes, copyShared("fill", "ld.global.u32 r4, [d0]; st.shared.u32 [r3], r4;"),
        copyRegisters(true), text, copyRegisters(false),
        copyShared("drain", "ld.shared.u32 r4, [r3]; st.global.u32 [d0], r4;"));
    shared.resize(shared.size() + 4);
    const DeviceBytes registers(memory_);
    const DeviceBytes image(shared);
    LoadedModule(
        kernelText({95, target}, body, fmt::format(".shared .align 1024 .b8 tile[{}];", shared.size())))
        .run(1, threads_, {registers.address(), image.address()});
    memory_ = registers.read<std::uint8_t>();
    shared = image.read<std::uint8_t>();
  }

  Bytes shared;

 private:
  unsigned threads_;
  unsigned bits_;
  unsigned count_ = 0;
  Bytes memory_;
};

struct Place {
  unsigned row;
  unsigned column;
};

// The ISA's formulas, with what they have in common drawn out. Each further warp holds sixteen more rows.
Place placeInA(unsigned thread, unsigned index, unsigned rows, unsigned perRegister) {
  const unsigned halves = rows == 8 ? 1 : 2;
  const unsigned word = index / perRegister;
  return {(thread / 32 * 16) + (thread % 32 / 4) + (8 * (word % halves)),
          (thread % 4 * perRegister) + (index % perRegister) + (word / halves * 4 * perRegister)};
}

Place placeInB(unsigned lane, unsigned index, unsigned perRegister) {
  return {(lane % 4 * perRegister) + (index % perRegister) + (index / perRegister * 4 * perRegister),
          lane / 4};
}

Place placeInSums(unsigned thread, unsigned index) {
  return {(thread / 32 * 16) + (thread % 32 / 4) + ((index & 2) != 0 ? 8 : 0),
          (thread % 4 * 2) + (index & 1) + (index / 4 * 8)};
}

class ProductTest {
 public:
  ProductTest(const Example& example, std::uint64_t seed)
      : s_(*example.spelling),
        target_(example.dialect.target),
        shape_(shapeIn(s_)),
        threads_(shape_.m == 64 ? 128 : 32),
        random_(seed),
        sparse_(s_.text.find(".sp") != std::string::npos),
        bits_(s_.text.find("f8f6f4") != std::string::npos ? 8 : bitsOf(s_.types[1])),
        product_(randomMatrix(s_.types[1], shape_.m, shape_.k / (sparse_ ? 2 : 1), random_, seed % 3 == 0),
                 randomMatrix(s_.types[2], shape_.k, shape_.n, random_, seed % 3 == 0),
                 randomMatrix(s_.types[0], shape_.m, shape_.n, random_)),
        bench_(threads_, std::max(bits_, 32U), shape_.m == 64 ? kSharedBytes : 0) {}

  void runInWarp() {
    const std::string sums = hold(product_.c, placeInSums);
    std::vector operands{
        sums, holdA(),
        hold(product_.b, [&](unsigned lane, unsigned index) { return placeInB(lane, index, perRegister()); }),
        sums};
    if (sparse_) operands.push_back(holdMetadata());
    if (s_.has("block_scale")) {
      operands.push_back(holdScales(product_.aScales, 16));
      operands.push_back(holdScales(product_.bScales, 8));
    }
    runAndCheck(fmt::format("{} {};", s_.text, fmt::join(operands, ", ")));
  }

  void runInGroup() {
    const bool mayTranspose = bits_ == 16;
    const bool aInShared = random_() % 2 == 0;
    const bool aTransposed = mayTranspose && random_() % 2 == 0;
    const bool bTransposed = mayTranspose && random_() % 2 == 0;
    const bool adds = random_() % 4 != 0;
    std::vector<std::string> operands{hold(product_.c, placeInSums), aInShared ? "d1" : holdA(), "d2"};
    if (sparse_) operands.push_back(holdMetadata());
    operands.emplace_back("p1");
    if (!adds) std::ranges::fill(product_.c.codes, 0);
    for (int factor = 0; factor < 2 && s_.types[0] != Type::S32; ++factor) {
      operands.emplace_back(random_() % 2 == 0 ? "1" : "-1");
      product_.negated = product_.negated != (operands.back() == "-1");
    }
    if (mayTranspose && aInShared) operands.emplace_back(aTransposed ? "1" : "0");
    if (mayTranspose) operands.emplace_back(bTransposed ? "1" : "0");
    const std::uint64_t a = share(product_.a, true, aTransposed, 0);
    const std::uint64_t b = share(product_.b, false, bTransposed, kStartOfB);
    runAndCheck(fmt::format(
        "shr.u32 r5, base, 4; cvt.u64.u32 d3, r5; add.u64 d1, d3, {}; add.u64 d2, d3, {}; mov.pred p1, {:d}; "
        "fence.proxy.async;\n"
        "wgmma.fence.sync.aligned; {} {}; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
        a, b, adds, s_.text, fmt::join(operands, ", ")));
  }

 private:
  static constexpr unsigned kStartOfB = 10 * 1024;
  static constexpr unsigned kSharedBytes = 45 * 1024;

  unsigned perRegister() const { return std::max(32 / bits_, 1U); }

  template <typename Where>
  std::string hold(const Matrix& matrix, const Where& where) {
    const unsigned bits = &matrix == &product_.c ? bitsOf(matrix.type) : bits_;
    const unsigned count = matrix.codes.size() / threads_;
    const unsigned registers = count * bits / std::max(bits, 32U);
    const unsigned first = bench_.allocate(registers);
    const unsigned padding = matrix.type == Type::E2m1 && bits == 8 ? 2 : 0;
    for (unsigned thread = 0; thread < threads_; ++thread) {
      for (unsigned index = 0; index < count; ++index) {
        const auto [row, column] = where(thread, index);
        bench_.set(thread, first, index * bits, bits, matrix.at(row, column) << padding);
      }
    }
    return vectorOf("x", first, registers);
  }

  std::string holdA() {
    return hold(product_.a, [&](unsigned thread, unsigned index) {
      return placeInA(thread, index, shape_.m, perRegister());
    });
  }

  // Four bits describe each chunk of a row. Wider types have rows g and g + 8 in the halves of one thread's
  // word, and narrower ones in neighbouring threads.
  std::string holdMetadata() {
    const unsigned chunkLength = bits_ == 32 ? 2 : std::max(32 / bits_, 4U);
    const unsigned chunks = shape_.k / chunkLength;
    const unsigned holders = chunks / 4;
    const unsigned selector = random_() % (4 / holders);
    const unsigned word = bench_.allocate(1);
    for (unsigned row = 0; row < shape_.m; ++row) {
      for (unsigned chunk = 0; chunk < chunks; ++chunk) {
        const unsigned nibble =
            bits_ == 32 ? std::array{4, 14}[random_() % 2] : std::array{4, 8, 9, 12, 13, 14}[random_() % 6];
        for (unsigned kept = 0; kept < chunkLength / 2; ++kept) {
          const unsigned quarter = (nibble >> (kept * 4 / chunkLength * 2)) & 3;
          product_.columnOf.push_back((chunk * chunkLength) + (quarter * chunkLength / 4) +
                                      (chunkLength == 8 ? kept % 2 : 0));
        }
        const unsigned lower = row % 16 / 8;
        const unsigned member = bits_ >= 16 ? chunk / 4 : (chunk / 8 * 2) + lower;
        const unsigned position = bits_ >= 16 ? (16 * lower) + (chunk % 4 * 4) : chunk % 8 * 4;
        bench_.set((row / 16 * 32) + (row % 8 * 4) + (selector * holders) + member, word, position, 4,
                   nibble);
      }
    }
    return fmt::format("x{}, {}", word, selector);
  }

  std::string holdScales(std::vector<std::vector<double>>& scales, unsigned lines) {
    const unsigned count = s_.has("scale_vec::4X") ? 4 : s_.has("kind::mxf8f6f4") ? 1 : 2;
    const unsigned byte = random_() % (4 / count) * count;
    const unsigned thread = random_() % (32 / lines);
    const unsigned word = bench_.allocate(1);
    // Each factor alone would leave the range of a float.
    const unsigned lowest = s_.types[4] == Type::Ue4m3 ? 0x30 : lines == 16 ? 246 : 0;
    scales.resize(lines);
    for (unsigned line = 0; line < lines; ++line) {
      for (unsigned block = 0; block < count; ++block) {
        const unsigned code = lowest + (random_() % 9);
        scales[line].push_back(decode(s_.types[4], code));
        bench_.set((line % 8 * 4) + (thread * lines / 8) + (line / 8), word, 8 * (byte + block), 8, code);
      }
    }
    return fmt::format("x{}, {{{}, {}}}", word, byte, thread);
  }

  // Lays the matrix out by the ISA's table of canonical layouts, and gives its descriptor.
  std::uint64_t share(const Matrix& matrix, bool isA, bool transposed, unsigned start) {
    const unsigned lines = isA ? matrix.rows : matrix.columns;
    const unsigned depth = isA ? matrix.columns : matrix.rows;
    const unsigned unit = 128 / bits_;
    unsigned mode = random_() % 4;
    if (mode == 3 && !transposed && depth > 2 * unit) mode = 2;
    const unsigned width = std::array{1U, 8U, 4U, 2U}[mode];
    const unsigned atom = 128 * width;
    const unsigned leading = transposed && mode != 0 ? atom * depth / 8 : 128;
    const unsigned stride = mode == 0 ? 128 * depth / unit : atom;
    // A pattern may start off its boundary, and a step along K moves the start within it.
    const unsigned baseOffset = mode == 0 ? 0 : random_() % 2 * 3;
    start += (128 * baseOffset) + (mode == 1 && !transposed ? 64 * (random_() % 2) : 0);
    for (unsigned line = 0; line < lines; ++line) {
      for (unsigned k = 0; k < depth; ++k) {
        std::size_t bit = 8 * start;
        if (!transposed) {
          bit += (line % 8 * width * 128) + (line / 8 * 8 * stride) + (k % unit * bits_) +
                 (k / unit * (mode == 0 ? 8 * leading : 128));
        } else {
          bit +=
              (line % (unit * width) * bits_) + (line / (unit * width) * 8 * (mode == 0 ? stride : leading));
          bit += (k % 8 * width * 128) + (k / 8 * 8 * (mode == 0 ? leading : stride));
        }
        bit ^= (((bit / 1024) - baseOffset) % width) * 128;
        placeBits(bench_.shared, bit, bits_, isA ? matrix.at(line, k) : matrix.at(k, line));
      }
    }
    return (start / 16) | (leading / 16 << 16) | (std::uint64_t{stride / 16} << 32) |
           (std::uint64_t{baseOffset} << 49) | (std::uint64_t{mode} << 62);
  }

  void runAndCheck(const std::string& text) {
    SCOPED_TRACE(text.substr(text.size() - std::min<std::size_t>(text.size(), 160)));
    bench_.run(target_, text);
    Matrix d(s_.types[0], shape_.m, shape_.n);
    for (unsigned thread = 0; thread < threads_; ++thread) {
      for (unsigned index = 0; index < d.codes.size() / threads_; ++index) {
        const auto [row, column] = placeInSums(thread, index);
        d.at(row, column) = bench_.get(thread, 0, index * bitsOf(d.type), bitsOf(d.type));
      }
    }
    product_.expectResult(s_, d);
  }

  const Spelling& s_;
  machine::Target target_;
  Shape shape_;
  unsigned threads_;
  std::mt19937_64 random_;
  bool sparse_;
  unsigned bits_;  // that a factor's element takes
  ProductCase product_;
  Bench bench_;
};

bool usesQuadPairs(const Spelling& s) { return s.has("m8n8k4") && s.types[1] == Type::F16; }

void testQuadPairs(const Spelling& s, std::mt19937_64& random) {
  const bool aByRows = s.text.find("k4.row") != std::string::npos;
  const bool bByRows = s.text.find(".row.f") != std::string::npos;
  const auto placeOfSum = [](Type type, unsigned lane, unsigned i) {
    const unsigned high = lane < 16 ? 0 : 4;
    return type == Type::F16 ? Place{(lane % 4) + high, i}
                             : Place{(lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)};
  };
  Bench bench(32, 32);
  bench.allocate(20);
  std::vector<ProductCase> products;
  for (unsigned lane = 0; lane < 32; ++lane) {
    if (lane % 4 == 0 && lane < 16) {
      products.emplace_back(randomMatrix(Type::F16, 8, 4, random), randomMatrix(Type::F16, 4, 8, random),
                            randomMatrix(s.types[3], 8, 8, random));
    }
    const ProductCase& own = products[lane % 16 / 4];
    const unsigned high = lane < 16 ? 0 : 4;
    for (unsigned i = 0; i < 4; ++i) {
      bench.set(lane, 0, 16 * i, 16, aByRows ? own.a.at((lane % 4) + high, i) : own.a.at(i + high, lane % 4));
      bench.set(lane, 2, 16 * i, 16, bByRows ? own.b.at(lane % 4, i + high) : own.b.at(i, (lane % 4) + high));
    }
    for (unsigned i = 0; i < 8; ++i) {
      const auto [row, column] = placeOfSum(own.c.type, lane, i);
      bench.set(lane, 4, i * bitsOf(own.c.type), bitsOf(own.c.type), own.c.at(row, column));
    }
  }
  const unsigned bits = bitsOf(s.types[0]);
  bench.run({75}, fmt::format("{} {}, {{x0, x1}}, {{x2, x3}}, {};", s.text, vectorOf("x", 12, bits / 4),
                              vectorOf("x", 4, bitsOf(s.types[3]) / 4)));
  std::vector results(4, Matrix(s.types[0], 8, 8));
  for (unsigned index = 0; index < 256; ++index) {
    const auto [row, column] = placeOfSum(s.types[0], index / 8, index % 8);
    results[index / 8 % 16 / 4].at(row, column) = bench.get(index / 8, 12, index % 8 * bits, bits);
  }
  for (unsigned index = 0; index < 4; ++index) products[index].expectResult(s, results[index]);
}

TEST(Matrices, Mma) {
  std::mt19937_64 random(1);
  const auto examples = examplesFor("mma", 16);
  if (examples.empty()) GTEST_SKIP();
  for (const Example& example : examples) {
    if (usesQuadPairs(*example.spelling)) {
      testQuadPairs(*example.spelling, random);
    } else {
      ProductTest(example, random()).runInWarp();
    }
  }
}

TEST(Matrices, Wgmma) {
  std::mt19937_64 random(1);
  const auto examples = examplesFor("wgmma", 1);
  if (examples.empty()) GTEST_SKIP();
  for (const Example& example : examples) {
    const Spelling& s = *example.spelling;
    if (!s.has("mma_async")) continue;
    // The wide ones are slow to compile and to check.
    const unsigned n = shapeIn(s).n;
    const int runs = n <= 24 ? 3 : static_cast<int>(n == 96 || (n == 256 && s.types[1] == Type::F16));
    for (int run = 0; run < runs; ++run) ProductTest(example, random()).runInGroup();
  }
}

// Goes through memory, because the ISA does not say which thread holds what.
void testWmma(const Example& example, std::mt19937_64& random) {
  const Spelling& s = *example.spelling;
  const auto [m, n, k] = shapeIn(s);
  const bool ofHalves = s.types[2] == Type::None;
  const Type factor = ofHalves ? Type::F16 : s.types[1];
  const ProductCase product(randomMatrix(factor, m, k, random), randomMatrix(factor, k, n, random),
                            randomMatrix(s.types[ofHalves ? 1 : 3], m, n, random));
  Matrix d(s.types[0], m, n);
  constexpr unsigned kRegionBytes = 4096;
  Bench bench(32, 32, 4 * kRegionBytes);
  const std::string_view space = std::array{".shared", ".global", ""}[random() % 3];
  const std::string_view prefix = factor == Type::F64 ? "e" : "y";
  std::string text = fmt::format(".reg .b32 y<32>; .reg .f64 e<32>; cvt.u64.u32 d1, base; {}\n",
                                 space == ".shared" ? ""
                                 : space.empty()    ? "cvta.shared.u64 d1, d1;"
                                                    : "mov.u64 d1, out;");
  const std::array byRows{s.text.find("aligned.row") != std::string::npos,
                          s.text.find(".row.m") != std::string::npos, random() % 2 == 0, random() % 2 == 0};
  const std::array<const Matrix*, 4> matrices{&product.a, &product.b, &product.c, &d};
  std::array<std::string, 4> fragments;
  for (unsigned which = 0; which < 4; ++which)
    fragments[which] = vectorOf(prefix, 8 * which, s.operands[(which + 1) % 4].count);
  std::function<std::size_t(unsigned)> positionOf;
  for (unsigned which = 0; which < 4; ++which) {
    const Matrix& matrix = *matrices[which];
    const unsigned bits = bitsOf(matrix.type);
    const unsigned padding = random() % 2 * 256 / bits;
    const unsigned stride = (byRows[which] ? matrix.columns : matrix.rows) + padding;
    positionOf = [=, &matrix](unsigned index) {
      const unsigned row = index / matrix.columns;
      const unsigned column = index % matrix.columns;
      return (8 * which * kRegionBytes) +
             (bits * (byRows[which] ? (row * stride) + column : (column * stride) + row));
    };
    for (unsigned index = 0; index < matrix.codes.size(); ++index)
      placeBits(bench.shared, positionOf(index), bits, matrix.codes[index]);
    const std::string address = fmt::format("[d1+{}]", which * kRegionBytes);
    if (which == 3)
      text +=
          fmt::format("{} {}, {}, {}, {};\n", s.text, fragments[3], fragments[0], fragments[1], fragments[2]);
    text += fmt::format("wmma.{}.{}.sync.aligned.{}.m{}n{}k{}{}.{} {}, {}{};\n", which < 3 ? "load" : "store",
                        "abcd"[which], byRows[which] ? "row" : "col", m, n, k, space, info(matrix.type).name,
                        which < 3 ? fragments[which] : address, which < 3 ? address : fragments[which],
                        padding == 0 ? "" : fmt::format(", {}", stride));
  }
  // The bench copies shared memory back over the global image.
  if (space == ".global") text += "ret;";
  SCOPED_TRACE(text);
  bench.run(example.dialect.target, text);
  for (unsigned index = 0; index < d.codes.size(); ++index)
    d.codes[index] = bitsAt(bench.shared, positionOf(index), bitsOf(d.type));
  product.expectResult(s, d);
}

TEST(Matrices, Wmma) {
  std::mt19937_64 random(1);
  const auto examples = examplesFor("wmma", 48);
  if (examples.empty()) GTEST_SKIP();
  for (const Example& example : examples) {
    if (example.spelling->has("mma")) testWmma(example, random);
  }
}

// Programs index accumulators on the assumption that they are two of mma's tiles, side by side.
TEST(Matrices, WmmaAccumulatorsLieAsThoseOfMma) {
  if (!isTestedHere({80})) GTEST_SKIP();
  Bench bench(32, 32, 1024);
  bench.allocate(8);
  for (unsigned index = 0; index < 256; ++index) placeBits(bench.shared, 32 * index, 32, index);
  bench.run({80}, fmt::format("wmma.load.c.sync.aligned.row.m16n16k16.shared.s32 {}, [base];",
                              vectorOf("x", 0, 8)));
  for (unsigned index = 0; index < 256; ++index) {
    const auto [row, column] = placeInSums(index / 8, index % 8);
    ASSERT_EQ(bench.get(index / 8, index % 8, 0, 32), (16 * row) + column);
  }
}

// The row that the warp addresses, and the element in it, for an element of a lane's register.
Place placeInRows(const Spelling& s, unsigned lane, unsigned word, unsigned element) {
  const unsigned group = lane / 4;
  const unsigned member = lane % 4;
  if (s.has("m16n16")) return {(word / 2 * 16) + (4 * member) + element, group + (word % 2 * 8)};
  if (s.has("m16n8")) return {(8 * word) + (2 * member) + (element % 2), group + (element / 2 * 8)};
  if (s.has("m8n16")) return {(8 * word) + group, (4 * member) + element};
  return s.has("trans") ? Place{(8 * word) + (2 * member) + element, group}
                        : Place{(8 * word) + group, (2 * member) + element};
}

void testRowTransfer(const Example& example, std::mt19937_64& random) {
  const Spelling& s = *example.spelling;
  const bool loads = s.opcode == "ldmatrix";
  const unsigned count = s.operands[loads ? 0 : 1].count;
  const unsigned bits = s.has("m8n8") ? 16 : 8;
  const unsigned storedBits = s.has("b6x16_p32")                             ? 6
                              : s.has("b4x16_p64") || s.types[1] == Type::S4 ? 4
                                                                             : bits;
  const unsigned rowBytes = s.types[1] == Type::S4 ? 8 : 16;
  Bench bench(32, 32, 1024);
  bench.allocate(count + 1);
  std::array<unsigned, 64> rows{};
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::shuffle(rows, random);
  for (std::uint8_t& byte : bench.shared) byte = random();
  for (unsigned lane = 0; lane < 32; ++lane) {
    // The lanes beyond the last row need no valid address.
    bench.set(lane, count, 0, 32, lane < 8 * count ? rowBytes * rows[lane] : 0x7777777);
    for (unsigned word = 0; word < count; ++word) bench.set(lane, word, 0, 32, random());
  }
  const std::string address = s.space == StateSpace::Shared ? "[r5]" : "[d1]";
  const std::string registers = vectorOf("x", 0, count);
  bench.run(example.dialect.target,
            fmt::format("add.u32 r5, base, x{}; cvt.u64.u32 d1, r5; cvta.shared.u64 d1, d1; {} {}, {};",
                        count, s.text, loads ? registers : address, loads ? address : registers));
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned index = 0; index < count * 32 / bits; ++index) {
      const auto [row, column] = placeInRows(s, lane, index * bits / 32, index % (32 / bits));
      std::uint64_t stored =
          bitsAt(bench.shared, (8 * rowBytes * rows[row]) + (column * storedBits), storedBits);
      if (s.types[1] == Type::S4 && stored >= 8) stored |= 0xF0;
      ASSERT_EQ(bench.get(lane, 0, index * bits, bits), stored) << s.text;
    }
  }
}

TEST(Matrices, LdmatrixAndStmatrix) {
  std::mt19937_64 random(1);
  if (examplesFor("ldmatrix", 1).empty()) GTEST_SKIP();
  for (const std::string_view opcode : {"ldmatrix", "stmatrix"}) {
    for (const Example& example : examplesFor(opcode, 32)) testRowTransfer(example, random);
  }
}

TEST(Matrices, Movmatrix) {
  if (!isTestedHere({75})) GTEST_SKIP();
  Bench bench(32, 32);
  bench.allocate(1);
  for (unsigned index = 0; index < 64; ++index) bench.set(index / 2, 0, index % 2 * 16, 16, index);
  bench.run({75}, "movmatrix.sync.aligned.m8n8.trans.b16 x0, x0;");
  for (unsigned index = 0; index < 64; ++index)
    ASSERT_EQ(bench.get(index / 2, 0, index % 2 * 16, 16), (index % 8 * 8) + (index / 8));
}

// What nvcc makes of a load whose result only one lane uses.
TEST(Matrices, OneLaneMayLoadItsFragment) {
  if (!isTestedHere({80})) GTEST_SKIP();
  std::vector<std::uint32_t> matrix(256);
  std::iota(matrix.begin(), matrix.end(), 0);
  const DeviceBytes in(matrix);
  const DeviceBytes out(4);
  LoadedModule(kernelText({70, {80}}, R"(
    .reg .b32 x<8>;
    mov.u32 r2, %laneid;
    setp.ne.u32 p0, r2, 13;
    @p0 bra done;
    wmma.load.c.sync.aligned.row.m16n16k16.f32 {x0, x1, x2, x3, x4, x5, x6, x7}, [in];
    st.global.b32 [out], x0;
    done:)"))
      .run(1, 32, {in.address(), out.address()});
  EXPECT_EQ(out.read<std::uint32_t>()[0], (13 / 4 * 16) + (13 % 4 * 2));
}

TEST(Matrices, BadAddressesAndPartialWarpsFault) {
  if (!isTestedHere({90, machine::Target::Kind::Exact})) GTEST_SKIP();
  struct Fault {
    std::string body;
    unsigned threads;
    CUresult code;
  };
  const std::string load = "wmma.load.c.sync.aligned.row.m16n16k16.f16 {r2, r3, r4, r5}, ";
  const std::vector<Fault> faults{
      {load + "[in];", 32, CUDA_SUCCESS},
      {load + "[in+2];", 32, CUDA_ERROR_MISALIGNED_ADDRESS},
      {load + "[out];", 32, CUDA_ERROR_ILLEGAL_ADDRESS},
      {load + "[in], 0x10000000;", 32, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"movmatrix.sync.aligned.m8n8.trans.b16 r2, r2;", 20, CUDA_ERROR_ILLEGAL_INSTRUCTION},
      {"wmma.store.d.sync.aligned.col.m16n16k16.f16 [out], {r2, r3, r4, r5};", 32,
       CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r2}, [tile+8];", 32, CUDA_ERROR_MISALIGNED_ADDRESS},
      {"ldmatrix.sync.aligned.m8n8.x1.b16 {r2}, [in];", 32, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [tile+65536], {r2};", 32, CUDA_ERROR_ILLEGAL_ADDRESS},
      {"mov.u64 d0, 0x3000; wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {r2, r3, r4, r5}, d0, d0, 1;",
       128, CUDA_ERROR_ILLEGAL_ADDRESS},
  };
  alignas(32) const std::array<std::uint8_t, 512> zeros{};
  for (const auto& [body, threads, code] : faults) {
    alignas(32) auto host = zeros;
    {
      const DeviceBytes memory(512);
      const LoadedModule module(kernelText({95, {90, machine::Target::Kind::Exact}}, "mov.b32 r2, -1;" + body,
                                           ".shared .align 16 .b8 tile[256];"));
      EXPECT_EQ(
          module.tryRun("k", 1, threads, {memory.address(), reinterpret_cast<std::uintptr_t>(host.data())}),
          code)
          << body;
    }
    EXPECT_EQ(host, zeros);
    replaceContext();
  }
}

}  // namespace
}  // namespace nogpu::ptx::testing
