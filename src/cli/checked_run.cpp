#include "cli/checked_run.hpp"

#include "check/sarif.hpp"
#include "check/suppressions.hpp"
#include "cli/output.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

// Names the report that an outer `nogpu run` has started, to which an inner one only adds.
constexpr const char* kStartedVariable = "NOGPU_CHECK_REPORT_STARTED";

fs::path pathIn(const char* variable) {
  const std::string value = environmentVariable(variable);
  return !value.empty() ? fs::absolute(value) : fs::path();
}

}  // namespace

bool CheckedRun::isAskedFor() {
  if (!pathIn(machine::kCheckReportVariable).empty() || !pathIn(machine::kCheckSuppressionsVariable).empty())
    setenv(machine::kCheckVariable, "all", 0);
  return machine::readChecks().any();
}

CheckedRun::CheckedRun() : report_(pathIn(machine::kCheckReportVariable)) {
  check::readSuppressions();
  if (report_.empty()) report_ = folder_.emplace().path() / "findings.sarif";
  if (report_ == pathIn(kStartedVariable)) {
    earlierFindings_ = check::countSarifResults(report_);
  } else {
    requireWritable(report_);
    if (!check::startSarif(report_)) fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", report_.string());
  }
  toolchain::setVariables(
      {{machine::kCheckReportVariable, report_},
       {kStartedVariable, report_},
       {machine::kCheckSuppressionsVariable, pathIn(machine::kCheckSuppressionsVariable)}});
}

void CheckedRun::judge(Ending& ending) const {
  if (ending.status == EXIT_SUCCESS && check::countSarifResults(report_) > earlierFindings_)
    ending.status = 1;
}

}  // namespace nogpu::cli
