#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ptx/parse/lexer.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {

// A constant expression, as an Integer, Single or Double operand.
Operand parseConstant(Lexer& lexer);
// One that ends before any binary operator.
Operand parseUnaryConstant(Lexer& lexer);
std::uint64_t parseInteger(Lexer& lexer);
// A literal from 0 to `limit`.
std::uint64_t parseCount(Lexer& lexer, std::string_view what, std::uint64_t limit = ~std::uint32_t{0});

// The constant as a value of `type`, or nothing if PTX does not convert it.
std::optional<std::uint64_t> constantBits(const Operand& constant, Type type);

}  // namespace nogpu::ptx
