#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "libs/nccl/message.hpp"

namespace nogpu::libs::nccl {

// The messages that have reached one rank. Thread-safe.
class Mailbox {
 public:
  void deliver(int sender, Message message);
  // Nothing more will come from it.
  void markGone(int sender);

  // The next message of each sender. Refuses if one of them is gone and has left none.
  std::vector<Message> take(int ownRank, std::span<const int> senders, std::uint64_t channel,
                            const Watch& watch);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, std::uint64_t>, std::deque<Message>> queues_;
  std::set<int> gone_;
};

}  // namespace nogpu::libs::nccl
