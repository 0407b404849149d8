#pragma once

#include <string>
#include <thread>

namespace nogpu {

// While it lives, says now and then what is taking so long, if standard error is a terminal. It writes whole
// lines, because compilers and the user's program write there too.
class Progress {
 public:
  explicit Progress(std::string activity);

 private:
  std::jthread reporter_;
};

}  // namespace nogpu
