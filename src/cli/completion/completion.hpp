#pragma once

#include <span>
#include <string>
#include <vector>

// The shells' scripts know nothing of the command line. They ask `nogpu __complete WORDS...`.
namespace nogpu::cli {

struct Grammar {
  struct Option {
    std::string name;
    std::string value;  // as --help names it; empty for a flag
  };
  std::string name;
  std::vector<Option> options;
  std::vector<Grammar> commands;
  bool takesFiles = false;
};

// Prints what the last word could become, one a line. Or it prints ":files" or ":commands", for the shell's
// own.
void printCompletions(const Grammar& nogpu, std::span<const std::string> words);

void printCompletionScript(const std::string& shell);

}  // namespace nogpu::cli
