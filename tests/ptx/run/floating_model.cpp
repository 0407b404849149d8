// Floating-point arithmetic, comparisons and conversions, by MPFR.

#include <cmath>
#include <map>
#include <numbers>

#include "formats.hpp"
#include "model.hpp"

namespace nogpu::ptx::testing {
namespace {

using Numbers = std::array<double, 3>;

double numberIn(Type type, std::uint64_t bits, unsigned part, bool flushes) {
  const double value = decode(elementOf(type), partOf(type, bits, part));
  return flushes ? flushed(elementOf(type), value) : value;
}

// The modifiers that act on a result.
struct Finish {
  explicit Finish(const Spelling& s)
      : type(elementOf(s.types[0])),
        rounding(roundingOf(s)),
        toUnit(s.has("sat")),
        relu(s.has("relu")),
        saturate(s.has("satfinite")),
        flushes(s.has("ftz") && (s.opcode != "cvt" || type == Type::F32)),
        positiveZero(s.has("pzo")) {}

  std::uint64_t operator()(Real& value) const {
    mpfr_ptr x = value.get();
    const bool isNan = mpfr_nan_p(x) != 0;
    if (isNan ? toUnit : (toUnit || relu) && mpfr_signbit(x) != 0) mpfr_set_zero(x, 1);
    if (toUnit && mpfr_cmp_ui(x, 1) > 0) mpfr_set_ui(x, 1, MPFR_RNDN);
    const std::uint64_t bits = encode(type, value, rounding, saturate);
    if (!flushes && !positiveZero) return bits;
    const double rounded = decode(type, bits);
    if (positiveZero && rounded == 0) return 0;
    return flushes && flushed(type, rounded) == 0 ? encode(type, std::copysign(0.0, rounded)) : bits;
  }

