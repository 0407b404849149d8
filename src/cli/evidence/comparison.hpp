#pragma once

#include <set>

#include "cli/output.hpp"

// How a candidate's record differs from a baseline's. Both come from readRecord().
namespace nogpu::cli {

// In rising order: a verdict is the highest of its parts.
enum class Change : std::uint8_t { Same, Changed, Improved, Regressed, Unknown };
const char* nameOf(Change change);

struct Difference {
  std::string kind;  // one of kDifferenceKinds
  std::string subject;
  std::string before;
  std::string after;
  Change change;
};
inline constexpr std::array kDifferenceKinds{"status", "stdout", "copies", "errors", "paths", "features"};

struct Measure {
  enum class Unit : std::uint8_t { Count, Bytes, Seconds };
  std::string id;
  std::string name;
  Unit unit;
  double before;
  double after;
  Change change;
  bool decides;  // whether it counts towards the verdict

  std::string text(double value) const;
};

struct ComparisonRules {
  std::set<std::string> ignored;  // kinds of difference, and measures
  double tolerance = 0.1;         // for times and bytes
};

struct Comparison {
  Change behaviour = Change::Same;
  std::vector<Difference> differences;
  std::vector<std::string> notCompared;

  Change performance = Change::Same;
  std::string basis;  // what that verdict rests on, or why there is none
  std::vector<Measure> measures;
};

// Throws Error for a name in `rules.ignored` that it does not know.
Comparison compareRecords(const Json& before, const Json& after, const ComparisonRules& rules = {});

}  // namespace nogpu::cli
