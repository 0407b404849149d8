#include "mps/daemon/presence.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <ranges>

#include "support/environment.hpp"
#include "support/files.hpp"

namespace nogpu::mps {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPidFile = "nvidia-cuda-mps-control.pid";
constexpr mode_t kReadableByAll = 0644;

[[noreturn]] void failAt(const fs::path& path) {
  fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot use {}: {}", path.string(), std::strerror(errno));
}

fs::path logDirectory() {
  const std::string chosen = environmentVariable("CUDA_MPS_LOG_DIRECTORY");
  return !chosen.empty() ? fs::absolute(chosen) : "/var/log/nvidia-mps";
}

Descriptor makeFolderWithMarker(const fs::path& folder) {
  std::error_code ignored;  // opening the marker tells
  fs::create_directories(folder, ignored);
  Descriptor marker(
      open((folder / kMarkerName).c_str(), O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kReadableByAll));
  if (!marker) failAt(folder);
  return marker;
}

Presence::ServerProcess startServerProcess() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) failAt("a socket for a server");
  Presence::ServerProcess process{0, Descriptor(ends[0])};
  const Descriptor theirs(ends[1]);
  process.pid = fork();
  if (process.pid < 0) failAt("a process for a server");
  if (process.pid > 0) return process;
  prctl(PR_SET_NAME, "nvidia-cuda-mps-server");
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(theirs.get(), STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  char byte = 0;
  _exit(read(STDIN_FILENO, &byte, 1) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);  // returns when the daemon has gone
}

void stop(const Presence::ServerProcess& process) {
  kill(process.pid, SIGKILL);
  waitpid(process.pid, nullptr, 0);
}

}  // namespace

Presence::Presence(const State& state) : directory_(state.pipeDirectory), logDirectory_(logDirectory()) {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(directory_ / kSocketName, ignored)) &&
      !fs::exists(directory_ / kMarkerName, ignored)) {
    refuse("{} is not nogpu's, and may be another MPS daemon's; remove it, or set CUDA_MPS_PIPE_DIRECTORY",
           (directory_ / kSocketName).string());
  }
  lock_ = makeFolderWithMarker(directory_);
  struct stat status{};
  // A marker with no name left belongs to a daemon that was quitting.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 || fstat(lock_.get(), &status) != 0 ||
      status.st_nlink == 0 || connectTo(directory_)) {
    refuse("An instance of this daemon is already running in {}", directory_.string());
  }
  sockets_[{}] = listenIn(directory_);
}

void Presence::notePid(int pid) const {
  if (!writeFileAtomically(directory_ / kPidFile, fmt::format("{}\n", pid))) failAt(directory_ / kPidFile);
}

void Presence::update(State& state) {
  std::erase_if(processes_, [&](const auto& entry) {
    const auto server = state.servers.find(entry.first);
    const bool isWanted = server != state.servers.end() && server->second.pid == entry.second.pid;
    if (!isWanted) stop(entry.second);
    return !isWanted;
  });
  std::set<Route> wanted{{}};
  for (auto& [name, server] : state.servers) {
    if (!server.isStopped && !processes_.contains(name))
      server.pid = (processes_[name] = startServerProcess()).pid;
    if (state.protocol == 2) continue;
    wanted.insert({name});
    for (const auto& [space, settings] : server.namespaces) wanted.insert({name, space});
  }
  keepSockets(wanted);
}

void Presence::keepSockets(const std::set<Route>& wanted) {
  for (const auto& [route, socket] : sockets_ | std::views::reverse) {  // inner folders first
    if (wanted.contains(route)) continue;
    unlink((folderOf(route) / kSocketName).c_str());
    unlink((folderOf(route) / kMarkerName).c_str());
    if (!route.server.empty()) rmdir(folderOf(route).c_str());
  }
  std::erase_if(sockets_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  for (const Route& route : wanted) {
    if (sockets_.contains(route)) continue;
    makeFolderWithMarker(folderOf(route));
    sockets_.emplace(route, listenIn(folderOf(route)));
  }
}

// As with NVIDIA's daemon, there are no logs if their folder cannot be written.
void Presence::writeLogs(State& state) const {
  for (const auto& [server, text] : std::exchange(state.logLines, {})) {
    const fs::path folder = state.protocol == 2 ? logDirectory_ : logDirectory_ / server;
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    const Descriptor file(open((folder / (server.empty() ? "control.log" : "server.log")).c_str(),
                               O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, kReadableByAll));
    if (file)
      dprintf(file.get(), "%s\n",
              fmt::format("[{:%F %T}] {}", fmt::gmtime(std::time(nullptr)), text).c_str());
  }
}

void Presence::withdraw() {
  for (const auto& [name, process] : std::exchange(processes_, {})) stop(process);
  unlink((directory_ / kPidFile).c_str());
  keepSockets({});
  lock_ = Descriptor();
}

}  // namespace nogpu::mps
