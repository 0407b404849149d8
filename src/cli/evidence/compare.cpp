#include "cli/evidence/comparison.hpp"
#include "cli/evidence/report.hpp"
#include "cli/records/record_file.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace nogpu::cli {
namespace {

Tone toneOf(Change change) {
  if (change == Change::Regressed) return Tone::Bad;
  if (change == Change::Unknown) return Tone::Muted;
  return change == Change::Improved ? Tone::Good : Tone::Plain;
}

std::string introduce(const char* label, const std::filesystem::path& path, const Json& record) {
  return fmt::format("{}: {}, {} on {}: {}", label, path.string(), isFromGpu(record) ? "a real run" : "nogpu",
                     describeMachine(record),
                     fmt::join(record["command"].get<std::vector<std::string>>(), " "));
}

// What the runs were given. It explains differences, and is not one itself.
Table circumstances(const Json& before, const Json& after) {
  Table table{{"What", "A", "B"}};
  const auto add = [&](const std::string& name, const std::string& old, const std::string& fresh) {
    if (old != fresh)
      table.rows.push_back({{name, old.empty() ? "none" : old, fresh.empty() ? "none" : fresh}});
  };
  const auto listed = [](const Json& names) { return listOf(names.get<std::vector<std::string>>()); };
  add("Machine", describeMachine(before), describeMachine(after));
  add("nogpu", before["nogpu"], after["nogpu"]);
  add("Built for", listed(before["targets"]), listed(after["targets"]));
  add("Default stream", listed(before["default_stream"]), listed(after["default_stream"]));
  for (const char* field : {"libraries", "python_packages"}) {
    Json all = before[field];
    all.update(after[field]);
    for (const auto& item : all.items())
      add(item.key(), before[field].value(item.key(), ""), after[field].value(item.key(), ""));
  }
  return table;
}

void addBehaviour(const Comparison& comparison, Report& report, Json& json) {
  Report::Section section{"Behaviour",
                          comparison.differences.empty() ? "No difference in outputs, errors or paths. " : "",
                          {{"Change", "What", "A", "B"}}};
  if (!comparison.notCompared.empty())
    section.note += fmt::format("Not compared, as a record lacks them: {}.", listOf(comparison.notCompared));
  Report::Test test{{"behaviour", "", toneOf(comparison.behaviour)}};
  if (comparison.behaviour == Change::Unknown) test.text = section.note;
  Json differences = Json::array();
  for (const auto& [kind, subject, before, after, change] : comparison.differences) {
    section.table.rows.push_back({{nameOf(change), subject, before, after}, toneOf(change)});
    differences.push_back(
        {{"kind", kind}, {"subject", subject}, {"a", before}, {"b", after}, {"change", nameOf(change)}});
    if (change == Change::Regressed) test.text += fmt::format("{}: from {} to {}\n", subject, before, after);
  }
  json["behaviour"] = {{"verdict", nameOf(comparison.behaviour)},
                       {"differences", differences},
                       {"not_compared", comparison.notCompared}};
  report.verdicts.push_back({"Behaviour", nameOf(comparison.behaviour), test.tone});
  report.sections.push_back(std::move(section));
  report.tests.push_back(std::move(test));
}

void addPerformance(const Comparison& comparison, Report& report, Json& json) {
  Report::Section section{"Performance", comparison.basis, {{"Change", "What", ">A", ">B"}}};
  Report::Test test{{"performance", comparison.performance == Change::Unknown ? comparison.basis : "",
                     toneOf(comparison.performance)}};
  Json measures = Json::array();
  for (const Measure& measure : comparison.measures) {
    const std::string before = measure.text(measure.before);
    const std::string after = measure.text(measure.after);
    const Tone tone = measure.decides ? toneOf(measure.change) : Tone::Muted;
    section.table.rows.push_back(
        {{measure.decides ? nameOf(measure.change) : "", measure.name, before, after}, tone});
    measures.push_back({{"id", measure.id},
                        {"name", measure.name},
                        {"a", measure.before},
                        {"b", measure.after},
                        {"change", measure.decides ? Json(nameOf(measure.change)) : Json()}});
    if (tone == Tone::Bad) test.text += fmt::format("{}: from {} to {}\n", measure.name, before, after);
    if (measure.decides && measure.before + measure.after > 0)
      section.plots.push_back(
          {measure.name,
           {{{"A", before, Tone::Muted}, measure.before}, {{"B", after, tone}, measure.after}}});
  }
  json["performance"] = {
      {"verdict", nameOf(comparison.performance)}, {"basis", comparison.basis}, {"measures", measures}};
  report.verdicts.push_back({"Performance", nameOf(comparison.performance), test.tone});
  report.sections.push_back(std::move(section));
  report.tests.push_back(std::move(test));
}

}  // namespace

int compare(const CompareOptions& options) {
  const Json before = readRecord(options.before);
  const Json after = readRecord(options.after);
  for (const auto& output : {options.report.html, options.report.junit}) {
    if (std::error_code absent;
        equivalent(output, options.before, absent) || equivalent(output, options.after, absent))
      fail(CUDA_ERROR_INVALID_VALUE, "'{}' is one of the records, so no report is written there",
           output.string());
  }
  requireWritable(options.report);
  ComparisonRules rules{.tolerance = options.tolerancePercent / 100};
  for (const std::string& name : options.ignored) rules.ignored.insert(normalized(name));
  const Comparison comparison = compareRecords(before, after, rules);

  Report report{"nogpu compare",
                {introduce("A", options.before, before), introduce("B", options.after, after)}};
  if (!rules.ignored.empty()) report.introduction.push_back("Ignored: " + listOf(rules.ignored));
  Json json{{"format", "nogpu-comparison"}, {"version", 1},
            {"a", options.before.string()}, {"b", options.after.string()},
            {"ignored", rules.ignored},     {"circumstances", Json::array()}};
  addBehaviour(comparison, report, json);
  addPerformance(comparison, report, json);
  if (Table table = circumstances(before, after); !table.rows.empty()) {
    for (const Table::Row& row : table.rows)
      json["circumstances"].push_back({{"subject", row.cells[0]}, {"a", row.cells[1]}, {"b", row.cells[2]}});
    report.sections.push_back({"Circumstances", "", std::move(table)});
  }
  report.listings = {{"The start of A's", before["outputs"]["stdout"]["start"]},
                     {"The start of B's", after["outputs"]["stdout"]["start"]}};
  publish(report, json, options.report);
  return comparison.behaviour == Change::Regressed || comparison.performance == Change::Regressed
             ? EXIT_FAILURE
             : EXIT_SUCCESS;
}

}  // namespace nogpu::cli
