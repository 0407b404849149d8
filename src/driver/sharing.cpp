#include "driver/sharing.hpp"

#include <atomic>

#include "driver/context.hpp"
#include "driver/memory_budget.hpp"
#include "driver/sm_share.hpp"
#include "machine/cgroups.hpp"
#include "machine/ledger.hpp"
#include "machine/visible_devices.hpp"
#include "mps/client.hpp"
#include "mps/values.hpp"

namespace nogpu::driver {
namespace {

std::atomic<CUresult> ending = CUDA_SUCCESS;

struct Shares {
  Shares() {
    machine::ownCgroup();  // so that cuInit is what reports a bad one
    client = mps::Client::attach();
    if (client != nullptr) {
      devices = client->devices();
      machine::recordMpsClient();
      return;
    }
    const machine::GpuProfile& gpu = *machine::settings().gpu;
    for (const int index : machine::visibleGpus())
      devices.push_back(
          {index, std::nullopt, machine::allSms(gpu), machine::localityDomains(gpu), gpu.memoryBytes});
  }

  mps::Client* client = nullptr;
  std::vector<DeviceShare> devices;
};

const Shares& shares() {
  static const auto* const all = new Shares;
  return *all;
}

// What CUDA_MPS_ACTIVE_THREAD_PERCENTAGE says now, if the program has asked that each context read it.
std::optional<unsigned> smsByPercentage(const DeviceShare& share) {
  const char* enabled = std::getenv(mps::kPerContextVariable);
  const char* percentage = std::getenv(mps::kPercentageVariable);
  if (enabled == nullptr || std::string_view(enabled) != "1" || percentage == nullptr || *percentage == '\0')
    return std::nullopt;
  const int whole = share.domain ? static_cast<int>(share.sms.count()) : state().gpu.smCount;
  return machine::smsForPercentage(whole, mps::parsePercentage(mps::kPercentageVariable, percentage));
}

// Each context starts where the last one ended, so that they overlap only once all SMs are in use.
machine::SmSet takeInTurn(const machine::SmSet& among, std::size_t count) {
  static std::atomic<std::size_t> taken = 0;
  const machine::SmSet later =
      machine::firstSms(among ^ machine::firstSms(among, taken.fetch_add(count) % among.count()), count);
  return later | machine::firstSms(among, count - later.count());
}

}  // namespace

const std::vector<DeviceShare>& deviceShares() { return shares().devices; }

const DeviceShare& shareOf(CUdevice device) {
  state().device(device);
  return deviceShares()[device];
}

mps::Client* mpsClient() { return shares().client; }

void followMpsServer(Driver& driver) {
  if (mpsClient() == nullptr) return;
  mpsClient()->follow([&driver](const Error& cause) {
    CUresult none = CUDA_SUCCESS;
    ending.compare_exchange_strong(none, cause.code());
    for (const auto& context : driver.contexts.all()) context->execution()->kernels.abort(cause);
    forfeitMemory();
  });
}

CUresult mpsEnding() { return ending.load(std::memory_order_relaxed); }

std::optional<int> sharedAttribute(CUdevice device, CUdevice_attribute attribute) {
  const DeviceShare& share = shareOf(device);
  if (!share.policy) return std::nullopt;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: {
      const auto current = findCurrentContext();
      return (current && current->device() == device ? current->policy() : share.policy)->smCount;
    }
    case CU_DEVICE_ATTRIBUTE_LOCALITY_DOMAIN_COUNT:
      return static_cast<int>(share.domains.size());
    case CU_DEVICE_ATTRIBUTE_LOCALITY_DOMAIN_MULTIPROCESSOR_COUNT:
      return static_cast<int>(share.domains.front().stable.count());
    default:
      return std::nullopt;
  }
}

std::shared_ptr<abi::SchedulingPolicy> policyForContext(CUdevice device, std::optional<unsigned> smCount) {
  const DeviceShare& share = shareOf(device);
  if (!share.policy) {
    if (smCount)
      fail(CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY, "a context with a limited number of SMs needs MPS");
    return nullptr;
  }
  require(smCount != 0U);
  const std::size_t all = share.sms.count();
  const std::size_t count = std::min<std::size_t>(alignUp(smCount.value_or(all), machine::kSmsPerPair),
                                                  smsByPercentage(share).value_or(all));
  if (count >= all) return share.policy;
  auto part = std::make_shared<SmShare>(share, takeInTurn(share.sms, count), static_cast<int>(count));
  part->paceAgainst(state().gpu.smCount);
  return part;
}

}  // namespace nogpu::driver
