#include "libs/nccl/sockets.hpp"

#include <algorithm>
#include <array>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "libs/nccl/status.hpp"
#include "support/environment.hpp"

namespace nogpu::libs::nccl {
namespace {

// A list of prefixes. A leading ^ excludes them, and a leading = makes them whole names.
bool allows(std::string list, const std::string& name) {
  const bool excludes = list.starts_with('^');
  if (excludes) list.erase(0, 1);
  const bool isExact = list.starts_with('=');
  if (isExact) list.erase(0, 1);
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    if (isExact ? name == word : name.starts_with(word)) return !excludes;
  }
  return excludes;
}

std::string describe(const sockaddr_in& address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
  return fmt::format("{}:{}", text.data(), ntohs(address.sin_port));
}

}  // namespace

Interface chooseInterface() {
  const std::string wanted = environmentVariable("NCCL_SOCKET_IFNAME");
  const std::vector<std::string> preferences =
      !wanted.empty() ? std::vector<std::string>{wanted}
                      : std::vector<std::string>{"^lo,docker,virbr", "^lo", "lo"};
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) refuse(kSystemError, "cannot list the interfaces: {}", std::strerror(errno));
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const std::string& list : preferences) {
    for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET &&
          (each->ifa_flags & IFF_UP) != 0 && allows(list, each->ifa_name)) {
        return {each->ifa_name, reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr};
      }
    }
  }
  refuse(kSystemError, "no network interface is up, has an IPv4 address and fits NCCL_SOCKET_IFNAME ({})",
         wanted.empty() ? "not set" : wanted);
}

sockaddr_in resolve(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  require(colon != std::string::npos &&
              getaddrinfo(text.substr(0, colon).c_str(), text.substr(colon + 1).c_str(), &hints, &found) == 0,
          "'{}' is not an IPv4 host and a port, as in 127.0.0.1:29500", text);
  const sockaddr_in address = *reinterpret_cast<const sockaddr_in*>(found->ai_addr);
  freeaddrinfo(found);
  return address;
}

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  if (descriptor < 0) refuse(kSystemError, "cannot open a socket: {}", std::strerror(errno));
}

Socket::~Socket() {
  if (descriptor_ < 0) return;
  shutdown(descriptor_, SHUT_RDWR);  // a forked child may hold a copy
  close(descriptor_);
}

Socket Socket::open() { return Socket(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

Socket Socket::listenAt(const sockaddr_in& address) {
  Socket listener = open();
  const int on = 1;
  setsockopt(listener.descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.descriptor_, SOMAXCONN) != 0) {
    const int error = errno;
    refuse(kSystemError, "cannot listen at {}: {}", describe(address), std::strerror(error));
  }
  return listener;
}

Socket Socket::connectTo(const sockaddr_in& address, std::chrono::seconds retrying, const Watch& watch) {
  for (const auto end = std::chrono::steady_clock::now() + retrying;; std::this_thread::sleep_for(kTick)) {
    watch();
    Socket client = open();
    const int result =
        connect(client.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address);
    int error = result == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      while (!client.isReady(POLLOUT, kTick)) watch();
      socklen_t size = sizeof error;
      getsockopt(client.descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error == 0) return client;
    if (error != ECONNREFUSED || std::chrono::steady_clock::now() >= end) {
      refuse(error == ECONNREFUSED ? kRemoteError : kSystemError,
             "cannot reach the unique id's process at {}: {}. An id serves one communicator, and its process "
             "must live until all ranks have joined",
             describe(address), std::strerror(error));
    }
  }
}

sockaddr_in Socket::address() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

bool Socket::isReady(short events, std::chrono::milliseconds timeout) const {
  pollfd request{descriptor_, events, 0};
  return poll(&request, 1, static_cast<int>(timeout.count())) > 0;
}

std::optional<Socket> Socket::accept() const {
  if (!isReady(POLLIN, kTick)) return std::nullopt;
  const int accepted = accept4(descriptor_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (accepted < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return std::nullopt;
  return Socket(accepted);
}

bool Socket::isClosedByPeer() const { return isReady(POLLRDHUP, {}); }

void Socket::transfer(void* data, std::size_t size, short direction, const Watch& watch) const {
  for (auto* next = static_cast<char*>(data); size > 0;) {
    while (!isReady(direction, kTick)) watch();
    const ssize_t moved =
        direction == POLLIN ? recv(descriptor_, next, size, 0) : send(descriptor_, next, size, MSG_NOSIGNAL);
    if (moved < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (moved <= 0) refuse(kRemoteError, "a rank, or the unique id's process, left before all had joined");
    next += moved;
    size -= moved;
  }
}

void Socket::write(const Bytes& frame, const Watch& watch) const {
  const std::uint64_t size = frame.size();
  const Bytes whole(sizeof size + size);  // in one piece, or TCP would delay the second
  std::memcpy(whole.data(), &size, sizeof size);
  std::copy_n(frame.data(), size, whole.data() + sizeof size);
  transfer(whole.data(), whole.size(), POLLOUT, watch);
}

Bytes Socket::read(std::size_t mostBytes, const Watch& watch) const {
  std::uint64_t size = 0;
  transfer(&size, sizeof size, POLLIN, watch);
  if (size > mostBytes) refuse(kRemoteError, "the other end of a connection is not nogpu's NCCL");
  Bytes frame(size);
  transfer(frame.data(), size, POLLIN, watch);
  return frame;
}

}  // namespace nogpu::libs::nccl
