#pragma once

// Spellings drawn from the form tables, so that a new form is tested without being listed again.

#include <memory>
#include <string>
#include <vector>

#include "ptx/forms.hpp"

namespace nogpu::ptx::testing {

// A spelling, with the oldest dialect from sm_75 on that has it.
struct Example {
  std::shared_ptr<const Spelling> spelling;
  Dialect dialect;
};

// Every target from sm_75 on, oldest first, each with the ISA version that brought it.
const std::vector<Dialect>& targets();
std::string headerFor(Dialect dialect);

const Family& familyNamed(std::string_view name);
// Every spelling of each form that has at most `limit`. Of the others, about that many, which use every word.
std::vector<Example> examplesOf(const Family& family, std::size_t limit);

// The name of one of the registers that kRegisters declares.
std::string registerFor(Type type, unsigned number);
extern const std::string_view kRegisters;

}  // namespace nogpu::ptx::testing
