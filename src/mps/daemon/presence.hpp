#pragma once

#include "mps/daemon/state.hpp"
#include "mps/socket.hpp"

namespace nogpu::mps {

// What the system sees of a daemon: its folders, sockets and logs, and a process for each server.
class Presence {
 public:
  // That process only lives and dies with its server, for the scripts that look for it or kill it.
  struct ServerProcess {
    int pid = 0;
    Descriptor life;  // readable once it has ended
  };

  // Takes the pipe directory and listens in it. Throws Error if another daemon has it.
  explicit Presence(const State& state);
  void notePid(int pid) const;

  // Brings it into line with the state, and gives the servers their process ids. Throws Error.
  void update(State& state);
  void writeLogs(State& state) const;
  // Leaves nothing but the logs.
  void withdraw();

  const std::map<Route, Descriptor>& sockets() const { return sockets_; }
  const std::map<std::string, ServerProcess>& processes() const { return processes_; }

 private:
  std::filesystem::path folderOf(const Route& route) const { return directory_ / route.server / route.space; }
  void keepSockets(const std::set<Route>& wanted);

  const std::filesystem::path directory_;
  const std::filesystem::path logDirectory_;
  Descriptor lock_;
  std::map<Route, Descriptor> sockets_;
  std::map<std::string, ServerProcess> processes_;
};

}  // namespace nogpu::mps
