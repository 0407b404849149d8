#include "cli/evidence/report.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace nogpu::cli {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --line: #8884; --plain: #5b87c7; --good: #2b9356; --bad: #d9453d; --muted: #8b8f98 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
p { margin: .2rem 0 } p, summary, td:last-child { overflow-wrap: anywhere }
.plain { --tone: var(--plain) } .good { --tone: var(--good) } .bad { --tone: var(--bad) } .muted { --tone: var(--muted) }
.verdicts, .plots { display: flex; flex-wrap: wrap; gap: 1rem; margin: 1rem 0 }
.verdicts div { border-left: .35rem solid var(--tone); padding: .4rem 1rem; background: #8881 }
.verdicts b { display: block; font-size: 1.25rem; color: var(--tone) }
.scroll { overflow-x: auto } table { border-collapse: collapse; margin: .5rem 0 }
th, td { padding: .3rem .7rem; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line) }
td { max-width: 44rem; overflow-wrap: break-word } td:last-child { min-width: 5rem }
.number { text-align: right; font-variant-numeric: tabular-nums }
tr.good, tr.bad { background: color-mix(in srgb, var(--tone) 13%, transparent) } tr.muted { color: var(--muted) }
.grid td { min-width: 7rem; text-align: center; color: #fff; background: var(--tone); border: 3px solid Canvas }
.grid th { border: 0 } .grid thead th { text-align: center }
figure { margin: 0; width: 22rem; max-width: 100% } figcaption { font-weight: 600 }
svg { width: 100% } svg text { font-size: 12px; fill: currentColor } svg rect { fill: var(--tone) }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8881; padding: .6rem } summary { cursor: pointer }
)";

// For HTML and XML alike, in an element or in an attribute.
std::string escaped(std::string_view text) {
  const std::string unicode = Json::parse(jsonText(printable(text, "\t\n"), -1));
  std::string result;
  for (std::string_view rest = unicode; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.starts_with("\xEF\xBF\xBE") || rest.starts_with("\xEF\xBF\xBF")) {  // XML forbids these two
      result += "\xEF\xBF\xBD";
      rest.remove_prefix(2);
    } else if (std::string_view("&<>\"'").find(rest[0]) != std::string_view::npos) {
      result += fmt::format("&#{};", static_cast<int>(rest[0]));
    } else {
      result += rest[0];
    }
  }
  return result;
}

const char* classOf(Tone tone) {
  return std::array{"plain", "good", "bad", "muted"}.at(static_cast<std::size_t>(tone));
}

std::string htmlOf(const Table& table) {
  const auto cell = [&](const char* tag, std::size_t column, std::string_view text) {
    return fmt::format("<{0}{1}>{2}</{0}>", tag,
                       table.headings[column].starts_with('>') ? " class=number" : "", escaped(text));
  };
  std::string html = "<div class=scroll><table><tr>";
  for (std::size_t column = 0; column < table.headings.size(); ++column)
    html +=
        cell("th", column, table.headings[column].substr(table.headings[column].starts_with('>') ? 1 : 0));
  for (const Table::Row& row : table.rows) {
    html += fmt::format("\n<tr class={}>", classOf(row.tone));
    for (std::size_t column = 0; column < row.cells.size(); ++column)
      html += cell("td", column, row.cells[column]);
  }
  return html + "</table></div>\n";
}

std::string htmlOf(const Report::Grid& grid) {
  std::string html = "<div class=scroll><table class=grid><thead><tr><th>";
  for (const std::string& column : grid.columns) html += "<th>" + escaped(column);
  html += "<tbody>";
  for (const auto& [name, marks] : grid.rows) {
    html += "\n<tr><th>" + escaped(name);
    for (const Report::Mark& mark : marks)
      html += fmt::format(R"(<td class={} title="{}">{})", classOf(mark.tone), escaped(mark.label),
                          escaped(mark.text));
  }
  return html + "</table></div>\n";
}

