#include "mps/daemon/time_slicer.hpp"

#include <algorithm>

namespace nogpu::mps {

void TimeSlicer::update(Clock::time_point now, const std::map<std::string, Demand>& servers) {
  const auto waits = [&](const auto& server) { return server.second.isBusy && server.first != holder_; };
  auto next = std::find_if(servers.upper_bound(holder_), servers.end(), waits);
  if (next == servers.end()) next = std::ranges::find_if(servers, waits);
  sliceEnd_.reset();
  if (next == servers.end()) return;

  if (const auto held = servers.find(holder_); held != servers.end()) {
    const Demand& demand = held->second;
    if (demand.isBusy && now < heldSince_ + demand.slice) {
      sliceEnd_ = heldSince_ + demand.slice;
      return;
    }
    ++(demand.isBusy ? counts_[holder_].preempted : counts_[holder_].yielded);
  }
  holder_ = next->first;
  heldSince_ = now;
  if (std::ranges::none_of(servers, waits)) return;
  sliceEnd_ = now + next->second.slice;
  Counts& counts = counts_[holder_];
  ++counts.slices;
  counts.granted += duration_cast<std::chrono::microseconds>(*sliceEnd_ - now);
}

TimeSlicer::Counts TimeSlicer::countsOf(const std::string& server) const {
  const auto found = counts_.find(server);
  return found != counts_.end() ? found->second : Counts{};
}

}  // namespace nogpu::mps
