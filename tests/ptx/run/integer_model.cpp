// Integer, bit-field and video instructions, mostly one bit or one part at a time.

#include <fmt/core.h>

#include <map>

#include "model.hpp"

namespace nogpu::ptx::testing {
namespace {

Wide productPart(const Spelling& s, Wide a, Wide b) {
  const unsigned bits = bitsOf(s.types[0]);
  const bool isSigned = ptx::isSigned(s.types[0]);
  if (s.opcode.ends_with("24")) {
    return extended((extended(a, 24, isSigned) * extended(b, 24, isSigned)) >> (s.has("hi") ? 16 : 0), 32,
                    isSigned);
  }
  const auto product = static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b);
  return s.has("wide") ? static_cast<Wide>(product)
                       : extended(product >> (s.has("hi") ? bits : 0), bits, isSigned);
}

Outcome sum(const Spelling& s, Wide a, Wide b, bool carryFlag) {
  const Type type = elementOf(s.types[0]);
  const unsigned bits = bitsOf(elementOf(s.operands[0].type));
  const bool subtracts = s.opcode.starts_with("sub");
  if (s.has("sat")) return {truncated(clamped(subtracts ? a - b : a + b, bits, isSigned(type)), bits)};
  // A GPU subtracts by adding the complement and one.
  const bool carry = s.opcode.ends_with('c') ? carryFlag : subtracts;
  const Wide total = Wide{truncated(a, bits)} + truncated(subtracts ? ~b : b, bits) + (carry ? 1 : 0);
  return {truncated(total, bits), s.has("cc") && (total >> bits) != 0};
}

Wide carrylessProduct(std::uint64_t a, std::uint64_t b, bool high) {
  unsigned __int128 product = 0;
  for (unsigned bit = 0; bit < 64; ++bit) {
    if (((a >> bit) & 1) != 0) product ^= static_cast<unsigned __int128>(b) << bit;
  }
  return static_cast<std::uint64_t>(product >> (high ? 64 : 0));
}

Wide dotProduct(const Spelling& s, const Sources& x) {
  const unsigned count = s.opcode == "dp4a" ? 4 : 2;
  Wide total = x[2];
  for (unsigned index = 0; index < count; ++index) {
    total += extended(x[0] >> (index * 32 / count), 32 / count, isSigned(s.types[0])) *
             extended(x[1] >> (8 * (index + (s.has("hi") ? 2 : 0))), 8, isSigned(s.types[1]));
  }
  return total;
}

Outcome integerPart(const Spelling& s, const Sources& x, unsigned part) {
  const std::string_view op = s.opcode;
  const Wide a = integerPartOf(s.types[0], x[0], part);
  const Wide b = integerPartOf(s.types[0], x[1], part);
  const auto result = [&](Wide value) {
    return Outcome{truncated(value, bitsOf(elementOf(s.operands[0].type)))};
  };
  if (op.starts_with("add") || op.starts_with("sub")) return sum(s, a, b, x.back() != 0);
  if (op.starts_with("mul")) return result(productPart(s, a, b));
  if (op.starts_with("mad"))
    return sum(s, productPart(s, a, b), integerPartOf(s.operands[3].type, x[2]), x.back() != 0);
  if (op == "sad") return result(x[2] + (a < b ? b - a : a - b));
  // The ISA leaves division by zero open; docs/numerics.md gives nogpu's result.
  if (op == "div") return result(b == 0 ? -1 : a / b);
  if (op == "rem") return result(b == 0 ? -1 : a % b);
  if (op == "abs") return result(a < 0 ? -a : a);
  if (op == "neg") return result(-a);
  if (op == "clmad") return result(carrylessProduct(x[0], x[1], s.has("hi")) ^ x[2]);
  if (op.starts_with("dp")) return result(dotProduct(s, x));
  const Wide extreme = op == "min" ? std::min(a, b) : std::max(a, b);
  return result(s.has("relu") && extreme < 0 ? 0 : extreme);
}

bool bitOf(std::uint64_t value, std::uint64_t position) {
  return position < 64 && ((value >> position) & 1) != 0;
}

std::uint64_t nthSetBit(std::uint64_t mask, std::uint64_t base, Wide offset) {
  if (offset == 0) return bitOf(mask, base) ? base : 0xFFFFFFFF;
  Wide left = offset < 0 ? -offset : offset;
  for (std::uint64_t position = base; position < 32; position += offset < 0 ? -1 : 1) {
    if (bitOf(mask, position) && --left == 0) return position;
  }
  return 0xFFFFFFFF;
}

// The byte of the sources that goes to that byte of the result.
unsigned permutedByte(const Spelling& s, unsigned selector, unsigned byte) {
  const unsigned mode = selector & 3;
  if (s.has("f4e")) return mode + byte;
  if (s.has("b4e")) return (mode - byte) & 7;
  if (s.has("rc8")) return mode;
  if (s.has("ecl")) return std::max(mode, byte);
  if (s.has("ecr")) return std::min(mode, byte);
  return s.has("rc16") ? (2 * (mode & 1)) + (byte & 1) : (selector >> (4 * byte)) & 15;
}

using BitRule = std::function<bool(const Sources&, unsigned)>;

// For the instructions that are best described by each bit of their result.
BitRule bitRuleFor(const Spelling& s, unsigned table) {
  const unsigned top = bitsOf(s.types[0]) - 1;
  const bool extends = isSigned(s.types[0]);
  const auto count = [wraps = s.has("wrap")](std::uint64_t value) {
    return wraps ? value & 31 : std::min<std::uint64_t>(value, 32);
  };
  const std::map<std::string_view, BitRule> rules{
      {"and", [](auto& x, auto i) { return bitOf(x[0], i) && bitOf(x[1], i); }},
      {"or", [](auto& x, auto i) { return bitOf(x[0], i) || bitOf(x[1], i); }},
      {"xor", [](auto& x, auto i) { return bitOf(x[0], i) != bitOf(x[1], i); }},
      {"not", [](auto& x, auto i) { return !bitOf(x[0], i); }},
      {"cnot", [](auto& x, auto i) { return i == 0 && x[0] == 0; }},
      {"lop3",
       [=](auto& x, auto i) {
         return bitOf(table, (4 * bitOf(x[0], i)) + (2 * bitOf(x[1], i)) + bitOf(x[2], i));
       }},
      {"shl", [](auto& x, auto i) { return i >= x[1] && bitOf(x[0], i - x[1]); }},
      {"shr", [=](auto& x,
                  auto i) { return i + x[1] <= top ? bitOf(x[0], i + x[1]) : extends && bitOf(x[0], top); }},
      {"shf",
       [=, left = s.has("l")](auto& x, auto i) {
         return bitOf((x[1] << 32) | x[0], left ? 32 + i - count(x[2]) : i + count(x[2]));
       }},
      {"brev", [=](auto& x, auto i) { return bitOf(x[0], top - i); }},
      {"bfe",
       [=](auto& x, auto i) {
         const unsigned position = x[1] & 0xFF;
         const unsigned length = x[2] & 0xFF;
         if (i < length && position + i <= top) return bitOf(x[0], position + i);
         return extends && length != 0 && bitOf(x[0], std::min(position + length - 1, top));
       }},
      {"bfi",
       [](auto& x, auto i) {
         const unsigned position = x[2] & 0xFF;
         return i >= position && i - position < (x[3] & 0xFF) ? bitOf(x[0], i - position) : bitOf(x[1], i);
       }},
      {"szext",
       [=](auto& x, auto i) {
         return i < count(x[1]) ? bitOf(x[0], i) : extends && bitOf(x[0], count(x[1]) - 1);
       }},
      {"bmsk", [=](auto& x, auto i) { return i >= count(x[0]) && i < count(x[0]) + count(x[1]); }},
      {"prmt",
       [&s](auto& x, auto i) {
         const unsigned source = permutedByte(s, x[2], i / 8);
         return bitOf((x[1] << 32) | x[0], (8 * (source & 7)) + (source >= 8 ? 7 : i % 8));
       }},
  };
  return rules.contains(s.opcode) ? rules.at(s.opcode) : nullptr;
}

std::uint64_t countOrPosition(const Spelling& s, const Sources& x) {
  if (s.opcode == "fns") return nthSetBit(x[0], x[1], extended(x[2], 32, true));
  const unsigned bits = bitsOf(s.types[0]);
  const bool sought = !isSigned(s.types[0]) || !bitOf(x[0], bits - 1);
  unsigned found = 0;
  unsigned above = bits;
  for (unsigned bit = 0; bit < bits; ++bit) {
    if (bitOf(x[0], bit) != sought) continue;
    ++found;
    above = bits - 1 - bit;
  }
  if (s.opcode != "bfind") return s.opcode == "popc" ? found : above;
  if (found == 0) return 0xFFFFFFFF;
  return s.has("shiftamt") ? above : bits - 1 - above;
}

// The parts that an operand of a video instruction picks, lowest first.
struct Picks {
  unsigned bits = 32;
  std::vector<unsigned> parts{0};

