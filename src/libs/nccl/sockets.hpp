#pragma once

#include <netinet/in.h>

#include <optional>
#include <string>
#include <utility>

#include "libs/nccl/message.hpp"

namespace nogpu::libs::nccl {

struct Interface {
  std::string name;
  in_addr address;
};

// The network interface that NCCL_SOCKET_IFNAME allows. One that leads to other machines is preferred.
Interface chooseInterface();

// From HOST:PORT.
sockaddr_in resolve(const std::string& text);

// TCP. Failures are refusals.
class Socket {
 public:
  // Port 0 picks a free one.
  static Socket listenAt(const sockaddr_in& address);
  // Tries again for up to `retrying` while nothing listens there.
  static Socket connectTo(const sockaddr_in& address, std::chrono::seconds retrying, const Watch& watch);

  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  sockaddr_in address() const;
  // Empty if nobody came within a tick.
  std::optional<Socket> accept() const;
  bool isClosedByPeer() const;

  void write(const Bytes& frame, const Watch& watch) const;
  Bytes read(std::size_t mostBytes, const Watch& watch) const;

 private:
  explicit Socket(int descriptor);
  static Socket open();
  bool isReady(short events, std::chrono::milliseconds timeout) const;
  void transfer(void* data, std::size_t size, short direction, const Watch& watch) const;

  int descriptor_;
};

}  // namespace nogpu::libs::nccl
