#include "mps/daemon/serve.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <functional>

#include "mps/daemon/clients.hpp"
#include "mps/daemon/commands.hpp"

namespace nogpu::mps {
namespace {

constexpr std::size_t kMostConnections = 900;  // within the usual limit on open files
constexpr std::size_t kMostUnsentBytes = 4 << 20;
// Even with every byte escaped, this much text fits a message.
constexpr std::size_t kMostTextBytes = kMostMessageBytes / 4;

struct Connection {
  enum class Role : std::uint8_t { Unknown, Client, Waiting, Done };

  Channel channel;
  Peer peer;
  Route route;
  Role role = Role::Unknown;
  std::string unsent;
  // A command is done only when the clients that it terminated have stopped, and `quit` when all is over.
  std::vector<ConnectionId> awaited;
  bool awaitsExit = false;
};

class Daemon {
 public:
  Daemon(State& state, Presence& presence) : state_(state), presence_(presence) {
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigprocmask(SIG_BLOCK, &endings, nullptr);
    signals_ = Descriptor(signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  void run() {
    for (;;) {
      const Clock::time_point now = Clock::now();
      if (state_.quitsAt && now >= *state_.quitsAt) {
        for (const ConnectionId client : state_.clientsOf({}))
          state_.terminate(client, CUDA_ERROR_MPS_CLIENT_TERMINATED, "the MPS daemon was told to quit");
        state_.quitsAt = Clock::time_point::max();
      }
      const bool hadQueue = !state_.queue.empty();
      const Clock::time_point next = updateGrants(state_, now);
      if (hadQueue) presence_.update(state_);
      if (state_.quitsAt && state_.clients.empty()) break;
      presence_.writeLogs(state_);
      if (!flush()) awaitEvents(std::min(next, state_.quitsAt.value_or(next)));
    }
    state_.log("", "Exit");
    presence_.writeLogs(state_);
    presence_.withdraw();
    for (auto& [id, connection] : connections_) connection.awaitsExit = false;
    flush();
  }

 private:
  void awaitEvents(Clock::time_point until) {
    std::vector<pollfd> sources;
    std::vector<std::function<void()>> handlers;
    const auto watch = [&](int descriptor, int events, std::function<void()> handler) {
      sources.push_back({descriptor, static_cast<short>(events)});
      handlers.push_back(std::move(handler));
    };
    watch(signals_.get(), POLLIN, [this] {
      signalfd_siginfo signal{};
      if (read(signals_.get(), &signal, sizeof signal) > 0) state_.quitsAt = Clock::now();
    });
    for (const auto& [name, process] : presence_.processes())
      watch(process.life.get(), POLLIN, [this, name] { loseServer(name); });
    for (const auto& [route, socket] : presence_.sockets())
      watch(socket.get(), POLLIN, [this, route] { accept(route); });
    // Oldest first, so that what a client said earlier is known when a later peer asks.
    for (const auto& [id, connection] : connections_)
      watch(connection.channel.descriptor(), connection.unsent.empty() ? POLLIN : POLLIN | POLLOUT,
            [this, id] { readFrom(id); });

    const auto left = std::max(std::chrono::nanoseconds(until - Clock::now()), {});
    const timespec timeout{left.count() / std::nano::den, left.count() % std::nano::den};
    if (ppoll(sources.data(), sources.size(), &timeout, nullptr) <= 0) return;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if ((sources[i].revents & ~POLLOUT) != 0) handlers[i]();
    }
  }

  void accept(const Route& route) {
    if (!presence_.sockets().contains(route)) return;
    Descriptor socket(
        accept4(presence_.sockets().at(route).get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    ucred peer{};
    socklen_t size = sizeof peer;
    if (connections_.size() < kMostConnections &&
        getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
      connections_.emplace(++lastConnection_,
                           Connection{Channel(std::move(socket)), {peer.pid, peer.uid}, route});
  }

  void loseServer(const std::string& name) {
    constexpr const char* kReason = "this client's MPS server was killed";
    if (state_.protocol == 2) {
      state_.removeServer(name, CUDA_ERROR_MPS_RPC_FAILURE, kReason);
    } else {
      for (const ConnectionId client : state_.clientsOf({name}))
        state_.terminate(client, CUDA_ERROR_MPS_RPC_FAILURE, kReason);
      state_.server(name).isStopped = true;
      state_.server(name).pid = 0;
    }
    presence_.update(state_);
  }

  void readFrom(ConnectionId id) {
    Connection& connection = connections_.at(id);
    if (!connection.channel.fill()) return drop(id);
    try {
      while (const auto message = connection.channel.next()) {
        if (connection.role == Connection::Role::Unknown) {
          greet(id, connection, *message);
        } else if (state_.clients.contains(id)) {
          handleClientMessage(state_, id, *message);
        }
      }
    } catch (const Error& error) {
      detach(state_, id);
      const std::string reason = std::string(error.what()).substr(0, kMostTextBytes);
      state_.send(id, Message::of("refuse", static_cast<int>(error.code()), reason));
      connection.role = Connection::Role::Done;
    }
  }

  void greet(ConnectionId id, Connection& connection, const Message& message) {
    if (message.text(0) != kWireVersion) refuse("malformed message: it does not start with {}", kWireVersion);
    const bool attaches = message.text(1) == "attach";
    if (!attaches && message.text(1) != "command")
      refuse("malformed message: it is neither a command nor a client's");
    const Words words = Words(message.words).subspan(2);
    if (words.empty()) refuse("the command is empty");
    State earlier = state_;
    try {
      if (attaches) {
        attach(state_, {id, connection.peer, connection.route, variablesIn(words)});
      } else {
        runCommand(id, connection, words);
      }
      presence_.update(state_);
    } catch (const Error&) {
      state_ = std::move(earlier);
      presence_.update(state_);
      throw;
    }
    connection.role = attaches ? Connection::Role::Client : Connection::Role::Waiting;
  }

  static std::map<std::string, std::string> variablesIn(Words words) {
    std::map<std::string, std::string> variables;
    for (const std::string& word : words)
      variables[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    return variables;
  }

  void runCommand(ConnectionId id, Connection& connection, Words words) {
    const std::vector<ConnectionId> before = state_.clientsOf({});
    const std::string text =
        (state_.protocol == 2 ? runCommandV2 : runCommandV3)(state_, connection.peer, words);
    for (std::size_t at = 0; at < text.size(); at += kMostTextBytes)
      state_.send(id, Message::of("print", text.substr(at, kMostTextBytes)));
    std::ranges::set_difference(before, state_.clientsOf({}), std::back_inserter(connection.awaited));
    connection.awaitsExit = words[0] == "quit";
  }

  void drop(ConnectionId id) {
    detach(state_, id);
    connections_.erase(id);
  }

  // True if a connection ended.
  bool flush() {
    for (const auto& [id, message] : std::exchange(state_.outbox, {})) {
      if (const auto found = connections_.find(id); found != connections_.end())
        found->second.unsent += message.encode();
    }
    std::vector<ConnectionId> ended;
    for (auto& [id, connection] : connections_) {
      std::erase_if(connection.awaited,
                    [&](ConnectionId client) { return !state_.clients.contains(client); });
      if (connection.role == Connection::Role::Waiting && connection.awaited.empty() &&
          !connection.awaitsExit) {
        connection.unsent += Message::of("done").encode();
        connection.role = Connection::Role::Done;
      }
      std::string& unsent = connection.unsent;
      const ssize_t sent =
          unsent.empty() ? 0
                         : send(connection.channel.descriptor(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
      const bool isBroken = sent < 0 && errno != EAGAIN;
      if (sent > 0) unsent.erase(0, sent);
      if (isBroken || unsent.size() > kMostUnsentBytes ||
          (unsent.empty() && connection.role == Connection::Role::Done))
        ended.push_back(id);
    }
    for (const ConnectionId id : ended) drop(id);
    return !ended.empty();
  }

  State& state_;
  Presence& presence_;
  Descriptor signals_;
  std::map<ConnectionId, Connection> connections_;
  ConnectionId lastConnection_ = 0;
};

}  // namespace

void serve(State& state, Presence& presence) {
  presence.update(state);
  Daemon(state, presence).run();
}

}  // namespace nogpu::mps
