#include "libs/nccl/mailbox.hpp"

#include <algorithm>

#include "libs/nccl/status.hpp"
#include "support/log.hpp"

namespace nogpu::libs::nccl {

void Mailbox::deliver(int sender, Message message) {
  const std::scoped_lock lock(mutex_);
  auto& queue = queues_[{sender, message.channel}];
  queue.push_back(std::move(message));
  changed_.notify_all();
}

void Mailbox::markGone(int sender) {
  const std::scoped_lock lock(mutex_);
  gone_.insert(sender);
  changed_.notify_all();
}

std::vector<Message> Mailbox::take(int ownRank, std::span<const int> senders, std::uint64_t channel,
                                   const Watch& watch) {
  const auto stall = std::chrono::steady_clock::now() + kPatience;
  std::unique_lock lock(mutex_);
  const auto isMissing = [&](int sender) { return queues_[{sender, channel}].empty(); };
  for (auto missing = senders.begin();
       (missing = std::find_if(missing, senders.end(), isMissing)) != senders.end();
       changed_.wait_for(lock, kTick)) {
    watch();
    for (const int sender : gone_) {
      if (!isMissing(sender) || std::ranges::count(senders, sender) == 0) continue;
      refuse(kRemoteError, "rank {} waits for rank {}, which has ended, failed or left the communicator",
             ownRank, sender);
    }
    if (std::chrono::steady_clock::now() > stall) {
      logLineOnce(fmt::format("{}: rank {} still waits for rank {} to make the matching call", currentCall(),
                              ownRank, *missing));
    }
  }
  std::vector<Message> messages;
  for (const int sender : senders) {
    auto& queue = queues_[{sender, channel}];
    messages.push_back(std::move(queue.front()));
    queue.pop_front();
  }
  return messages;
}

}  // namespace nogpu::libs::nccl
