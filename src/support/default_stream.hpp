#pragma once

#include <utility>

namespace nogpu {

// Lives during a call through a _ptds or _ptsz symbol, in which stream 0 is the thread's own stream.
// Each library has its own copy of the flag.
class PerThreadStreamScope {
 public:
  PerThreadStreamScope() : outer_(std::exchange(flag(), true)) {}
  ~PerThreadStreamScope() { flag() = outer_; }
  PerThreadStreamScope(const PerThreadStreamScope&) = delete;
  PerThreadStreamScope& operator=(const PerThreadStreamScope&) = delete;

  static bool active() { return flag(); }

 private:
  static bool& flag() {
    thread_local bool value = false;
    return value;
  }

  bool outer_;
};

}  // namespace nogpu
