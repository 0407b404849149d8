#pragma once

#include <optional>

#include "cli/supervise.hpp"

namespace nogpu::cli {

// Gathers the findings of every process of a run under --check, so that any of them fails it.
class CheckedRun {
 public:
  // Whether the environment asks for checks. A report or a suppression file alone asks for all of them.
  static bool isAskedFor();

  // Throws Error for a wrong setting, before anything runs.
  CheckedRun();

  // Turns a success into status 1 if there was a finding.
  void judge(Ending& ending) const;

 private:
  std::optional<TemporaryFolder> folder_;
  std::filesystem::path report_;
  std::size_t earlierFindings_ = 0;
};

}  // namespace nogpu::cli
