// What peers send to the MPS daemon, one message after another, and the same bytes as a config file.

#include "mps/daemon/clients.hpp"
#include "mps/daemon/commands.hpp"
#include "target.hpp"

using namespace nogpu::mps;

namespace {

// "attach SERVER NAMESPACE NAME=VALUE...", "command WORD...", "leave", or a message of the newest client.
void deliver(State& state, ConnectionId& newest, const Message& message) {
  const std::string& kind = message.text(0);
  if (kind == "attach") {
    ++newest;
    AttachRequest request{newest, {static_cast<int>(newest), state.uid}, {message.text(1), message.text(2)}};
    if (!request.route.server.empty()) state.space(request.route);
    for (const std::string& word : Words(message.words).subspan(3))
      request.variables[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    attach(state, request);
  } else if (kind == "command" && message.words.size() > 1) {
    (state.protocol == 2 ? runCommandV2 : runCommandV3)(state, {.uid = state.uid},
                                                        Words(message.words).subspan(1));
  } else if (kind == "leave") {
    detach(state, newest);
  } else if (state.clients.contains(newest)) {
    handleClientMessage(state, newest, message);
  }
}

void converse(int protocol, std::string_view bytes) {
  State state(protocol, "/nonexistent");
  ConnectionId newest = 0;
  Clock::time_point now;
  while (const auto message = takeMessage(bytes)) {
    const std::string again = message->encode();
    std::string_view rest = again;
    // Escapes can make it too long.
    if (again.size() <= kMostMessageBytes)
      require(takeMessage(rest).value_or(Message{}).words == message->words);
    State earlier = state;
    if (!accepts([&] { deliver(state, newest, *message); })) state = std::move(earlier);
    updateGrants(state, now += std::chrono::milliseconds(3));
    state.outbox.clear();
  }
}

}  // namespace

void fuzz(std::string_view bytes) {
  for (const int protocol : {2, 3}) accepts([&] { converse(protocol, bytes); });
  State state(3, "/nonexistent");
  accepts([&] { applyConfig(state, bytes, "config"); });
}
