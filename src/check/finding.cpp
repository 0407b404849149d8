#include "check/finding.hpp"

#include <fmt/core.h>

#include "support/source_paths.hpp"

namespace nogpu::check {

std::string format(const Finding& finding) {
  std::string text =
      fmt::format("{}: {} [{}]", infoOf(finding.rule).label(), finding.what, infoOf(finding.rule).id);
  for (const Side& side : finding.sides)
    text +=
        fmt::format("\n  {}{}{}", side.text, side.place.empty() ? "" : ", at ", withoutFolders(side.place));
  return text;
}

}  // namespace nogpu::check
