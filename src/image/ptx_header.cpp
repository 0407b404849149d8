#include "image/ptx_header.hpp"

#include <algorithm>
#include <cstdio>
#include <string>

namespace nogpu::image {
namespace {

// ".version 9.5 .target sm_90, debug" and a few more.
constexpr int kWordsInHeader = 8;

std::string_view takeWord(std::string_view& text) {
  const auto skipTo = [&](std::size_t position) { text.remove_prefix(std::min(position, text.size())); };
  while (true) {
    skipTo(text.find_first_not_of(" \t\r\n,"));
    if (!text.starts_with("//") && !text.starts_with("/*")) break;
    const std::string_view end = text[1] == '/' ? "\n" : "*/";
    skipTo(text.find(end, 2));
    skipTo(end.size());
  }
  const std::string_view word = text.substr(0, text.find_first_of(" \t\r\n,/"));
  text.remove_prefix(word.size());
  return word;
}

std::string_view operandOf(std::string_view directive, std::string_view ptx) {
  for (int count = 0; count < kWordsInHeader; ++count) {
    if (takeWord(ptx) == directive) return takeWord(ptx);
  }
  return "";
}

}  // namespace

std::optional<int> ptxVersion(std::string_view ptx) {
  int major = 0;
  int minor = 0;
  if (std::sscanf(std::string(operandOf(".version", ptx)).c_str(), "%3d.%3d", &major, &minor) != 2)
    return std::nullopt;
  return (10 * major) + minor;
}

std::optional<machine::Target> ptxTarget(std::string_view ptx) {
  return machine::parseTarget(operandOf(".target", ptx));
}

std::vector<std::string> ptxKernels(std::string_view ptx) {
  std::vector<std::string> kernels;
  while (!ptx.empty()) {
    const std::string_view word = takeWord(ptx);
    if (word.empty() && !ptx.empty()) ptx.remove_prefix(1);  // a slash that starts no comment
    if (!word.ends_with(".entry")) continue;
    const std::string_view name = takeWord(ptx);
    kernels.emplace_back(name.substr(0, name.find_first_of("({;")));
  }
  std::ranges::sort(kernels);
  kernels.erase(std::ranges::unique(kernels).begin(), kernels.end());
  return kernels;
}

}  // namespace nogpu::image
