#include "device/exec/turns.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

#include "machine/settings.hpp"

namespace nogpu::device {
namespace {

constexpr std::chrono::nanoseconds kTurn = std::chrono::microseconds(250);

// Unlike the time that has passed, it leaves out what other programs took of the core.
std::chrono::nanoseconds threadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

void Turns::offer(const Policy& policy) {
  if (std::ranges::none_of(offers_, [&](const Policy* other) { return *other == policy; }))
    offers_.push_back(&policy);
}

bool Turns::choose() {
  wakeAt_ = Clock::time_point::max();
  isTimed_ = offers_.size() > 1 || (!offers_.empty() && *offers_[0] && (*offers_[0])->isLimited());
  const Policy* best = isTimed_ || offers_.empty() ? nullptr : offers_[0];
  if (isTimed_) {
    started_ = Clock::now();
    std::erase_if(accounts_, [&](const Account& account) { return account.usedPerSm <= leastUsedPerSm_; });
    double least = 0;
    for (const Policy* offered : offers_) {
      if (const auto turn = *offered ? (*offered)->nextTurn(started_) : started_; turn > started_) {
        wakeAt_ = std::min(wakeAt_, turn);
      } else if (const double used = accountOf(offered->get()).usedPerSm; best == nullptr || used < least) {
        best = offered;
        least = used;
      }
    }
    if (best != nullptr) {
      leastUsedPerSm_ = least;
      payer_ = *best;
      cpuTimeAtStart_ = threadCpuTime();
    }
  }
  offers_.clear();
  if (best != nullptr) chosen_ = best->get();
  return best != nullptr;
}

Turns::Clock::time_point Turns::endsAt() const { return started_ + kTurn; }

void Turns::finish(bool progressed) {
  const Policy payer = std::move(payer_);
  const std::chrono::nanoseconds used = threadCpuTime() - cpuTimeAtStart_;
  if (payer) payer->charge(started_, used);
  // Work that only waits uses little, and would be chosen again and again over what it waits for.
  const std::chrono::nanoseconds counted = progressed ? used : std::max(used, kTurn);
  accountOf(payer.get()).usedPerSm +=
      static_cast<double>(counted.count()) / (payer ? payer->smCount : machine::settings().gpu->smCount);
}

Turns::Account& Turns::accountOf(const abi::SchedulingPolicy* policy) {
  const auto found = std::ranges::find(accounts_, policy, &Account::policy);
  return found != accounts_.end() ? *found : accounts_.emplace_back(policy, leastUsedPerSm_);
}

}  // namespace nogpu::device
