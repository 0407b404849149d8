// nvidia-cuda-mps-control: it becomes the daemon, or passes commands to one.
#include <fcntl.h>
#include <getopt.h>
#include <sys/stat.h>

#include <algorithm>
#include <iostream>

#include "machine/features.hpp"
#include "machine/settings.hpp"
#include "mps/daemon/commands.hpp"
#include "mps/daemon/serve.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace nogpu::mps {
namespace {

constexpr const char* kHelp = R"(Usage: nvidia-cuda-mps-control [OPTIONS] [COMMAND]
nogpu's MPS control daemon. With no command, it reads commands from standard input; `help` lists them.

  -d, --daemon               Start the daemon in the background
  -f, --foreground           Start it in the foreground
  -p, --protocol 2|3         Its interface; 2 by default. CUDA_MPS_PROTOCOL_VERSION takes precedence
  -a, --apply FILE           Start it with this TOML file (v3)
  -m, --multiuser            Let all users share its servers (also -multiuser-server)
  -S, --static-partitioning  Give SMs only through partitions (v2)
  -q, --quit                 Stop it, and its servers
  -v, --version              Print the version
  -h, --help                 Print this text
)";
constexpr std::uintmax_t kMostConfigBytes = 1 << 20;

// By their letters, with any values.
using Options = std::map<int, std::string>;

Options parseOptions(int count, char** words) {
  static constexpr auto kLong = std::to_array<option>({{"daemon", no_argument, nullptr, 'd'},
                                                       {"foreground", no_argument, nullptr, 'f'},
                                                       {"protocol", required_argument, nullptr, 'p'},
                                                       {"apply", required_argument, nullptr, 'a'},
                                                       {"multiuser", no_argument, nullptr, 'm'},
                                                       {"multiuser-server", no_argument, nullptr, 'm'},
                                                       {"static-partitioning", no_argument, nullptr, 'S'},
                                                       {"quit", no_argument, nullptr, 'q'},
                                                       {"version", no_argument, nullptr, 'v'},
                                                       {"help", no_argument, nullptr, 'h'},
                                                       {}});
  Options options;
  for (int letter = 0;
       (letter = getopt_long_only(count, words, "+:dfp:a:mSqvh", kLong.data(), nullptr)) != -1;) {
    if (letter == '?') refuse("unknown option '{}'; see `nvidia-cuda-mps-control --help`", words[optind - 1]);
    if (letter == ':') refuse("the option '{}' needs a value", words[optind - 1]);
    options[letter] = optarg != nullptr ? optarg : "";
  }
  return options;
}

void requireFeature(machine::Feature feature, std::string_view what) {
  const machine::DriverProfile& driver = *machine::settings().driver;
  if (!machine::driverHas(driver, feature)) refuse("driver {} does not have {}", driver.branch, what);
}

std::string readConfig(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (!error && size > kMostConfigBytes)
    refuse("{} is too large: a config file may have {} bytes", path, kMostConfigBytes);
  const auto text = error ? std::nullopt : readFile(path);
  if (!text) refuse("cannot read {}: {}", path, error ? error.message() : "permission denied");
  return *text;
}

State initialState(const Options& options) {
  const std::string variable = environmentVariable("CUDA_MPS_PROTOCOL_VERSION");
  int protocol = options.contains('p') ? parseInteger("--protocol", options.at('p'), 2, 3) : 2;
  if (!variable.empty()) protocol = parseInteger("CUDA_MPS_PROTOCOL_VERSION", variable, 2, 3);
  if (protocol == 3) requireFeature(machine::Feature::MpsV3, "MPS v3");
  State state(protocol, pipeDirectory());
  state.isMultiuser = options.contains('m');
  state.needsPartitions = options.contains('S');
  if (state.needsPartitions) requireFeature(machine::Feature::MpsPartitions, "static partitioning");
  state.log("", fmt::format("Start, with protocol {}", protocol));
  if (!options.contains('a')) return state;
  if (protocol != 3) refuse("--apply needs MPS v3: add -p 3");
  applyConfig(state, readConfig(options.at('a')), options.at('a'));
  return state;
}

