#pragma once

#include "ptx/syntax.hpp"

namespace nogpu::ptx {

// Checks the operands against the form, records their types, turns constants into bits and fills in the
// operands left out. Throws Error 218.
void validate(Instruction& instruction, const Function& function, const Module& module);

}  // namespace nogpu::ptx