  Type type;
  mpfr_rnd_t rounding;
  bool toUnit;
  bool relu;
  bool saturate;
  bool flushes;
  bool positiveZero;
};

using Operation = int (*)(mpfr_ptr, mpfr_ptr, mpfr_ptr, mpfr_ptr, mpfr_rnd_t);

Operation operationFor(std::string_view opcode) {
  static const std::map<std::string_view, Operation> operations{
      {"add", [](auto r, auto a, auto b, auto, auto mode) { return mpfr_add(r, a, b, mode); }},
      {"sub", [](auto r, auto a, auto b, auto, auto mode) { return mpfr_sub(r, a, b, mode); }},
      {"mul", [](auto r, auto a, auto b, auto, auto mode) { return mpfr_mul(r, a, b, mode); }},
      {"div", [](auto r, auto a, auto b, auto, auto mode) { return mpfr_div(r, a, b, mode); }},
      {"fma", [](auto r, auto a, auto b, auto c, auto mode) { return mpfr_fma(r, a, b, c, mode); }},
      {"mad", [](auto r, auto a, auto b, auto c, auto mode) { return mpfr_fma(r, a, b, c, mode); }},
      {"rcp", [](auto r, auto a, auto, auto, auto mode) { return mpfr_ui_div(r, 1, a, mode); }},
      {"sqrt", [](auto r, auto a, auto, auto, auto mode) { return mpfr_sqrt(r, a, mode); }},
      {"abs", [](auto r, auto a, auto, auto, auto mode) { return mpfr_abs(r, a, mode); }},
      {"neg", [](auto r, auto a, auto, auto, auto mode) { return mpfr_neg(r, a, mode); }},
  };
  return operations.contains(opcode) ? operations.at(opcode) : nullptr;
}

double extremeOf(const Spelling& s, const Numbers& x, unsigned count) {
  double best = NAN;
  for (unsigned index = 0; index < count; ++index) {
    if (std::isnan(x[index]) && s.has("NaN")) return NAN;
    const double next = s.has("abs") ? std::abs(x[index]) : x[index];
    const bool less = next < best || (next == best && std::signbit(next));
    if (std::isnan(best) || (!std::isnan(next) && less == (s.opcode == "min"))) best = next;
  }
  return s.has("xorsign") && std::signbit(x[0]) != std::signbit(x[1]) ? -best : best;
}

bool hasClass(const Spelling& s, double x) {
  const bool subnormal = x != 0 && flushed(s.types[0], x) == 0;
  if (s.has("finite")) return std::isfinite(x);
  if (s.has("infinite")) return std::isinf(x);
  if (s.has("number") || s.has("notanumber")) return std::isnan(x) == s.has("notanumber");
  return s.has("subnormal") ? subnormal : std::isfinite(x) && !subnormal;
}

// What an approximate instruction aims at, and the error that the ISA allows it there.
struct Bound {
  double exact;
  double error;
};

Bound circularBound(const Spelling& s, double x) {
  const double radians = s.has("2pi") ? 2 * std::numbers::pi * (x - std::trunc(x)) : x;
  const double turns = std::abs(s.has("2pi") ? x : x / (2 * std::numbers::pi));
  const double exact = s.opcode == "sin" ? std::sin(x == 0 ? x : radians) : std::cos(radians);
  if (x == 0) return {exact, 0};
  return {exact, turns > 50 ? 2 : std::exp2(turns <= 1 ? -20.5 : -14.7)};
}

// The C library's doubles are the oracle here: their own error is far below these bounds.
Bound boundOf(const Spelling& s, const Numbers& x) {
  const Type type = elementOf(s.types[0]);
  const auto inUlps = [&](double exact, double ulps) {
    return Bound{exact, ulps * unitInLastPlace(type, exact)};
  };
  const auto relative = [&](double exact, double log2) {
    return Bound{exact, std::max(std::abs(exact) * std::exp2(log2), unitInLastPlace(type, 0))};
  };
  const std::string_view op = s.opcode;
  if (type == Type::F64) {
    // The ISA gives no bound. The .ftz forms keep 20 bits of their source and of their result.
    return relative(op == "rcp" ? 1 / x[0] : 1 / std::sqrt(x[0]), s.has("ftz") ? -19 : -52);
  }
  if (op == "div")
    return inUlps(s.has("approx") && std::abs(x[1]) > 0x1p126 ? x[0] * std::copysign(0.0, x[1]) : x[0] / x[1],
                  2);
  if (op == "rcp") return inUlps(1 / x[0], 1);
  if (op == "sqrt") return relative(std::sqrt(x[0]), -23);
  if (op == "rsqrt") return relative(1 / std::sqrt(x[0]), -22.9);
  if (op == "lg2")
    return x[0] > 0.5 && x[0] < 2 ? Bound{std::log2(x[0]), 0x1p-22} : relative(std::log2(x[0]), -22);
  if (op == "ex2")
    return type == Type::F32 ? inUlps(std::exp2(x[0]), 2)
                             : relative(std::exp2(x[0]), type == Type::F16 ? -9.9 : -7);
  if (op != "tanh") return circularBound(s, x[0]);
  return type == Type::F32 ? relative(std::tanh(x[0]), -11)
                           : Bound{std::tanh(x[0]), std::exp2(type == Type::F16 ? -10.987 : -8)};
}

bool isWithin(const Spelling& s, Bound bound, double result) {
  const Type type = elementOf(s.types[0]);
  if (std::isnan(bound.exact) || std::isnan(result)) return std::isnan(bound.exact) && std::isnan(result);
  if (std::signbit(result) != std::signbit(bound.exact) && s.opcode != "sin" && s.opcode != "cos")
    return false;
  if (std::isinf(bound.exact) || (bound.exact == 0 && bound.error < 1e-30)) return result == bound.exact;
  if (std::isinf(result)) return std::abs(bound.exact) + bound.error > formatOf(type).largest;
  if (s.has("ftz") && flushed(type, result) == 0) {
    return result == 0 && flushed(type, std::max(std::abs(bound.exact) - bound.error, 0.0)) == 0;
  }
  return std::abs(result - bound.exact) <= bound.error;
}

// Outside single-precision arithmetic a NaN may keep its source's payload.
bool isAnotherNan(Type type, std::uint64_t expected, std::uint64_t result) {
  return (type == Type::F32 || type == Type::F64) && std::isnan(decode(type, expected)) &&
         std::isnan(decode(type, result));
}

void allowAnyNan(Model& model, Type type) {
  model.allows = [type, compute = model.compute](const Sources& x, std::uint64_t result) {
    return isAnotherNan(type, compute(x).bits, result);
  };
}

std::uint64_t toInteger(const Spelling& s, double x) {
  const unsigned bits = bitsOf(s.types[0]);
  if (std::isnan(x)) return s.types[1] == Type::F64 || bits == 64 ? std::uint64_t{1} << (bits - 1) : 0;
  Real value(std::max(std::min(x, 0x1p70), -0x1p70));
  mpfr_rint(value.get(), value.get(), roundingOf(s));
  return truncated(clamped(static_cast<Wide>(mpfr_get_d(value.get(), MPFR_RNDN)), bits, isSigned(s.types[0])),
                   bits);
}

// Adding the random bits to those that are dropped, and then truncating.
void addRandomBits(Real& value, Type type, std::uint64_t bits) {
  const double x = mpfr_get_d(value.get(), MPFR_RNDN);
  if (!std::isfinite(x)) return;
  const int count = type == Type::F16 ? 13 : 16;
  const double place = unitInLastPlace(type, x);
  const double places = std::floor(std::ldexp(
      std::floor(std::ldexp(std::abs(x) / place, count)) + static_cast<double>(truncated(bits, count)),
      -count));
  mpfr_set_d(value.get(), std::copysign(places * place, x), MPFR_RNDN);
}

// cvt.rs with four sources. The sharing of the random bits is as FlashInfer reports it from a B200.
Model fourAtRandomModel(const Spelling& s) {
  return {[finish = Finish(s)](const Sources& x) {
    Outcome outcome;
    for (unsigned part = 0; part < 4; ++part) {
      const std::uint64_t shared = x[4] >> (part < 2 ? 0 : 16);
      std::uint64_t bits = 0;
      for (unsigned bit = 0; bit < 16; ++bit)
        bits |= ((shared >> bit) & 1) << (part % 2 == 0 ? bit : 15 - bit);
      Real value(numberIn(Type::F32, x[3 - part], 0, false));
      addRandomBits(value, finish.type, bits);
      outcome.bits |= finish(value) << (part * bitsOf(finish.type));
    }
    return outcome;
  }};
}

Model toFloatModel(const Spelling& s) {
  if (s.operands[1].count == 4) return fourAtRandomModel(s);
  const Type to = s.types[0];
  const Type from = s.types[1];
  const bool twoSources = isPacked(to) && !isPacked(from);
  const bool oneScale = s.has("scaled::n1::ue8m0");
  const bool scaled = oneScale || s.has("scaled::n2::ue8m0");
  const bool flushes = oneScale || (s.has("ftz") && from == Type::F32);
  const bool toWhole = !s.oneOf({"rni", "rzi", "rmi", "rpi"}).empty();
  const bool stochastic = s.has("rs");
  Model model{[=, finish = Finish(s)](const Sources& x) {
    Outcome outcome;
    for (unsigned part = 0; part < partsOf(to); ++part) {
      Real value;
      if (isSigned(from)) {
        mpfr_set_sj(value.get(), static_cast<std::int64_t>(integerPartOf(from, x[0])), MPFR_RNDN);
      } else if (isInteger(from)) {
        mpfr_set_uj(value.get(), x[0], MPFR_RNDN);
      } else {
        double number =
            twoSources ? numberIn(from, x[1 - part], 0, flushes) : numberIn(from, x[0], part, flushes);
        const double scale =
            scaled ? numberIn(Type::Ue8m0x2, x[twoSources ? 2 : 1], oneScale ? 0 : part, false) : 1;
        number = to == Type::Bf16x2 ? number * scale : number / scale;
        mpfr_set_d(value.get(), number, MPFR_RNDN);
      }
      if (toWhole) mpfr_rint(value.get(), value.get(), finish.rounding);
      if (stochastic) addRandomBits(value, finish.type, x[2] >> (16 * part));
      outcome.bits |= finish(value) << (part * bitsOf(finish.type));
    }
    return outcome;
  }};
  if (from != Type::F16 || to == Type::F64) allowAnyNan(model, to);
  return model;
}

}  // namespace

Model floatingModel(const Spelling& s, std::mt19937_64& random) {
  const Type type = s.types[0];
  Model model{.usesOptionalOperand = s.needs.sm < 100 ? false : random() % 2 == 0};
  const unsigned count =
      s.operands.size() - (s.operands.back().optional && !model.usesOptionalOperand ? 2 : 1);
  const auto read = [&s, count, flushes = s.has("ftz")](const Sources& x, unsigned part) {
    Numbers numbers{};
    for (unsigned index = 0; index < count; ++index)
      numbers[index] = numberIn(s.operands[index + 1].type, x[index], part, flushes);
    return numbers;
  };
  if (s.opcode == "testp") {
    model.compute = [=, &s](const Sources& x) { return Outcome{hasClass(s, read(x, 0)[0]) ? 1U : 0U}; };
    return model;
  }
  if (s.has("approx") || s.has("full")) {
    model.allows = [=, &s](const Sources& x, std::uint64_t result) {
      for (unsigned part = 0; part < partsOf(type); ++part) {
        if (!isWithin(s, boundOf(s, read(x, part)), numberIn(type, result, part, false))) return false;
      }
      return true;
    };
    return model;
  }
  const bool convertsSecond = s.opcode == "mul" && s.types[1] == type && bitsOf(elementOf(type)) == 16;
  model.compute = [=, &s, finish = Finish(s), operation = operationFor(s.opcode),
                   oob = s.has("oob")](const Sources& x) {
    Outcome outcome;
    for (unsigned part = 0; part < partsOf(type); ++part) {
      if (oob &&
          ((partOf(type, x[0], part) & 0x7FFF) == 0x7FF7 || (partOf(type, x[1], part) & 0x7FFF) == 0x7FF7))
        continue;
      Numbers numbers = read(x, part);
      if (convertsSecond) numbers[1] = decode(finish.type, encode(finish.type, numbers[1]));
      Real a(numbers[0]);
      Real b(numbers[1]);
      Real c(numbers[2]);
      Real result;
      if (operation == nullptr) {
        const double value =
            s.opcode == "copysign" ? std::copysign(numbers[1], numbers[0]) : extremeOf(s, numbers, count);
        mpfr_set_d(result.get(), value, MPFR_RNDN);
      } else {
        result.makeOdd(operation(result.get(), a.get(), b.get(), c.get(), MPFR_RNDZ));
        // The sign of an exact zero depends on the direction.
        if (mpfr_zero_p(result.get()) != 0)
          operation(result.get(), a.get(), b.get(), c.get(), finish.rounding);
      }
      outcome.bits |= finish(result) << (part * bitsOf(finish.type));
    }
    return outcome;
  };
  if (type == Type::F64 || s.opcode == "abs" || s.opcode == "neg" || s.opcode == "copysign")
    allowAnyNan(model, type);
  return model;
}

Model compareModel(const Spelling& s, std::mt19937_64& random) {
  const bool flushes = s.has("ftz");
  const bool negates = s.operands.back().negatable && random() % 2 == 0;
  Model model;
  if (negates) model.prefixes[3] = "!";
  const auto relation = [flushes](Type type, std::uint64_t a, std::uint64_t b, unsigned part) {
    if (isIntegerOrBits(elementOf(type)))
      return relationOf(integerPartOf(type, a, part), integerPartOf(type, b, part));
    return relationOf(numberIn(type, a, part, flushes), numberIn(type, b, part, flushes));
  };
  if (s.opcode == "selp" || s.opcode == "slct") {
    model.compute = [=, &s](const Sources& x) {
      if (s.opcode == "selp") return Outcome{x[(x[2] != 0) != negates ? 0 : 1]};
      const unsigned sign = relation(s.types[1], x[2], 0, 0);
      return Outcome{x[sign == 1 || sign == 2 ? 0 : 1]};
    };
    return model;
  }
  const Type from = s.operands[1].type;
  const Type to = s.operands[0].type;
  const unsigned bits = bitsOf(to) / (to == Type::Pred ? 1 : partsOf(from));
  const std::uint64_t one =
      to == Type::Pred || isIntegerOrBits(elementOf(to)) ? truncated(-1, bits) : encode(elementOf(to), 1.0);
  model.compute = [=, truths = truthsOf(s), logic = s.oneOf({"and", "or", "xor"})](const Sources& x) {
    const auto combined = [&](bool truth) {
      const bool other = (x[2] != 0) != negates;
      if (logic.empty()) return truth;
      return logic == "and" ? truth && other : logic == "or" ? truth || other : truth != other;
    };
    const auto holds = [&](unsigned part) { return truths[relation(from, x[0], x[1], part)]; };
    if (to == Type::Pred)
      return Outcome{combined(holds(0)) ? 1U : 0U, combined(isPacked(from) ? holds(1) : !holds(0))};
    Outcome outcome;
    for (unsigned part = 0; part < partsOf(from); ++part)
      outcome.bits |= (combined(holds(part)) ? one : 0) << (part * bits);
    return outcome;
  };
  return model;
}

Model convertModel(const Spelling& s, std::mt19937_64& /*random*/) {
  const Type to = s.types[0];
  const Type from = s.types[1];
  if (s.opcode == "mov") return {[](const Sources& x) { return Outcome{x[0]}; }};
  if (!isInteger(to)) return toFloatModel(s);
  return {[=, &s, packs = s.has("pack"), saturates = s.has("sat"), flushes = s.has("ftz")](const Sources& x) {
    if (!isInteger(from)) return Outcome{toInteger(s, numberIn(from, x[0], 0, flushes))};
    const auto narrowed = [&](std::uint64_t source) {
      const Wide value = integerPartOf(from, source);
      return truncated(saturates ? clamped(value, bitsOf(to), isSigned(to)) : value, bitsOf(to));
    };
    if (!packs) return Outcome{narrowed(x[0])};
    return Outcome{truncated((((x[2] << bitsOf(to)) | narrowed(x[0])) << bitsOf(to)) | narrowed(x[1]), 32)};
  }};
}

}  // namespace nogpu::ptx::testing
