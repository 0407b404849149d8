#pragma once

#include <memory>

#include "device/exec/pacer.hpp"
#include "device/exec/sm_places.hpp"
#include "driver/sharing.hpp"

namespace nogpu::driver {

// Fixed SMs out of those that the process has of a device. Whatever limits the whole also limits them.
class SmShare final : public abi::SchedulingPolicy {
 public:
  SmShare(const DeviceShare& device, const machine::SmSet& ownSms, int mostClusterBlocks)
      : SchedulingPolicy(static_cast<int>(ownSms.count()), mostClusterBlocks),
        sms(ownSms),
        places_(device::placesOf(ownSms, device.domains)),
        whole_(device.policy) {}

  // Gives it the part of the workers' time that its SMs are of so many.
  void paceAgainst(std::size_t total) { pacer_.setFraction(static_cast<double>(smCount) / total); }

  const abi::SmPlaces& places() const override { return places_; }
  bool isLimited() const override { return pacer_.isLimited() || (whole_ && whole_->isLimited()); }
  Clock::time_point nextTurn(Clock::time_point now) const override {
    return std::max(pacer_.readyAt(), whole_ ? whole_->nextTurn(now) : now);
  }
  void charge(Clock::time_point start, Clock::duration cpuTime) override {
    pacer_.charge(start, cpuTime);
    if (whole_) whole_->charge(start, cpuTime);
  }
  void countJobs(int change) override {
    if (whole_) whole_->countJobs(change);
  }
  void noteFault(CUresult code) override {
    if (whole_) whole_->noteFault(code);
  }

  const machine::SmSet sms;

 private:
  const abi::SmPlaces& places_;
  const std::shared_ptr<abi::SchedulingPolicy> whole_;
  device::Pacer pacer_;
};

}  // namespace nogpu::driver
