#pragma once

#include <bitset>
#include <vector>

#include "machine/profiles.hpp"

namespace nogpu::machine {

// By %smid.
using SmSet = std::bitset<256>;

// SMs are handed out two at a time.
inline constexpr int kSmsPerPair = 2;

struct LocalityDomain {
  SmSet stable;        // equally many in every domain
  SmSet supplemental;  // the rest
};

SmSet allSms(const GpuProfile& gpu);
std::vector<LocalityDomain> localityDomains(const GpuProfile& gpu);

// The `count` lowest, or all if there are fewer.
SmSet firstSms(const SmSet& among, std::size_t count);

// The SMs that a percentage of threads stands for: whole pairs, and at least one.
int smsForPercentage(int smCount, double percentage);

}  // namespace nogpu::machine
