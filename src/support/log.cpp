#include "support/log.hpp"

#include <cstdio>
#include <mutex>
#include <set>

#include "support/text.hpp"

namespace nogpu {

void logLine(std::string_view text) {
  const std::string line = "nogpu: " + printable(text, "\n") + '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void logLineOnce(const std::string& text) {
  // Never destroyed: programs call CUDA from their static destructors.
  static auto* const written = new std::set<std::string>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (written->insert(text).second) logLine(text);
}

}  // namespace nogpu