  std::string suffix() const {
    std::string text;
    for (const unsigned part : parts) text.insert(0, std::to_string(part));
    return bits == 32 ? "" : (bits == 8 ? ".b" : ".h") + text;
  }
};

Picks pickOnePart(std::mt19937_64& random, unsigned widths) {
  const unsigned bits = 8U << (random() % widths);
  return {bits, {static_cast<unsigned>(random() % (32 / bits))}};
}

Wide videoOperation(const Spelling& s, Wide a, Wide b) {
  const auto is = [&](std::string_view name) { return s.opcode.starts_with(name); };
  if (is("vadd")) return a + b;
  if (is("vsub")) return a - b;
  if (is("vabsdiff")) return a < b ? b - a : a - b;
  if (is("vmin")) return std::min(a, b);
  if (is("vmax")) return std::max(a, b);
  if (is("vavrg")) return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
  if (is("vset")) return truthsOf(s)[relationOf(a, b)] ? 1 : 0;
  const auto count = static_cast<unsigned>(s.has("wrap") ? b & 31 : std::min<Wide>(b, 32));
  return is("vshl") ? a * (Wide{1} << count) : a >> count;
}

Model multiplyAddModel(const Spelling& s, std::mt19937_64& random) {
  const Picks a = pickOnePart(random, 3);
  const Picks b = pickOnePart(random, 3);
  const unsigned negated = s.has("po") ? 0 : random() % 4;
  Model model;
  model.suffixes = {"", a.suffix(), b.suffix()};
  if (negated != 0) model.prefixes[negated] = "-";
  model.compute = [=, &s](const Sources& x) {
    const bool signedResult = isSigned(s.types[1]) || isSigned(s.types[2]) || negated != 0;
    Wide total = extended(x[0] >> (a.bits * a.parts[0]), a.bits, isSigned(s.types[1])) *
                 extended(x[1] >> (b.bits * b.parts[0]), b.bits, isSigned(s.types[2]));
    if (negated == 1 || negated == 2) total = -total;
    total += (negated == 3 ? -1 : 1) * extended(x[2], 32, signedResult) + (s.has("po") ? 1 : 0);
    total >>= (s.has("shr7") ? 7 : 0) + (s.has("shr15") ? 15 : 0);
    return Outcome{truncated(s.has("sat") ? clamped(total, 32, signedResult) : total, 32)};
  };
  return model;
}

}  // namespace

