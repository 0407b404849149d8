#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "cli/evidence/comparison.hpp"
#include "cli/evidence/report.hpp"
#include "cli/records/record_file.hpp"
#include "cli/supervise.hpp"
#include "machine/machine_file.hpp"
#include "machine/settings.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/log.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeptOutputBytes = 16384;

struct Cell {
  std::string gpu;
  std::string link;
  int driver = 0;
  Tone tone = Tone::Muted;  // Good passed, Bad failed, and Muted is a machine that cannot exist
  std::string brief = "no such machine";
  std::string reason;
  std::string output;  // its end
  Json record;         // null if the program never started
  Ending ending;
  Json behaviour;  // against the first cell that passed
  Json performance;

  std::string name() const { return fmt::format("{}, R{}, {}", gpu, driver, link); }
  const char* result() const {
    return std::array{"", "pass", "fail", "skip"}.at(static_cast<std::size_t>(tone));
  }
};

// The option's values, or else the setting's, or else `fallback`.
template <typename Rows, typename Name>
std::vector<std::string> axis(std::vector<std::string> given, const char* variable, const char* fallback,
                              const Rows& all, Name nameOf) {
  if (given.empty()) given = {machine::setting(variable, fallback)};
  std::vector<std::string> values;
  for (const std::string& value : given) {
    if (normalized(value) != "all") {
      values.push_back(value);
      continue;
    }
    for (const auto& row : all) values.push_back(fmt::to_string(std::invoke(nameOf, row)));
  }
  return values;
}

// The settings' own rules check every name, before anything runs.
Cell makeCell(const std::string& gpu, const std::string& link, const std::string& driver) {
  toolchain::setVariables({{"NOGPU_GPU", gpu}, {"NOGPU_DRIVER", driver}, {"NOGPU_LINK", "pcie"}});
  const machine::Settings settings = machine::readSettings();
  const auto links = machine::linkProfiles();
  const auto named = std::ranges::find(links, normalized(link), &machine::LinkProfile::id);
  if (!link.empty() && named == links.end())
    fail(CUDA_ERROR_INVALID_VALUE, "unknown link '{}'; choose from: {}, all", link,
         listOf(links, &machine::LinkProfile::id));
  const machine::LinkProfile& profile = link.empty() ? profileOf(usualLink(*settings.gpu)) : *named;
  return {.gpu = std::string(settings.gpu->id),
          .link = std::string(profile.id),
          .driver = settings.driver->branch,
          .reason = whyNotJoinable(*settings.gpu, settings.gpuCount, profile.link).value_or("")};
}

std::vector<Cell> planCells(const MatrixOptions& options) {
  const auto gpus = axis(options.gpus, "NOGPU_GPU", "all", machine::gpuProfiles(), &machine::GpuProfile::id);
  const auto drivers = axis(options.drivers, "NOGPU_DRIVER", "all", machine::driverProfiles(),
                            &machine::DriverProfile::branch);
  const auto links =
      axis(options.links, "NOGPU_LINK", "", machine::linkProfiles(), &machine::LinkProfile::id);
  std::vector<Cell> cells;
  for (const std::string& gpu : gpus) {
    for (const std::string& link : links) {
      for (const std::string& driver : drivers) {
        Cell cell = makeCell(gpu, link, driver);
        if (std::ranges::count(cells, cell.name(), &Cell::name) == 0) cells.push_back(std::move(cell));
      }
    }
  }
  if (std::ranges::none_of(cells, &std::string::empty, &Cell::reason))
    fail(CUDA_ERROR_INVALID_VALUE, "{}", cells.at(0).reason);
  return cells;
}

