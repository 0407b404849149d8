#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "support/process.hpp"
#include "toolchain/environment.hpp"

namespace nogpu::cli {

struct Supervision {
  toolchain::Variables variables;  // for the program alone
  // If set, it gets what the program writes to its standard output, and returns false to take no more.
  std::function<bool(std::string_view)> onOutput;
  // The program has no input, its errors join its output, and all that it started ends with it.
  bool isDetached = false;
  double timeoutSeconds = 0;  // 0 is never
};

struct Ending {
  int status = 0;  // as a shell gives it: 128 plus the signal, if there was one
  int signal = 0;
  bool timedOut = false;
  int interruption = 0;  // a signal that this process got, and passed on
  double seconds = 0;
};

// Runs the program as a child, and passes on the signals that are sent to this process.
Ending supervise(const Command& command, const Supervision& how = {});

// Dies of the program's signal, or else returns its status.
int endLike(const Ending& ending);

}  // namespace nogpu::cli