std::string htmlOf(const Report::Plot& plot) {
  constexpr int kWidth = 352;
  constexpr int kRowHeight = 22;
  constexpr int kCharacterWidth = 7;
  constexpr int kRoomForValue = 70;
  double largest = 0;
  int left = 0;
  for (const auto& bar : plot.bars) {
    largest = std::max(largest, bar.value);
    left = std::max(left, std::min(kWidth / 2, kCharacterWidth * static_cast<int>(bar.label.size() + 1)));
  }
  std::string html = fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg role="img" aria-label="{0}" viewBox="0 0 {1} {2}">)",
      escaped(plot.title), kWidth, plot.bars.size() * kRowHeight);
  int top = 0;
  for (const auto& bar : plot.bars) {
    const double length = 1 + (largest > 0 ? bar.value / largest * (kWidth - left - kRoomForValue) : 0);
    html += fmt::format(
        R"svg(<g transform="translate(0 {})"><text y="15">{}</text><rect class="{}" x="{}" y="3" width="{:.1f}" height="16"/>)svg"
        R"(<text x="{:.1f}" y="15">{}</text></g>)",
        top, escaped(bar.label), classOf(bar.tone), left, length, left + length + 5, escaped(bar.text));
    top += kRowHeight;
  }
  return html + "</svg></figure>\n";
}

std::string htmlOf(const Report::Section& section) {
  if (section.note.empty() && section.table.rows.empty() && section.plots.empty()) return "";
  std::string html = fmt::format("<h2>{}</h2><p>{}</p>\n", escaped(section.title), escaped(section.note));
  if (!section.table.rows.empty()) html += htmlOf(section.table);
  html += "<div class=plots>";
  for (const Report::Plot& plot : section.plots) html += htmlOf(plot);
  return html + "</div>\n";
}

void printReport(const Report& report) {
  for (const std::string& line : report.introduction) fmt::print("{}\n", printable(line));
  for (const Report::Section& section : report.sections) {
    if (section.table.rows.empty() && section.note.empty()) continue;
    fmt::print("\n{}\n", section.title);
    if (!section.table.rows.empty()) printTable(section.table, "  ");
    if (!section.note.empty()) fmt::print("  {}\n", printable(section.note));
  }
  fmt::print("\n");
  for (const Report::Mark& verdict : report.verdicts) fmt::print("{}: {}\n", verdict.label, verdict.text);
}

std::string makeHtml(const Report& report) {
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport "
      "content=\"width=device-width\">\n"
      "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
      "<title>{0}</title><style>{1}</style>\n<h1>{0}</h1>\n",
      escaped(report.title), kStyle);
  for (const std::string& line : report.introduction) html += fmt::format("<p>{}</p>\n", escaped(line));
  html += "<div class=verdicts>";
  for (const Report::Mark& verdict : report.verdicts)
    html += fmt::format("<div class={}>{}<b>{}</b></div>", classOf(verdict.tone), escaped(verdict.label),
                        escaped(verdict.text));
  html += "</div>\n";
  if (!report.grid.rows.empty()) html += htmlOf(report.grid);
  for (const Report::Section& section : report.sections) html += htmlOf(section);
  html += "<h2>Program output</h2>\n";
  for (const Report::Listing& listing : report.listings)
    html += fmt::format("<details><summary>{}</summary><pre>\n{}</pre></details>\n", escaped(listing.title),
                        escaped(listing.text));
  return html + "</html>\n";
}

std::string makeJunit(const Report& report) {
  const auto count = [&](Tone tone) { return std::ranges::count(report.tests, tone, &Report::Test::tone); };
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n",
      escaped(report.title), report.tests.size(), count(Tone::Bad), count(Tone::Muted));
  for (const Report::Test& test : report.tests) {
    xml += fmt::format(R"(<testcase classname="{}" name="{}">)", escaped(report.title), escaped(test.label));
    if (test.tone == Tone::Bad)
      xml += fmt::format(R"(<failure message="{0}">{0}</failure>)", escaped(test.text));
    if (test.tone == Tone::Muted) xml += fmt::format(R"(<skipped message="{}"/>)", escaped(test.text));
    if (!test.output.empty()) xml += fmt::format("<system-out>{}</system-out>", escaped(test.output));
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace

void requireWritable(const ReportOptions& options) {
  for (const std::filesystem::path& path : {options.html, options.junit}) {
    if (!path.empty()) requireWritable(path);
  }
}

void publish(const Report& report, const Json& json, const ReportOptions& options) {
  if (options.json) {
    printJson(json);
  } else {
    printReport(report);
  }
  if (!options.html.empty()) writeOutput(options.html, makeHtml(report));
  if (!options.junit.empty()) writeOutput(options.junit, makeJunit(report));
}

}  // namespace nogpu::cli