std::array<bool, 4> truthsOf(const Spelling& spelling) {
  static const std::map<std::string_view, std::string_view> holdsWhen{
      {"eq", "="},   {"ne", "<>"},   {"lt", "<"},   {"le", "<="},   {"gt", ">"},    {"ge", ">="},
      {"lo", "<"},   {"ls", "<="},   {"hi", ">"},   {"hs", ">="},   {"equ", "=?"},  {"neu", "<>?"},
      {"ltu", "<?"}, {"leu", "<=?"}, {"gtu", ">?"}, {"geu", ">=?"}, {"num", "<=>"}, {"nan", "?"}};
  std::array<bool, 4> truths{};
  for (const std::string_view word : spelling.modifiers) {
    if (!holdsWhen.contains(word)) continue;
    for (const char relation : holdsWhen.at(word)) truths[std::string_view("<=>?").find(relation)] = true;
  }
  return truths;
}

Model integerModel(const Spelling& s, std::mt19937_64& /*random*/) {
  return {[&s](const Sources& x) {
    Outcome outcome = integerPart(s, x, 0);
    for (unsigned part = 1; part < partsOf(s.types[0]); ++part) {
      outcome.bits |= integerPart(s, x, part).bits << (part * bitsOf(elementOf(s.types[0])));
    }
    return outcome;
  }};
}

