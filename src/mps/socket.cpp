#include "mps/socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "support/error.hpp"

namespace nogpu::mps {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRootDefault = "/run/nvidia-mps";
constexpr const char* kUserDefault = "/tmp/nvidia-mps";

const char* chosenDirectory() {
  const char* chosen = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  return chosen != nullptr && *chosen != '\0' ? chosen : nullptr;
}

// An address holds only 108 bytes, so it names the folder by a descriptor.
class Address {
 public:
  explicit Address(const fs::path& directory)
      : folder_(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
    fmt::format_to(address_.sun_path, "/proc/self/fd/{}/{}", folder_.get(), kSocketName);
  }

  int connect(const Descriptor& socket) const { return ::connect(socket.get(), generic(), sizeof address_); }
  int bind(const Descriptor& socket) const { return ::bind(socket.get(), generic(), sizeof address_); }

 private:
  const sockaddr* generic() const { return reinterpret_cast<const sockaddr*>(&address_); }

  Descriptor folder_;
  sockaddr_un address_{.sun_family = AF_UNIX};
};

}  // namespace

bool Channel::fill() {
  std::array<char, 4096> bytes;
  const ssize_t count = read(socket_.get(), bytes.data(), bytes.size());
  if (count > 0) input_.append(bytes.data(), count);
  return count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
}

std::optional<Message> Channel::next() {
  std::string_view rest = input_;
  auto message = takeMessage(rest);
  input_.erase(0, input_.size() - rest.size());
  return message;
}

std::optional<Message> Channel::receive() {
  do {
    if (auto message = next()) return message;
  } while (fill());
  return std::nullopt;
}

bool Channel::send(const Message& message) const {
  const std::string line = message.encode();
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) rest.remove_prefix(count);
  }
  return true;
}

fs::path pipeDirectory() {
  if (const char* chosen = chosenDirectory()) return fs::absolute(chosen);
  return geteuid() == 0 ? kRootDefault : kUserDefault;
}

std::vector<fs::path> pipeDirectories() {
  if (const char* chosen = chosenDirectory()) return {chosen};
  if (geteuid() == 0) return {kRootDefault, kUserDefault};
  return {kUserDefault, kRootDefault};
}

std::optional<Channel> connectTo(const fs::path& directory) {
  if (access((directory / kMarkerName).c_str(), F_OK) != 0) return std::nullopt;
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const Address address(directory);
  while (address.connect(socket) != 0) {
    if (errno != EINTR) return std::nullopt;
  }
  return Channel(std::move(socket));
}

std::optional<Channel> connectToDaemon() {
  for (const fs::path& directory : pipeDirectories()) {
    if (auto channel = connectTo(directory)) return channel;
  }
  return std::nullopt;
}

Descriptor listenIn(const fs::path& directory) {
  // Anyone may connect: the daemon decides by the peer's credentials.
  constexpr mode_t kForAll = 0666;
  const fs::path path = directory / kSocketName;
  unlink(path.c_str());
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (Address(directory).bind(socket) != 0 || chmod(path.c_str(), kForAll) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0)
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot listen on {}: {}", path.string(), std::strerror(errno));
  return socket;
}

}  // namespace nogpu::mps
