#include "support/progress.hpp"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <csignal>

#include "support/log.hpp"

namespace nogpu {
namespace {

constexpr std::chrono::seconds kFirstReport{2};
constexpr std::chrono::seconds kPeriod{10};

void report(const std::stop_token& stop, const std::string& activity) {
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  for (auto elapsed = kFirstReport;
       !wake.wait_until(lock, stop, start + elapsed, [&] { return stop.stop_requested(); });
       elapsed += kPeriod - elapsed % kPeriod)
    log("{} ({} s)", activity, elapsed.count());
}

}  // namespace

Progress::Progress(std::string activity) {
  if (isatty(STDERR_FILENO) == 0) return;
  // The thread inherits a full mask, so that it takes no signal that is meant for the program.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    reporter_ = std::jthread(report, std::move(activity));
  } catch (const std::system_error& error) {
    log("cannot show progress: {}", error.what());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace nogpu
