#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/error.hpp"
#include "support/files.hpp"

namespace nogpu {
namespace fs = std::filesystem;

namespace {

constexpr int kSignalStatusBase = 128;

std::vector<char*> argumentVector(const Command& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  return arguments;
}

}  // namespace

int runAndWait(const Command& command, const std::optional<fs::path>& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (output) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output->c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  }
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, command[0].c_str(), &actions, nullptr, argumentVector(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot run {}: {}", command[0], std::strerror(error));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    // The host program may reap its children itself, and then the status is lost.
    if (errno != EINTR) return EXIT_FAILURE;
  }
  return WIFSIGNALED(status) ? kSignalStatusBase + WTERMSIG(status) : WEXITSTATUS(status);
}

int replaceProcess(const Command& command) {
  execvp(command[0].c_str(), argumentVector(command).data());
  return errno;
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::error_code error;
  fs::create_directories(parent, error);
  std::string name = parent / "nogpu-XXXXXX";
  if (error || mkdtemp(name.data()) == nullptr) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot create a folder in {}: {}", parent.string(),
         std::strerror(error ? error.value() : errno));
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryFolder::write(const std::string& name, std::string_view contents) const {
  fs::path file = path_ / name;
  if (!writeFileAtomically(file, contents))
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", file.string());
  return file;
}

}  // namespace nogpu
