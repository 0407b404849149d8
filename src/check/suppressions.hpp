#pragma once

#include "check/finding.hpp"

namespace nogpu::check {

// The findings that a user knows of. docs/checking.md gives the format.
class Suppressions {
 public:
  Suppressions() = default;
  // Throws Error with `name`, the line and the cause.
  Suppressions(std::string_view text, std::string_view name);

  bool silences(const Finding& finding) const;

 private:
  struct Entry {
    std::string rule;
    std::string pattern;
  };
  std::vector<Entry> entries_;
};

// From the file that the environment names, if any. Throws Error.
Suppressions readSuppressions();

}  // namespace nogpu::check
