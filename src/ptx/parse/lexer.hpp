#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace nogpu::ptx {

// Throws Error 218.
[[noreturn]] void rejectPtx(std::string_view label, std::uint32_t line, const std::string& reason);

struct Token {
  enum class Kind : std::uint8_t {
    End,
    Word,       // a name with all its dotted parts: ld.global.f32, %tid.x
    Directive,  // .reg
    Number,
    String,  // text has no quotes
    Symbol,
  };
  Kind kind = Kind::End;
  std::string_view text;
  std::uint32_t line = 1;
};

// The tokens of one file, with one of look-ahead.
class Lexer {
 public:
  Lexer(std::string_view text, std::string_view label);

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.text == text && !at(Token::Kind::String); }
  // Whether the token after the next is a name other than WARP_SZ.
  bool nameFollows() const;
  Token next();
  // Of the last token taken.
  std::uint32_t line() const { return takenLine_; }
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);
  // A name with no dotted part.
  std::string_view expectName();
  // From an opening brace to just after its partner.
  void skipBraces();

  [[noreturn]] void unexpected(std::string_view wanted) const;
  // Blames the line of the last token taken.
  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> reason, Args&&... args) const {
    rejectPtx(label_, takenLine_, fmt::format(reason, std::forward<Args>(args)...));
  }

  // Bounds the parser's recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(Lexer& lexer);
    ~Nesting() { --lexer_.depth_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    Lexer& lexer_;
  };

 private:
  char charAt(std::size_t position) const { return position < text_.size() ? text_[position] : '\0'; }
  void scan();
  void skipBlanks();
  void skipBlockComment();
  void scanNamePart();
  void scanDottedPart();
  void scanNumber();
  void scanString();
  void scanSymbol();

  std::string_view text_;
  std::string_view label_;
  std::size_t position_ = 0;
  std::uint32_t line_ = 1;
  std::uint32_t takenLine_ = 1;
  int depth_ = 0;
  Token token_;
};

}  // namespace nogpu::ptx
