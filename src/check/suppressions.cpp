#include "check/suppressions.hpp"

#include <algorithm>
#include <cctype>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/source_paths.hpp"

namespace nogpu::check {
namespace {

constexpr std::string_view kVersion = "1";

std::string_view trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

char lower(char letter) { return static_cast<char>(std::tolower(static_cast<unsigned char>(letter))); }

// `*` is the only special character, since kernels' names hold brackets.
bool matches(std::string_view pattern, std::string_view text) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  pattern.remove_prefix(star + 1);
  for (std::size_t next = 0; (next = pattern.find('*')) != std::string_view::npos;) {
    const std::size_t found = text.find(pattern.substr(0, next));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + next);
    pattern.remove_prefix(next + 1);
  }
  return text.ends_with(pattern);
}

// "reduce" for "void reduce<int>(int*)".
std::string_view plainName(std::string_view name) {
  name = name.substr(0, name.find_first_of("<("));
  return name.substr(name.rfind(' ') + 1);
}

bool names(std::string_view rule, const RuleInfo& info) {
  return rule == "*" || rule == info.id || rule == info.label() ||
         rule == info.id.substr(info.label().size() + 1);
}

}  // namespace

Suppressions::Suppressions(std::string_view text, std::string_view name) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos)
    fail(CUDA_ERROR_INVALID_VALUE, "{} is not UTF-8 text; it may have been saved as UTF-16", name);
  for (unsigned number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trim(text.substr(0, std::min(end, text.find('#'))));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
    if (line.empty()) continue;
    const std::size_t colon = std::min(line.find(':'), line.size());
    Entry entry{std::string(trim(line.substr(0, colon))),
                std::string(trim(line.substr(std::min(colon + 1, line.size()))))};
    std::ranges::transform(entry.rule, entry.rule.begin(), lower);
    if (entry.pattern.empty())
      fail(CUDA_ERROR_INVALID_VALUE, "{}:{}: expected KIND: PATTERN, such as `race: my_kernel`", name,
           number);
    if (entry.rule == "version") {
      if (entry.pattern == kVersion) continue;
      fail(CUDA_ERROR_INVALID_VALUE, "{}:{}: this nogpu reads version {} of suppression files, not {}", name,
           number, kVersion, entry.pattern);
    }
    if (std::ranges::none_of(kRules, [&](const RuleInfo& info) { return names(entry.rule, info); })) {
      fail(CUDA_ERROR_INVALID_VALUE,
           "{}:{}: unknown kind '{}'; choose memory, init, sync, race, hazard, stream, a rule such as "
           "memory/leak, or *",
           name, number, entry.rule);
    }
    entries_.push_back(std::move(entry));
  }
}

bool Suppressions::silences(const Finding& finding) const {
  const auto fits = [](const Entry& entry, const Side& side) {
    const std::string_view place = withoutFolders(side.place);
    const std::array<std::string_view, 5> texts{side.owner, plainName(side.owner), side.place, place,
                                                place.substr(0, place.rfind(':'))};
    return std::ranges::any_of(texts, [&](std::string_view text) { return matches(entry.pattern, text); });
  };
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return names(entry.rule, infoOf(finding.rule)) &&
           std::ranges::any_of(finding.sides, [&](const Side& side) { return fits(entry, side); });
  });
}

Suppressions readSuppressions() {
  const std::string file = environmentVariable(machine::kCheckSuppressionsVariable);
  if (file.empty()) return {};
  const auto text = readFile(file);
  if (!text) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot read the suppression file '{}'", file);
  return {*text, file};
}

}  // namespace nogpu::check
