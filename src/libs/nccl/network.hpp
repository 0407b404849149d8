#pragma once

#include "libs/nccl/mailbox.hpp"

namespace gloo::transport {
class Context;
}

namespace nogpu::libs::nccl {

// One rank's connections to the ranks in other processes, on Gloo's TCP transport. Gloo's own collectives
// cannot be aborted, and end the process when ranks disagree about a size.
class Network {
 public:
  // Every rank must call it, even one with no remote peers. What arrives goes to `inbox`.
  Network(int rank, int size, const std::vector<int>& remotePeers, const AllGather& allGather,
          const std::shared_ptr<Mailbox>& inbox);
  ~Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  // Returns when the message is in the peer's mailbox, or the peer is gone.
  void send(int peer, const Message& message) const;
  // Ends every connection, and with it any send() that waits.
  void close() const;

 private:
  class Link;

  std::shared_ptr<gloo::transport::Context> context_;
  std::map<int, std::unique_ptr<Link>> links_;
};

}  // namespace nogpu::libs::nccl