void runDaemon(const Options& options) {
  State state = initialState(options);
  umask(S_IWGRP | S_IWOTH);  // other users' clients must reach the sockets
  Presence presence(state);
  try {
    // Before the daemon is announced, all its sockets must exist. Its servers' processes must be its
    // children.
    State withoutProcesses = state;
    for (auto& [name, server] : withoutProcesses.servers) server.isStopped = true;
    presence.update(withoutProcesses);
    const int child = options.contains('d') ? fork() : 0;
    if (child < 0) refuse("cannot start the daemon's process");
    if (child > 0 || !options.contains('d')) {
      presence.notePid(child > 0 ? child : getpid());
      fmt::print("To connect CUDA applications to this daemon, set CUDA_MPS_PIPE_DIRECTORY={}\n",
                 state.pipeDirectory.string());
      std::fflush(stdout);
      if (child > 0) return;
    } else {
      setsid();
      const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
      for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing.get(), stream);
    }
    serve(state, presence);
  } catch (const std::exception& error) {
    state.log("", fmt::format("Failed: {}", error.what()));
    presence.writeLogs(state);
    presence.withdraw();
    throw;
  }
}

Channel reachDaemon() {
  auto channel = connectToDaemon();
  if (!channel) refuse("Cannot find MPS control daemon process in {}", pipeDirectory().string());
  return std::move(*channel);
}

// False if it is refused.
bool sendCommand(const std::vector<std::string>& words) {
  Message command = Message::of(kWireVersion, "command");
  command.words.insert(command.words.end(), words.begin(), words.end());
  if (command.encode().size() > kMostMessageBytes) {
    log("the command is too long: it may have {} bytes", kMostMessageBytes);
    return false;
  }
  Channel channel = reachDaemon();
  channel.send(command);
  while (const auto answer = channel.receive()) {
    const std::string& kind = answer->text(0);
    if (kind == "refuse") logLine(answer->text(2));
    if (kind != "print") return kind == "done";
    fmt::print("{}", answer->text(1));
    std::fflush(stdout);
  }
  refuse("the MPS daemon ended before it answered");
}

bool sendCommandsFromInput() {
  reachDaemon();
  bool succeeded = true;
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<std::string> words = splitAt(line, " \t\r");
    if (words.empty()) continue;
    const bool accepted = sendCommand(words);
    succeeded = succeeded && accepted;
    if (accepted && words[0] == "quit") break;
  }
  return succeeded;
}

bool run(int count, char** arguments) {
  const Options options = parseOptions(count, arguments);
  const std::vector<std::string> words(arguments + optind, arguments + count);
  const bool starts = options.contains('d') || options.contains('f');
  const auto modes =
      std::ranges::count_if(std::string_view("dfq"), [&](char letter) { return options.contains(letter); });
  if (options.contains('h')) {
    fmt::print("{}", kHelp);
  } else if (options.contains('v')) {
    fmt::print("Binary version: {}\n", machine::settings().driver->cudaVersion);
  } else if (modes + (words.empty() ? 0 : 1) > 1) {
    refuse("give only one of -d, -f, -q and a command");
  } else if (starts) {
    runDaemon(options);
  } else if (options.contains('a') || options.contains('m') || options.contains('S')) {
    refuse("-a, -m and -S take effect when the daemon starts: add -d or -f");
  } else if (options.contains('q')) {
    return sendCommand({"quit"});
  } else {
    return words.empty() ? sendCommandsFromInput() : sendCommand(words);
  }
  return true;
}

}  // namespace
}  // namespace nogpu::mps

int main(int argc, char** argv) {
  try {
    return nogpu::mps::run(argc, argv) ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    nogpu::logLine(error.what());
    return EXIT_FAILURE;
  }
}
