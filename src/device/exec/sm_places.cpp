#include "device/exec/sm_places.hpp"

#include <mutex>
#include <set>

namespace nogpu::device {

const abi::SmPlaces& placesOf(const machine::SmSet& sms, std::span<const machine::LocalityDomain> domains) {
  abi::SmPlaces places;
  for (std::uint32_t sm = 0; sm < sms.size(); ++sm) {
    if (!sms[sm]) continue;
    std::uint32_t& place = places.emplace_back(sm);
    for (std::uint32_t id = 0; id < domains.size(); ++id) {
      if (domains[id].supplemental[sm]) place |= 1U << abi::kSupplementalShift;
      if (domains[id].supplemental[sm] || domains[id].stable[sm]) place |= id << abi::kDomainShift;
    }
  }
  static auto* const known = new std::set<abi::SmPlaces>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return *known->insert(std::move(places)).first;
}

}  // namespace nogpu::device