Model bitsModel(const Spelling& s, std::mt19937_64& random) {
  const unsigned table = random() % 256;
  const BitRule rule = bitRuleFor(s, table);
  Model model{[=, &s](const Sources& x) {
    if (!rule) return Outcome{countOrPosition(s, x)};
    Outcome outcome;
    for (unsigned bit = 0; bit < bitsOf(s.types[0]); ++bit)
      outcome.bits |= std::uint64_t{rule(x, bit)} << bit;
    if (s.has("or")) outcome.flag = outcome.bits != 0 || x[4] != 0;
    if (s.has("and")) outcome.flag = outcome.bits != 0 && x[4] != 0;
    return outcome;
  }};
  if (s.opcode == "lop3") model.constants[4] = std::to_string(table);
  // A base beyond the word is undefined.
  if (s.opcode == "fns") model.allows = [](const Sources& x, std::uint64_t /*result*/) { return x[1] > 31; };
  return model;
}

Model videoModel(const Spelling& s, std::mt19937_64& random) {
  if (s.opcode == "vmad") return multiplyAddModel(s, random);
  const unsigned lanes = s.opcode.back() <= '9' ? s.opcode.back() - '0' : 1;
  const std::string_view second = s.oneOf({"add", "min", "max"});
  std::array picks{second.empty() ? pickOnePart(random, 3) : Picks{}, pickOnePart(random, 3),
                   pickOnePart(random, 3)};
  if (lanes > 1) {
    picks.fill({32 / lanes, {}});
    const unsigned written = 1 + (random() % ((1U << lanes) - 1));
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (bitOf(written, lane)) picks[0].parts.push_back(lane);
      for (Picks& source : std::span(picks).subspan(1)) source.parts.push_back(random() % (2 * lanes));
    }
  }
  Model model{.suffixes = {picks[0].suffix(), picks[1].suffix(), picks[2].suffix()},
              .usesOptionalOperand = !second.empty() || picks[0].bits != 32};
  model.compute = [=, &s](const Sources& x) {
    const bool signedResult = isSigned(s.operands[0].type);
    const auto read = [&](unsigned operand, unsigned lane) {
      const Picks& from = picks[operand];
      const std::uint64_t both = lanes > 1 ? (x[1] << 32) | x[0] : x[operand - 1];
      return extended(both >> (from.bits * from.parts[lanes > 1 ? lane : 0]), from.bits,
                      isSigned(s.operands[operand].type));
    };
    Wide total = extended(x[2], 32, signedResult);
    const unsigned bits = picks[0].bits;
    for (const unsigned lane : picks[0].parts) {
      Wide value = videoOperation(s, read(1, lane), read(2, lane));
      if (s.has("sat")) value = clamped(value, bits, signedResult);
      if (second.empty()) total ^= Wide{truncated((total >> (lane * bits)) ^ value, bits)} << (lane * bits);
      if (second == "add") total += value;
      if (second == "min") total = std::min(total, value);
      if (second == "max") total = std::max(total, value);
    }
    return Outcome{truncated(total, 32)};
  };
  return model;
}

}  // namespace nogpu::ptx::testing
