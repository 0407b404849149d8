#include "ptx/parse/constants.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <compare>

namespace nogpu::ptx {
namespace {

using Kind = Operand::Kind;

Operand integer(std::uint64_t value, bool isUnsigned = false) {
  return {.kind = Kind::Integer, .type = isUnsigned ? Type::U64 : Type::S64, .value = value};
}

Operand truth(bool value) { return integer(value ? 1 : 0); }

Operand real(double value) { return {.kind = Kind::Double, .value = std::bit_cast<std::uint64_t>(value)}; }

double toDouble(const Operand& constant) {
  if (constant.is(Kind::Single)) return std::bit_cast<float>(static_cast<std::uint32_t>(constant.value));
  return std::bit_cast<double>(constant.value);
}

template <typename Number, typename... Format>
Number readNumber(const Lexer& lexer, std::string_view literal, std::string_view digits, Format... format) {
  Number value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, format...);
  if (error == std::errc::result_out_of_range) lexer.fail("the number '{}' is out of range", literal);
  if (error != std::errc() || end != digits.end()) lexer.fail("'{}' is not a number", literal);
  return value;
}

Operand parseLiteral(Lexer& lexer) {
  const std::string_view literal = lexer.expect(Token::Kind::Number, "a number");
  const int prefix = literal.size() > 2 && literal[0] == '0' ? literal[1] | ' ' : 0;
  if (prefix == 'f' || prefix == 'd') {
    const std::size_t digitCount = prefix == 'f' ? 8 : 16;
    if (literal.size() != digitCount + 2) lexer.fail("'{}' needs {} hexadecimal digits", literal, digitCount);
    return {.kind = prefix == 'f' ? Kind::Single : Kind::Double,
            .value = readNumber<std::uint64_t>(lexer, literal, literal.substr(2), 16)};
  }
  const auto marksReal = [](char c) { return c == '.' || c == 'e' || c == 'E'; };
  if (prefix != 'x' && std::ranges::any_of(literal, marksReal)) {
    return real(readNumber<double>(lexer, literal, literal));
  }
  std::string_view digits = literal;
  if (literal.ends_with('U')) digits.remove_suffix(1);
  int base = literal[0] == '0' ? 8 : 10;
  if (prefix == 'x' || prefix == 'b') {
    base = prefix == 'x' ? 16 : 2;
    digits.remove_prefix(2);
  }
  const auto value = readNumber<std::uint64_t>(lexer, literal, digits, base);
  return integer(value, literal.ends_with('U') || static_cast<std::int64_t>(value) < 0);
}

std::uint64_t requireInteger(const Lexer& lexer, const Operand& constant) {
  if (!constant.is(Kind::Integer)) lexer.fail("an integer is needed here, not a floating-point number");
  return constant.value;
}

Operand parseParenthesized(Lexer& lexer) {
  if (lexer.at(".s64") || lexer.at(".u64")) {
    const bool isUnsigned = lexer.next().text == ".u64";
    lexer.expect(")");
    return integer(requireInteger(lexer, parseUnaryConstant(lexer)), isUnsigned);
  }
  Operand inner = parseConstant(lexer);
  lexer.expect(")");
  return inner;
}

int precedence(const Token& token) {
  static constexpr auto kLevels = std::to_array<std::pair<std::string_view, int>>({{"||", 1},
                                                                                   {"&&", 2},
                                                                                   {"|", 3},
                                                                                   {"^", 4},
                                                                                   {"&", 5},
                                                                                   {"==", 6},
                                                                                   {"!=", 6},
                                                                                   {"<", 7},
                                                                                   {">", 7},
                                                                                   {"<=", 7},
                                                                                   {">=", 7},
                                                                                   {"<<", 8},
                                                                                   {">>", 8},
                                                                                   {"+", 9},
                                                                                   {"-", 9},
                                                                                   {"*", 10},
                                                                                   {"/", 10},
                                                                                   {"%", 10}});
  if (token.kind != Token::Kind::Symbol || token.text == "," || token.text == ";") return 0;
  const auto* found = std::ranges::find_if(kLevels, [&](const auto& row) { return row.first == token.text; });
  return found == kLevels.end() ? 0 : found->second;
}

std::optional<Operand> applyComparison(std::string_view op, std::partial_ordering order) {
  if (op == "==") return truth(std::is_eq(order));
  if (op == "!=") return truth(std::is_neq(order));
  if (op == "<") return truth(std::is_lt(order));
  if (op == ">") return truth(std::is_gt(order));
  if (op == "<=") return truth(std::is_lteq(order));
  if (op == ">=") return truth(std::is_gteq(order));
  return std::nullopt;
}

Operand applyToReals(const Lexer& lexer, std::string_view op, double a, double b) {
  if (op == "+") return real(a + b);
  if (op == "-") return real(a - b);
  if (op == "*") return real(a * b);
  if (op == "/") return real(a / b);
  if (auto result = applyComparison(op, a <=> b)) return *result;
  lexer.fail("'{}' does not apply to floating-point numbers", op);
}

Operand divide(const Lexer& lexer, std::string_view op, std::uint64_t a, std::uint64_t b, bool isUnsigned) {
  if (b == 0) lexer.fail("a constant is divided by zero");
  if (op == "%") return integer(a % b);
  if (isUnsigned) return integer(a / b, true);
  const auto divisor = static_cast<std::int64_t>(b);
  return integer(divisor == -1 ? -a : static_cast<std::int64_t>(a) / divisor);
}

Operand apply(const Lexer& lexer, std::string_view op, const Operand& left, const Operand& right) {
  if (left.is(Kind::Integer) != right.is(Kind::Integer)) {
    lexer.fail("'{}' cannot mix integers and floating-point numbers", op);
  }
  if (!left.is(Kind::Integer)) return applyToReals(lexer, op, toDouble(left), toDouble(right));
  const std::uint64_t a = left.value;
  const std::uint64_t b = right.value;
  const auto signedA = static_cast<std::int64_t>(a);
  const bool isUnsigned = left.type == Type::U64 || right.type == Type::U64;
  if (auto result = applyComparison(op, isUnsigned ? a <=> b : signedA <=> static_cast<std::int64_t>(b))) {
    return *result;
  }
  if (op == "&&") return truth(a != 0 && b != 0);
  if (op == "||") return truth(a != 0 || b != 0);
  if (op == "<<") return integer(a << (b % 64), left.type == Type::U64);
  if (op == ">>") return left.type == Type::U64 ? integer(a >> (b % 64), true) : integer(signedA >> (b % 64));
  switch (op[0]) {
    case '+':
      return integer(a + b, isUnsigned);
    case '-':
      return integer(a - b, isUnsigned);
    case '*':
      return integer(a * b, isUnsigned);
    case '&':
      return integer(a & b, isUnsigned);
    case '|':
      return integer(a | b, isUnsigned);
    case '^':
      return integer(a ^ b, isUnsigned);
    default:
      return divide(lexer, op, a, b, isUnsigned);
  }
}

Operand parseBinary(Lexer& lexer, int lowestLevel) {
  Operand left = parseUnaryConstant(lexer);
  for (int level = precedence(lexer.peek()); level >= lowestLevel; level = precedence(lexer.peek())) {
    const std::string_view op = lexer.next().text;
    left = apply(lexer, op, left, parseBinary(lexer, level + 1));
  }
  return left;
}

}  // namespace

