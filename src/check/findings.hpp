#pragma once

// The findings of this process. Thread-safe.

#include "check/finding.hpp"

namespace nogpu::check {

// Reads the suppression file. Throws Error if it is wrong.
void startFindings();

inline bool isChecked(Rule rule) { return machine::checks().has(infoOf(rule).kind); }

// Prints it, unless it is suppressed or repeats an earlier one's rule, owners and places. The rule need not
// be among those checked.
void report(const Finding& finding);

// Ends the process with status 1 if there was a finding.
void finishFindings();

}  // namespace nogpu::check
