#include "check/findings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <set>

#include "check/sarif.hpp"
#include "check/suppressions.hpp"
#include "support/environment.hpp"
#include "support/log.hpp"

namespace nogpu::check {
namespace {

constexpr std::size_t kMostShown = 200;

struct Findings {
  std::mutex mutex;
  Suppressions suppressions;
  std::string reportFile;
  std::set<std::string> seen;
  std::size_t count = 0;
};

Findings& findings() {
  static auto* const all = new Findings;
  return *all;
}

// Which side ran first is chance, so it is not part of a finding's identity.
std::string identityOf(const Finding& finding) {
  std::set<std::string> sides;
  for (const Side& side : finding.sides) sides.insert(side.owner + '\n' + side.place + '\n');
  std::string identity(infoOf(finding.rule).id);
  for (const std::string& side : sides) identity += side;
  return identity;
}

}  // namespace

void startFindings() {
  findings().suppressions = readSuppressions();
  if (const std::string file = environmentVariable(machine::kCheckReportVariable); !file.empty())
    findings().reportFile = std::filesystem::absolute(file);
}

void report(const Finding& finding) {
  Findings& all = findings();
  const std::scoped_lock lock(all.mutex);
  if (!all.seen.insert(identityOf(finding)).second || all.suppressions.silences(finding)) return;
  if (++all.count > kMostShown) return;
  log("check: {}", format(finding));
  // At once, because a faulty program may well crash.
  if (!all.reportFile.empty() && !addToSarif(all.reportFile, finding))
    logLineOnce(fmt::format("check: cannot add to the report {}", all.reportFile));
}

void finishFindings() {
  Findings& all = findings();
  const std::scoped_lock lock(all.mutex);
  if (all.count == 0) return;
  std::fflush(nullptr);
  log("check: {} {}{}", all.count, all.count == 1 ? "finding" : "findings",
      all.count > kMostShown ? fmt::format(", of which the first {} are shown", kMostShown) : "");
  _exit(1);
}

}  // namespace nogpu::check
