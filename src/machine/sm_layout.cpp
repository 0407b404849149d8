#include "machine/sm_layout.hpp"

#include <algorithm>

#include "machine/attributes.hpp"

namespace nogpu::machine {

SmSet allSms(const GpuProfile& gpu) { return firstSms(SmSet().set(), gpu.smCount); }

// Boards differ in how they spread the supplemental SMs. Here each later domain has one pair and the first
// has the rest, so that a program which takes them for equal goes wrong.
std::vector<LocalityDomain> localityDomains(const GpuProfile& gpu) {
  const auto figure = [&](CUdevice_attribute attribute) {
    return deviceAttribute(gpu, driverProfiles().back(), 0, attribute).value();
  };
  const int count = figure(CU_DEVICE_ATTRIBUTE_LOCALITY_DOMAIN_COUNT);
  const int stable = figure(CU_DEVICE_ATTRIBUTE_LOCALITY_DOMAIN_MULTIPROCESSOR_COUNT);
  const int extraInFirst = gpu.smCount - (count * stable) - ((count - 1) * kSmsPerPair);
  std::vector<LocalityDomain> domains(count);
  SmSet left = allSms(gpu);
  for (LocalityDomain& domain : domains) {
    left ^= domain.stable = firstSms(left, stable);
    left ^= domain.supplemental = firstSms(left, &domain == domains.data() ? extraInFirst : kSmsPerPair);
  }
  return domains;
}

SmSet firstSms(const SmSet& among, std::size_t count) {
  SmSet first;
  for (std::size_t sm = 0; sm < among.size() && count > 0; ++sm) {
    if (!among[sm]) continue;
    first.set(sm);
    --count;
  }
  return first;
}

int smsForPercentage(int smCount, double percentage) {
  return std::max(static_cast<int>(smCount * percentage / 100) / kSmsPerPair, 1) * kSmsPerPair;
}

}  // namespace nogpu::machine
