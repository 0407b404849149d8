#pragma once

#include <span>

#include "abi/scheduling_policy.hpp"
#include "machine/sm_layout.hpp"

namespace nogpu::device {

// Lasts as long as the process. An SM that is in none of `domains` counts as a stable one of domain 0.
const abi::SmPlaces& placesOf(const machine::SmSet& sms, std::span<const machine::LocalityDomain> domains);

}  // namespace nogpu::device
