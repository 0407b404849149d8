#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "mps/offered_device.hpp"
#include "mps/socket.hpp"
#include "support/error.hpp"

namespace nogpu::mps {

// This process as a client of an MPS server. It is never destroyed. Thread-safe.
class Client {
 public:
  // Null if there is no daemon. Waits while the server takes SMs back for it, and throws its refusal.
  static Client* attach();
  // From now on, follows the server. `onEnd` is called if CUDA must end in this process, and stops its work.
  void follow(std::function<void(const Error&)> onEnd);

  const std::vector<OfferedDevice>& devices() const { return devices_; }

  // How many bytes in all the other clients leave it on the device.
  std::uint64_t memoryAllowance(int device, std::uint64_t usedBytes);
  // Asks to use `bytes` in all, and gives the allowance. Within its soft limit, it may wait for an eviction.
  std::uint64_t reserveMemory(int device, std::uint64_t bytes, bool isWithinSoftLimit);
  void noteMemory(int device, std::uint64_t bytes, bool isOverSoftLimit);

 private:
  class Seat;

  explicit Client(Channel channel) : channel_(std::move(channel)) {}
  void send(const Message& message);
  void listen();
  void handle(const Message& message);
  void addDevice(const Message& message);
  void end(const Error& cause);

  Channel channel_;
  std::vector<OfferedDevice> devices_;
  std::vector<std::shared_ptr<Seat>> seats_;
  std::function<void(const Error&)> onEnd_;
  std::mutex sendMutex_;

  // Only the thread that listens uses these.
  std::uint64_t epoch_ = 0;
  std::optional<std::uint64_t> awaitedChange_;  // of the scheduler; it then acknowledges, or hangs up
  bool isTerminated_ = false;

  std::mutex requestMutex_;  // one question at a time
  std::mutex answerMutex_;
  std::condition_variable answered_;
  std::optional<Message> answer_;
  std::optional<Error> endCause_;
};

}  // namespace nogpu::mps