void explain(Cell& cell, double timeoutSeconds) {
  const Ending& ending = cell.ending;
  const Json errors = cell.record.is_null() ? Json::array() : cell.record["errors"];
  cell.tone = ending.status == EXIT_SUCCESS ? Tone::Good : Tone::Bad;
  cell.brief = ending.status == EXIT_SUCCESS ? "pass" : fmt::format("status {}", ending.status);
  if (ending.timedOut) {
    cell.brief = "timed out";
    cell.reason = fmt::format("it still ran after {} s", timeoutSeconds);
  } else if (!errors.empty()) {
    // A program may probe with calls that fail. An error that has a reason is the likelier cause.
    const auto reasoned =
        std::ranges::find_if(errors, [](const Json& error) { return !textOf(error["reason"]).empty(); });
    const Json& error = reasoned != errors.end() ? *reasoned : errors.back();
    cell.brief = (cell.tone == Tone::Good ? "pass, after error " : "error ") + error["code"].dump();
    cell.reason = (cell.tone == Tone::Good ? "it went on after " : "") + describeError(error);
  } else if (ending.signal != 0) {
    cell.reason = fmt::format("signal {} ({})", ending.signal, strsignal(ending.signal));
  } else if (cell.tone == Tone::Bad) {
    const auto lines = toolchain::split(cell.output, '\n');
    cell.reason = fmt::format("exit status {}{}", ending.status, lines.empty() ? "" : ": " + lines.back());
  }
}

void runCell(Cell& cell, const MatrixOptions& options, const Command& words) {
  const TemporaryFolder folder;
  const fs::path record = folder.path() / "record.json";
  Command command{installRoot() / "bin/nogpu",
                  "run",
                  "--gpu",
                  cell.gpu,
                  "--driver",
                  std::to_string(cell.driver),
                  "--link",
                  cell.link,
                  "--record",
                  record,
                  "--"};
  command.insert(command.end(), words.begin(), words.end());
  const auto keepEnd = [&](std::string_view text) {
    cell.output += text;
    cell.output.erase(0, cell.output.size() - std::min(cell.output.size(), kKeptOutputBytes));
    return true;
  };
  // Its temporary files go where they are removed even if it is killed.
  cell.ending = supervise(command, {{{"TMPDIR", folder.path()}}, keepEnd, true, options.timeoutSeconds});
  if (fs::exists(record)) cell.record = readRecord(record);
  if (!cell.record.is_null() && !options.records.empty())
    writeOutput(options.records / fmt::format("{}-r{}-{}.json", cell.gpu, cell.driver, cell.link),
                jsonText(cell.record) + '\n');
  explain(cell, options.timeoutSeconds);
}

// Returns the name of the cell that the others are compared with.
std::string compareCells(std::vector<Cell>& cells) {
  const auto hasPassed = [](const Cell& cell) { return cell.tone == Tone::Good && !cell.record.is_null(); };
  const auto first = std::ranges::find_if(cells, hasPassed);
  if (first == cells.end()) return "";
  for (Cell& cell : std::ranges::subrange(first + 1, cells.end())) {
    if (!hasPassed(cell)) continue;
    const Comparison comparison = compareRecords(first->record, cell.record);
    cell.behaviour = nameOf(comparison.behaviour);
    cell.performance = nameOf(comparison.performance);
    const auto worse = std::ranges::find(comparison.differences, Change::Regressed, &Difference::change);
    if (cell.reason.empty() && worse != comparison.differences.end())
      cell.reason = fmt::format("{}: from {} to {}", worse->subject, worse->before, worse->after);
  }
  return first->name();
}

void addToGrid(Report::Grid& grid, const Cell& cell) {
  const std::string row = cell.gpu + ", " + cell.link;
  if (grid.rows.empty() || grid.rows.back().first != row) grid.rows.push_back({row, {}});
  if (grid.rows.size() == 1) grid.columns.push_back(fmt::format("R{}", cell.driver));
  grid.rows.back().second.push_back({cell.reason, cell.brief, cell.tone});
}

std::vector<Report::Plot> plotsOf(const std::vector<Cell>& cells) {
  std::vector<Report::Plot> plots;
  for (const auto& [title, field] : {std::pair{"Kernels run", "/launches/kernels"},
                                     {"Launch calls", "/launches/calls"},
                                     {"Host round trips", "/host_waits/round_trips"}}) {
    plots.push_back({title});
    for (const Cell& cell : cells) {
      if (cell.record.is_null()) continue;
      const Json& value = cell.record[Json::json_pointer(field)];
      plots.back().bars.push_back({{cell.name(), value.dump(), cell.tone}, value.get<double>()});
    }
  }
  std::erase_if(plots, [](const Report::Plot& plot) {
    return std::ranges::all_of(plot.bars, [](const auto& bar) { return bar.value == 0; });
  });
  return plots;
}

