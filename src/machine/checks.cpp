#include "machine/checks.hpp"

#include <algorithm>
#include <cctype>
#include <sstream>
#include <string>

#include "support/environment.hpp"
#include "support/error.hpp"

namespace nogpu::machine {

Checks readChecks() {
  std::string given = environmentVariable(kCheckVariable);
  for (char& letter : given)
    letter = letter == ',' ? ' ' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  Checks chosen;
  std::istringstream words(given);
  for (std::string word; words >> word;) {
    if (const auto* kind = std::ranges::find(kCheckKindNames, word); kind != kCheckKindNames.end()) {
      chosen.bits |= 1U << (kind - kCheckKindNames.begin());
    } else if (word == "all" || word == "1") {
      chosen.bits = (1U << kCheckKindNames.size()) - 1;
    } else if (word != "0") {
      fail(CUDA_ERROR_INVALID_VALUE,
           "unknown check '{}' ({}); choose from: all, memory, init, sync, race, stream", word,
           kCheckVariable);
    }
  }
  return chosen;
}

Checks checks() {
  static const Checks once = readChecks();
  return once;
}

}  // namespace nogpu::machine
