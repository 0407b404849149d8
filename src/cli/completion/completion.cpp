#include "cli/completion/completion.hpp"

#include <algorithm>
#include <array>

#include "machine/checks.hpp"
#include "machine/features.hpp"
#include "machine/topology.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace nogpu::cli {
namespace {

using Words = std::vector<std::string>;

constexpr std::array<std::string_view, 3> kShells{"bash", "zsh", "fish"};

template <typename Rows, typename Name = std::identity>
Words namesOf(const Rows& rows, Name nameOf = {}) {
  Words names;
  names.reserve(rows.size());
  for (const auto& row : rows) names.push_back(fmt::format("{}", std::invoke(nameOf, row)));
  return names;
}

Words valuesOf(std::string_view option) {
  if (option == "--gpu") return namesOf(machine::gpuProfiles(), &machine::GpuProfile::id);
  if (option == "--driver") return namesOf(machine::driverProfiles(), &machine::DriverProfile::branch);
  if (option == "--link") return namesOf(machine::linkProfiles(), &machine::LinkProfile::id);
  if (option == "--feature") return namesOf(machine::featureRules(), &machine::FeatureRule::id);
  if (option == "--check") return namesOf(machine::kCheckKindNames);
  if (option == "--engine") return {"auto", "exact", "vector"};
  if (option == "--os") return {"linux", "windows"};
  if (option == "--driver-mode") return {"wddm", "mcdm", "tcc"};
  return {};
}

// `kept` is the start of the word, which the candidates continue.
void offer(const Words& candidates, std::string_view word, std::size_t kept = 0) {
  for (const std::string& candidate : candidates) {
    if (candidate.starts_with(word.substr(kept))) fmt::print("{}{}\n", word.substr(0, kept), candidate);
  }
}

void offerValues(const Grammar::Option& option, std::string_view word) {
  if (option.value.starts_with("FILE") || option.value == "FOLDER") {
    fmt::print(":files\n");
  } else {
    offer(valuesOf(option.name), word, word.find_last_of("=,") + 1);
  }
}

const Grammar::Option* findOption(const Grammar& command, std::string_view name) {
  const auto found = std::ranges::find(command.options, name, &Grammar::Option::name);
  return found != command.options.end() ? &*found : nullptr;
}

}  // namespace

void printCompletions(const Grammar& nogpu, std::span<const std::string> words) {
  if (words.empty()) return;
  const Grammar* command = &nogpu;
  const Grammar::Option* awaitsValue = nullptr;
  const auto runsProgram = [&] { return command->name == "run" || command->name == "matrix"; };
  for (const std::string& word : words.first(words.size() - 1)) {
    if (std::exchange(awaitsValue, nullptr) != nullptr) continue;
    if (const auto inner = std::ranges::find(command->commands, word, &Grammar::name);
        inner != command->commands.end()) {
      command = &*inner;
    } else if (const Grammar::Option* option = findOption(*command, word)) {
      if (!option->value.empty()) awaitsValue = option;
    } else if (runsProgram() && !word.starts_with('-')) {
      fmt::print(":files\n");  // the rest is the program's
      return;
    }
  }

  const std::string& word = words.back();
  if (awaitsValue != nullptr) {
    offerValues(*awaitsValue, word);
  } else if (const std::size_t equals = word.find('=');
             word.starts_with('-') && equals != std::string::npos) {
    if (const Grammar::Option* option = findOption(*command, word.substr(0, equals)))
      offerValues(*option, word);
  } else if (word.starts_with('-')) {
    offer(namesOf(command->options, &Grammar::Option::name), word);
  } else if (runsProgram()) {
    fmt::print(":commands\n");
  } else if (command->name == "completion") {
    offer(namesOf(kShells), word);
  } else if (command->takesFiles || command->name == "nvcc") {
    fmt::print(":files\n");
  } else {
    offer(namesOf(command->commands, &Grammar::name), word);
  }
}

void printCompletionScript(const std::string& shell) {
  if (std::ranges::count(kShells, shell) == 0)
    fail(CUDA_ERROR_INVALID_VALUE, "unknown shell '{}'; choose from: {}", shell, listOf(kShells));
  const std::filesystem::path file = installRoot() / "completion" / ("nogpu." + shell);
  const auto script = readFile(file);
  if (!script) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot read {}; install nogpu again", file.string());
  fmt::print("{}", *script);
}

}  // namespace nogpu::cli
