#include "toolchain/arguments.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "support/error.hpp"
#include "support/files.hpp"

namespace nogpu::toolchain {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    if (!part.empty()) parts.emplace_back(part);
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  return parts;
}

std::vector<std::string> splitResponseFile(std::string_view text) {
  std::vector<std::string> words;
  bool inWord = false;
  char quote = '\0';
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char c = text[index];
    if (quote == '\0' && std::isspace(static_cast<unsigned char>(c)) != 0) {
      inWord = false;
      continue;
    }
    if (!std::exchange(inWord, true)) words.emplace_back();
    if (c == '\\' && index + 1 < text.size()) {
      words.back() += text[++index];
    } else if (c == quote) {
      quote = '\0';
    } else if (quote == '\0' && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      words.back() += c;
    }
  }
  return words;
}

std::string joinResponseFile(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    text += '"';
    for (const char c : word) {
      if (c == '"' || c == '\\') text += '\\';
      text += c;
    }
    text += "\"\n";
  }
  return text;
}

std::vector<std::string> optionValues(const Command& command, std::initializer_list<std::string_view> names) {
  Command copy = command;
  return takeOption(copy, names);
}

std::vector<std::string> takeOption(Command& command, std::initializer_list<std::string_view> names) {
  std::vector<std::string> values;
  Command rest;
  for (std::size_t index = 0; index < command.size(); ++index) {
    const std::string& word = command[index];
    const std::size_t sign = word.find('=');
    const bool matches = std::ranges::find(names, word.substr(0, sign)) != names.end();
    if (matches && sign != std::string::npos) {
      values.push_back(word.substr(sign + 1));
    } else if (matches && index + 1 < command.size()) {
      values.push_back(command[++index]);
    } else {
      rest.push_back(word);
    }
  }
  command = std::move(rest);
  return values;
}

Command expandOptionsFiles(Command command) {
  for (const std::string& list : takeOption(command, {"-optf", "--options-file"})) {
    for (const std::string& file : split(list, ',')) {
      const auto text = readFile(file);
      if (!text) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot read the options file {}", file);
      std::ranges::move(splitResponseFile(*text), std::back_inserter(command));
    }
  }
  return command;
}

}  // namespace nogpu::toolchain
