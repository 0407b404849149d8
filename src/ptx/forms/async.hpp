#pragma once

// What the families of asynchronous operations share.

#include "ptx/forms/families.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {

// Gives the address operands their spaces, from a spelling that names the destination's and then the
// source's.
std::string completeCopySpaces(Spelling& spelling);

// What is wrong if the operand is a constant, and not a multiple of `unit` within the bounds.
std::string checkConstant(const Operand& operand, std::string_view role, std::uint64_t least,
                          std::uint64_t most, std::uint64_t unit = 1);

}  // namespace nogpu::ptx
