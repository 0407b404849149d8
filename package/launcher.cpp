// PREFIX/bin/nogpu, which becomes PREFIX/lib/nogpu/bin/nogpu. A wheel cannot hold a link, and a script's
// interpreter would change the environment and the signals that `nogpu run` passes on.
#include <unistd.h>

#include <cstdio>
#include <filesystem>

int main(int /*argc*/, char** argv) {
  std::error_code error;
  const auto prefix = std::filesystem::canonical("/proc/self/exe", error).parent_path().parent_path();
  const auto command = prefix / "lib/nogpu/bin/nogpu";
  if (!error) execv(command.c_str(), argv);
  std::fprintf(stderr,
               "nogpu: cannot run %s: %m. Link to the command instead of copying it, or install it again\n",
               command.c_str());
  return 2;
}
