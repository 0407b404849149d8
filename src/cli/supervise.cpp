#include "cli/supervise.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>

#include "support/error.hpp"
#include "toolchain/tools.hpp"

namespace nogpu::cli {
namespace {

constexpr int kSignalStatusBase = 128;
constexpr std::array kHandledSignals{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                     SIGUSR2, SIGALRM, SIGPIPE, SIGCHLD};

std::atomic<pid_t> signalTarget = 0;  // negative for a group
std::atomic<int> lastSignal = 0;

void passOn(int signal, siginfo_t* origin, void* /*context*/) {
  if (signal == SIGCHLD || signal == SIGPIPE) return;
  lastSignal = signal;
  // A terminal signals its whole group, and so has reached a child that is in it.
  if (origin->si_code != SI_KERNEL || signalTarget < 0) kill(signalTarget, signal);
}

// While it lives, those signals arrive only during ppoll().
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : kHandledSignals) sigaddset(&held, signal);
    sigprocmask(SIG_BLOCK, &held, &mask_);
    struct sigaction action{};
    action.sa_sigaction = passOn;
    action.sa_flags = SA_SIGINFO;
    for (std::size_t index = 0; index < kHandledSignals.size(); ++index)
      sigaction(kHandledSignals[index], &action, &actions_[index]);
  }
  ~HeldSignals() {
    // Ignoring a signal drops it if it is pending.
    std::signal(SIGPIPE, SIG_IGN);
    restore();
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

  void restore() const {
    for (std::size_t index = 0; index < kHandledSignals.size(); ++index)
      sigaction(kHandledSignals[index], &actions_[index], nullptr);
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  sigset_t mask_{};
  std::array<struct sigaction, kHandledSignals.size()> actions_{};
};

[[noreturn]] void becomeChild(const Command& command, const Supervision& how, int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (output >= 0) dup2(output, STDOUT_FILENO);
  if (how.isDetached) {
    setpgid(0, 0);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  }
  toolchain::setVariables(how.variables);
  _exit(toolchain::become(command));
}

// Returns the bytes read. At the end of the output it closes the pipe, and sets it to -1.
ssize_t relay(int& pipe, const Supervision& how) {
  std::array<char, 65536> buffer;
  const ssize_t got = read(pipe, buffer.data(), buffer.size());
  if (got > 0 && how.onOutput({buffer.data(), static_cast<std::size_t>(got)})) return got;
  close(std::exchange(pipe, -1));
  return 0;
}

}  // namespace

Ending supervise(const Command& command, const Supervision& how) {
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  std::array<int, 2> output{-1, -1};
  const HeldSignals signals;
  std::fflush(nullptr);
  const pid_t child = !how.onOutput || pipe2(output.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot run '{}': {}", command[0], std::strerror(errno));
  if (child == 0) {
    signals.restore();
    becomeChild(command, how, output[1]);
  }
  if (output[1] >= 0) close(output[1]);
  if (how.isDetached) setpgid(child, child);
  signalTarget = how.isDetached ? -child : child;
  lastSignal = 0;

  Ending ending;
  int status = 0;
  sigset_t none;
  sigemptyset(&none);
  while (waitpid(child, &status, WNOHANG) == 0) {
    // A driver's thread may take the child's signal, so this also looks now and then.
    constexpr timespec kLongestSleep{0, 100'000'000};
    pollfd watched{output[0], POLLIN, 0};
    if (ppoll(&watched, 1, &kLongestSleep, &none) > 0) relay(output[0], how);
    if (how.timeoutSeconds > 0 && elapsed() > how.timeoutSeconds && !std::exchange(ending.timedOut, true))
      kill(signalTarget, SIGKILL);
  }
  ending.seconds = elapsed();
  if (how.isDetached) kill(signalTarget, SIGKILL);
  // A daemon that it started may hold the pipe open, so only what is there now is read.
  int left = 0;
  if (output[0] >= 0) ioctl(output[0], FIONREAD, &left);
  while (left > 0 && output[0] >= 0) left -= static_cast<int>(relay(output[0], how));
  if (output[0] >= 0) close(output[0]);

  ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  ending.status = ending.signal != 0 ? kSignalStatusBase + ending.signal : WEXITSTATUS(status);
  ending.interruption = lastSignal;
  return ending;
}

int endLike(const Ending& ending) {
  if (ending.signal == 0) return ending.status;
  // A core file of this process would replace the program's.
  constexpr rlimit kNoCore{0, 0};
  setrlimit(RLIMIT_CORE, &kNoCore);
  std::fflush(nullptr);
  std::signal(ending.signal, SIG_DFL);
  std::raise(ending.signal);
  return ending.status;
}

}  // namespace nogpu::cli
