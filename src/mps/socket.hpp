#pragma once

#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "mps/message.hpp"

namespace nogpu::mps {

inline constexpr const char* kSocketName = "control";
// Stands beside each of our sockets, so that one of NVIDIA's own daemon is left alone.
inline constexpr const char* kMarkerName = "nogpu-mps.lock";

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// One end of a socket, with what has arrived on it.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  // Reads once. False if the other end has gone.
  bool fill();
  // The next message that has arrived. Throws as takeMessage() does.
  std::optional<Message> next();
  // These two are for a blocking socket. Empty, or false, if the other end has gone.
  std::optional<Message> receive();
  bool send(const Message& message) const;

 private:
  Descriptor socket_;
  std::string input_;
};

// Where a daemon that is started now puts its sockets.
std::filesystem::path pipeDirectory();
// Where a client looks for one.
std::vector<std::filesystem::path> pipeDirectories();

// Empty if no daemon of ours listens there.
std::optional<Channel> connectTo(const std::filesystem::path& directory);
std::optional<Channel> connectToDaemon();
// Replaces a stale socket. The result does not block. Throws Error.
Descriptor listenIn(const std::filesystem::path& directory);

}  // namespace nogpu::mps
