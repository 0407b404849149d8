#pragma once

#include <string>

#include "support/files.hpp"
#include "support/process.hpp"

namespace nogpu::ptx::testing {

struct Verdict {
  bool accepted;
  std::string log;
};

inline Verdict askPtxas(std::string_view text, const std::string& architecture) {
  const TemporaryFolder folder;
  const auto log = folder.path() / "log";
  const int status = runAndWait(
      {NOGPU_PTXAS, "-arch=" + architecture, folder.write("in.ptx", text), "-o", folder.path() / "out"}, log);
  return {status == 0, readFile(log).value_or("")};
}

}  // namespace nogpu::ptx::testing
