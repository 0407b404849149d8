#include "ptx/parse/lexer.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"

namespace nogpu::ptx {
namespace {

constexpr int kMaxNesting = 200;
constexpr std::size_t kMaxQuotedLength = 80;

constexpr bool isDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

constexpr auto kNameCharacters = [] {
  std::array<bool, 256> table{};
  for (char c = 0; c < 127; ++c) table[c] = isDigit(c) || isLetter(c) || c == '_' || c == '$';
  return table;
}();

bool inName(char c) { return kNameCharacters[static_cast<unsigned char>(c)]; }

}  // namespace

void rejectPtx(std::string_view label, std::uint32_t line, const std::string& reason) {
  fail(CUDA_ERROR_INVALID_PTX, "{} line {}: {}", label, line, reason);
}

Lexer::Lexer(std::string_view text, std::string_view label)
    : text_(text.substr(0, text.find('\0'))), label_(label) {
  scan();
}

Token Lexer::next() {
  const Token taken = token_;
  takenLine_ = taken.line;
  scan();
  return taken;
}

bool Lexer::nameFollows() const {
  Lexer ahead = *this;
  ahead.next();
  return ahead.at(Token::Kind::Word) && !ahead.at("WARP_SZ");
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) unexpected(what);
  return next().text;
}

std::string_view Lexer::expectName() {
  if (token_.text.find('.') != std::string_view::npos) unexpected("a name");
  return expect(Token::Kind::Word, "a name");
}

void Lexer::skipBraces() {
  expect("{");
  for (std::size_t depth = 1; depth > 0; next()) {
    if (at(Token::Kind::End)) unexpected("'}'");
    if (at("{")) ++depth;
    if (at("}")) --depth;
  }
}

void Lexer::unexpected(std::string_view wanted) const {
  const std::string found = at(Token::Kind::End)
                                ? "the end of the text"
                                : fmt::format("'{}'", token_.text.substr(0, kMaxQuotedLength));
  rejectPtx(label_, token_.line, fmt::format("expected {}, but found {}", wanted, found));
}

Lexer::Nesting::Nesting(Lexer& lexer) : lexer_(lexer) {
  if (++lexer_.depth_ > kMaxNesting) lexer_.fail("nested more than {} deep", kMaxNesting);
}

void Lexer::skipBlanks() {
  for (;;) {
    const char c = charAt(position_);
    if (c == ' ' || (c >= '\t' && c <= '\r')) {
      if (c == '\n') ++line_;
      ++position_;
    } else if (c == '/' && charAt(position_ + 1) == '/') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == '/' && charAt(position_ + 1) == '*') {
      skipBlockComment();
    } else {
      return;
    }
  }
}

void Lexer::skipBlockComment() {
  const std::size_t end = text_.find("*/", position_ + 2);
  if (end == std::string_view::npos) rejectPtx(label_, line_, "a comment is not closed");
  line_ += std::ranges::count(text_.substr(position_, end - position_), '\n');
  position_ = end + 2;
}

void Lexer::scanNamePart() {
  do {
    ++position_;
  } while (inName(charAt(position_)));
}

void Lexer::scanDottedPart() {
  scanNamePart();
  while (charAt(position_) == ':' && charAt(position_ + 1) == ':') {
    ++position_;
    scanNamePart();
    // A ratio, as in .sp::2:4.
    if (charAt(position_) == ':' && isDigit(charAt(position_ + 1))) scanNamePart();
  }
}

void Lexer::scanNumber() {
  const bool decimal = charAt(position_) != '0' || !isLetter(charAt(position_ + 1));
  for (;; ++position_) {
    const char c = charAt(position_);
    const bool exponentSign = decimal && (c == '+' || c == '-') && (charAt(position_ - 1) | ' ') == 'e';
    if (!inName(c) && c != '.' && !exponentSign) return;
  }
}

void Lexer::scanString() {
  for (++position_; charAt(position_) != '"'; ++position_) {
    if (charAt(position_) == '\\') ++position_;
    if (charAt(position_) == '\0' || charAt(position_) == '\n') {
      rejectPtx(label_, line_, "a string is not closed");
    }
  }
  ++position_;
}

void Lexer::scanSymbol() {
  static constexpr auto kPairs =
      std::to_array<std::string_view>({"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"});
  const char c = text_[position_];
  if (c == ',' || c == ';' || c == '[' || c == ']') {
    ++position_;
  } else if (std::ranges::find(kPairs, text_.substr(position_, 2)) != kPairs.end()) {
    position_ += 2;
  } else if (std::string_view("{}()<>@!:|+-*/%&^~?=").find(c) != std::string_view::npos) {
    position_ += 1;
  } else if (c > ' ' && c <= '~') {
    rejectPtx(label_, line_, fmt::format("unexpected character '{}'", c));
  } else {
    rejectPtx(label_, line_, fmt::format("unexpected byte {:#04x}", static_cast<unsigned char>(c)));
  }
}

void Lexer::scan() {
  skipBlanks();
  const std::size_t start = position_;
  const char first = charAt(start);
  const char second = charAt(start + 1);
  if (first == '\0') {
    token_.kind = Token::Kind::End;
  } else if (isDigit(first) || (first == '.' && isDigit(second))) {
    token_.kind = Token::Kind::Number;
    scanNumber();
  } else if (inName(first) || (first == '%' && inName(second))) {
    token_.kind = Token::Kind::Word;
    scanNamePart();
    while (charAt(position_) == '.' && inName(charAt(position_ + 1))) scanDottedPart();
  } else if (first == '.' && inName(second)) {
    token_.kind = Token::Kind::Directive;
    scanDottedPart();
  } else if (first == '"') {
    token_.kind = Token::Kind::String;
    scanString();
  } else {
    token_.kind = Token::Kind::Symbol;
    scanSymbol();
  }
  token_.text = text_.substr(start, position_ - start);
  if (at(Token::Kind::String)) token_.text = token_.text.substr(1, token_.text.size() - 2);
  token_.line = line_;
}

}  // namespace nogpu::ptx
