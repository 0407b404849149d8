#pragma once

#include <fstream>

#include "cli/commands.hpp"
#include "cli/platform.hpp"
#include "cli/supervise.hpp"

namespace nogpu::cli {

// --record and --trace, for one run.
class Recording {
 public:
  // `command` is as the user gave it.
  Recording(RunOptions options, Command command, Platform platform);

  // Adds what the program needs in order to be recorded.
  void watch(Supervision& how);
  // Throws Error if a file cannot be written.
  void save(const Ending& ending);

 private:
  bool isFromGpu() const { return platform_.probed && !platform_.probed->isNogpu; }
  std::string makeRecord(std::string_view journal, const Ending& ending);

  RunOptions options_;
  Command command_;
  Platform platform_;
  TemporaryFolder folder_;
  std::filesystem::path journal_ = folder_.write("journal", "");
  std::filesystem::path outputPath_ = folder_.write("stdout", "");
  std::ofstream output_{outputPath_};
};

}  // namespace nogpu::cli