Operand parseUnaryConstant(Lexer& lexer) {
  if (lexer.at(Token::Kind::Number)) return parseLiteral(lexer);
  const Lexer::Nesting nesting(lexer);
  if (lexer.accept("WARP_SZ")) return integer(32);
  if (lexer.accept("(")) return parseParenthesized(lexer);
  if (lexer.accept("+")) return parseUnaryConstant(lexer);
  if (lexer.accept("!")) return truth(requireInteger(lexer, parseUnaryConstant(lexer)) == 0);
  if (lexer.accept("~")) return integer(~requireInteger(lexer, parseUnaryConstant(lexer)), true);
  if (!lexer.accept("-")) lexer.unexpected("a value");
  Operand operand = parseUnaryConstant(lexer);
  const std::uint64_t signBit = std::uint64_t{1} << (operand.is(Kind::Single) ? 31 : 63);
  operand.value = operand.is(Kind::Integer) ? -operand.value : operand.value ^ signBit;
  return operand;
}

Operand parseConstant(Lexer& lexer) {
  Operand condition = parseBinary(lexer, 1);
  if (!lexer.accept("?")) return condition;
  const Lexer::Nesting nesting(lexer);
  const Operand ifTrue = parseConstant(lexer);
  lexer.expect(":");
  const Operand ifFalse = parseConstant(lexer);
  return requireInteger(lexer, condition) != 0 ? ifTrue : ifFalse;
}

std::uint64_t parseInteger(Lexer& lexer) { return requireInteger(lexer, parseConstant(lexer)); }

std::uint64_t parseCount(Lexer& lexer, std::string_view what, std::uint64_t limit) {
  if (!lexer.at(Token::Kind::Number) && !lexer.at("WARP_SZ")) lexer.unexpected(what);
  const std::uint64_t count = requireInteger(lexer, parseUnaryConstant(lexer));
  if (count > limit) lexer.fail("{} is too large for {}", count, what);
  return count;
}

std::optional<std::uint64_t> constantBits(const Operand& constant, Type type) {
  const unsigned bits = bitsOf(type);
  if (constant.is(Kind::Integer)) {
    if (type == Type::Pred) return constant.value != 0 ? 1 : 0;
    if (!isIntegerOrBits(elementOf(type))) return std::nullopt;
    return bits >= 64 ? constant.value : constant.value & ((std::uint64_t{1} << bits) - 1);
  }
  const bool single = constant.is(Kind::Single);
  if (type == Type::F32 || (type == Type::B32 && single)) {
    return single ? constant.value : std::bit_cast<std::uint32_t>(static_cast<float>(toDouble(constant)));
  }
  if (type == Type::F64 || (type == Type::B64 && !single)) {
    return single ? std::bit_cast<std::uint64_t>(toDouble(constant)) : constant.value;
  }
  return std::nullopt;
}

}  // namespace nogpu::ptx