void publishCells(const std::vector<Cell>& cells, const std::string& baseline, const Command& words,
                  const ReportOptions& options) {
  Report report{"nogpu matrix", {fmt::format("Command: {}", fmt::join(words, " "))}};
  Report::Section section{
      "Cells",
      baseline.empty()
          ? ""
          : fmt::format("Behaviour and counts are against the first cell that passed: {}.", baseline),
      {{"GPU", "Driver", "Link", "Result", "Behaviour", "Counts", "Why"}}};
  Json json{{"format", "nogpu-matrix"},
            {"version", 1},
            {"command", words},
            {"baseline", baseline.empty() ? Json() : Json(baseline)}};
  const auto shown = [](const Json& verdict) { return verdict.is_null() ? "-" : verdict.get<std::string>(); };
  for (const Cell& cell : cells) {
    addToGrid(report.grid, cell);
    section.table.rows.push_back({{cell.gpu, fmt::format("R{}", cell.driver), cell.link, cell.result(),
                                   shown(cell.behaviour), shown(cell.performance), cell.reason},
                                  cell.tone});
    report.tests.push_back({{cell.name(), cell.reason, cell.tone}, cell.output});
    if (!cell.output.empty())
      report.listings.push_back({fmt::format("{}: {}", cell.name(), cell.brief), cell.output});
    json["cells"].push_back({{"gpu", cell.gpu},
                             {"driver", cell.driver},
                             {"link", cell.link},
                             {"result", cell.result()},
                             {"reason", cell.reason},
                             {"exit_status", cell.tone == Tone::Muted ? Json() : Json(cell.ending.status)},
                             {"behaviour", cell.behaviour},
                             {"performance", cell.performance},
                             {"output", cell.output},
                             {"record", cell.record}});
  }
  for (const auto& [label, tone] :
       {std::pair{"Passed", Tone::Good}, {"Failed", Tone::Bad}, {"Skipped", Tone::Muted}}) {
    if (const auto count = std::ranges::count(cells, tone, &Cell::tone); count != 0)
      report.verdicts.push_back({label, fmt::format("{} of {}", count, cells.size()), tone});
  }
  report.sections = {std::move(section), {.title = "Counts", .plots = plotsOf(cells)}};
  publish(report, json, options);
}

}  // namespace

int matrix(const toolchain::Variables& chosen, const MatrixOptions& options, std::vector<std::string> words) {
  if (!words.empty() && words.front() == "--") words.erase(words.begin());
  if (words.empty())
    fail(CUDA_ERROR_INVALID_VALUE, "matrix needs a .cu file or a command; see `nogpu matrix --help`");
  requireWritable(options.report);
  if (!options.records.empty()) requireWritable(options.records / "record.json");
  toolchain::setVariables(chosen);
  unsetenv("NOGPU_REAL");
  std::vector<Cell> cells = planCells(options);
  const auto total = std::ranges::count_if(cells, &std::string::empty, &Cell::reason);
  int started = 0;
  for (Cell& cell : cells) {
    if (!cell.reason.empty()) continue;
    const std::string label = fmt::format("[{}/{}] {}", ++started, total, cell.name());
    const Progress progress(label + ": running");
    runCell(cell, options, words);
    if (const int signal = cell.ending.interruption; signal != 0)
      return endLike({.status = EXIT_FAILURE, .signal = signal});
    if (isatty(STDERR_FILENO) != 0) log("{}: {}", label, cell.brief);
  }
  const std::string baseline = compareCells(cells);
  publishCells(cells, baseline, words, options.report);
  return std::ranges::count(cells, Tone::Bad, &Cell::tone) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace nogpu::cli
