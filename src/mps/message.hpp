#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the daemon and its peers say over a socket. A message is one line of words, with single spaces between
// them and %XX for a space, a control character or a percent sign. A SEAT is one of a client's devices.
//
//   To the daemon, first         From the daemon
//   VERSION command WORD...      print TEXT (any number), then done, or refuse CODE REASON
//   VERSION attach NAME=VALUE... device GPU DOMAIN SMS MEMORY (for each seat), then
//                                welcome IDLE-MICROSECONDS, or refuse CODE REASON
//
//   From a client                To a client
//   busy SEAT 0|1                grant SEAT EPOCH SMS PACE IS-SHARED
//   ack EPOCH                    slice SEAT MICROSECONDS (-1 for no end)
//   use SEAT BYTES OVER-SOFT     room BYTES IS-EVICTING (the answer to reserve)
//   reserve SEAT BYTES IN-SOFT   fault CODE REASON
//   fault SEAT CODE              terminate CODE REASON (the client hangs up once its kernels have stopped)
namespace nogpu::mps {

inline constexpr std::string_view kWireVersion = "nogpu-mps-1";
// With its line end.
inline constexpr std::size_t kMostMessageBytes = 16384;

struct Message {
  template <typename... Words>
  static Message of(const Words&... words) {
    return {{fmt::to_string(words)...}};
  }

  // These throw Error if the word is missing or is not such a number.
  const std::string& text(std::size_t index) const;
  template <typename Number>
  Number number(std::size_t index) const;
  bool flag(std::size_t index) const { return number<int>(index) != 0; }

  std::string encode() const;

  std::vector<std::string> words;
};

// Takes the first message off the front of `buffer`. Empty if it has not all arrived. Throws Error if it is
// malformed or too long.
std::optional<Message> takeMessage(std::string_view& buffer);

}  // namespace nogpu::mps
