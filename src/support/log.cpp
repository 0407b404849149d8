#include "support/log.hpp"

#include <cstdio>
#include <mutex>
#include <set>

namespace nogpu {

void logLine(std::string_view text) {
  std::string line = "nogpu: ";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < ' ' && c != '\n') || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", byte);
    } else {
      line += c;
    }
  }
  line += '\n';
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
