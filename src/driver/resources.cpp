#include "driver/resources.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "driver/driver.hpp"
#include "driver/sharing.hpp"
#include "machine/features.hpp"
#include "support/numbers.hpp"

namespace nogpu::driver {
namespace {

using machine::Feature;
using machine::SmSet;
using Group = CU_DEV_SM_RESOURCE_GROUP_PARAMS;

constexpr unsigned kSmsPerPair = machine::kSmsPerPair;
constexpr unsigned kLargestClusterSms = 16;
constexpr unsigned kBackfill = CU_DEV_SM_RESOURCE_GROUP_BACKFILL;
constexpr unsigned kInDomain = CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_ID;
constexpr unsigned kSupplemental = CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_SUPPLEMENTAL_SMS;

// What a CUdevResource holds in its private bytes, because programs copy it freely.
struct Hidden {
  static constexpr std::uint32_t kMagic = 0x5365526e;
  std::uint32_t magic = kMagic;
  CUdevice device = 0;
  std::uint64_t split = 0;  // the call that made it; 0 for a query
  SmSet sms;
  bool canBeSplit = true;
  bool allowsLargeClusters = true;
};
static_assert(sizeof(Hidden) <= sizeof CUdevResource{}._internal_padding);

template <typename... Args>
[[noreturn]] void refuseConfiguration(fmt::format_string<Args...> reason, Args&&... args) {
  fail(CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION, reason, std::forward<Args>(args)...);
}

bool hasClusters() { return state().gpu.sm >= 90; }
unsigned defaultAlignment() { return hasClusters() ? 8 : kSmsPerPair; }
unsigned largestAlignment() { return hasClusters() ? 32 : kSmsPerPair; }
unsigned smallestPartition() { return !hasClusters() && state().gpu.sm >= 80 ? 4 : defaultAlignment(); }
bool driverHas(Feature feature) { return machine::driverHas(*state().settings.driver, feature); }

unsigned workQueueCount() {
  constexpr int kDefault = 8;
  constexpr int kMost = 32;
  const char* given = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  const long count = given != nullptr ? std::strtol(given, nullptr, 10) : 0;
  return count >= 1 && count <= kMost ? count : kDefault;
}

CUdevResource withHidden(CUdevResourceType type, const Hidden& hidden) {
  CUdevResource resource{type};
  std::memcpy(resource._internal_padding, &hidden, sizeof hidden);
  return resource;
}

Hidden hiddenIn(const CUdevResource& resource) {
  Hidden hidden;
  std::memcpy(static_cast<void*>(&hidden), resource._internal_padding, sizeof hidden);
  if (hidden.magic != Hidden::kMagic || (hidden.sms & ~shareOf(hidden.device).sms).any())
    fail(CUDA_ERROR_INVALID_VALUE, "the resource did not come from a query or a split");
  return hidden;
}

CUdevResource smResource(Hidden hidden, const SmSet& sms, CUdevSmResource figures) {
  hidden.sms = sms;
  CUdevResource resource = withHidden(CU_DEV_RESOURCE_TYPE_SM, hidden);
  figures.smCount = sms.count();
  resource.sm = figures;
  return resource;
}

// Takes groups out of an input, one after the other.
class Splitter {
 public:
  explicit Splitter(const CUdevResource& input) {
    require(input.type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
    rest_ = hiddenIn(input);
    if (!rest_.canBeSplit)
      refuseConfiguration("the result of a split can be split again only through a green context made of it");
    rest_.split = newId();
    rest_.canBeSplit = false;
  }

  CUdevice device() const { return rest_.device; }
  const SmSet& left() const { return rest_.sms; }
  void forgoLargeClusters() { rest_.allowsLargeClusters = false; }

  void take(const SmSet& sms, const CUdevSmResource& figures) {
    split_.groups.push_back(smResource(rest_, sms, figures));
    rest_.sms ^= sms;
  }

  Split finish(const CUdevSmResource& figures, bool remainderCanBeSplit) {
    rest_.canBeSplit = remainderCanBeSplit;
    if (left().any()) split_.remainder = smResource(rest_, left(), figures);
    return std::move(split_);
  }

 private:
  Hidden rest_;
  Split split_;
};

// The SMs that a group may have, in the order in which it takes them.
std::vector<SmSet> sourcesFor(const Group& group, const Splitter& splitter) {
  if ((group.flags & kInDomain) == 0) return {splitter.left()};
  const auto& domains = shareOf(splitter.device()).domains;
  const bool anyDomain = group.localityDomainId == CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_ID_ANY;
  if (!anyDomain && group.localityDomainId >= domains.size()) {
    fail(CUDA_ERROR_INVALID_VALUE, "there is no locality domain {}: the device has {}",
         group.localityDomainId, domains.size());
  }
  machine::LocalityDomain own;
  machine::LocalityDomain others;
  for (unsigned id = 0; id < domains.size(); ++id) {
    machine::LocalityDomain& side = anyDomain || id == group.localityDomainId ? own : others;
    side.stable |= domains[id].stable & splitter.left();
    side.supplemental |= domains[id].supplemental & splitter.left();
  }
  if ((group.flags & kBackfill) != 0 && (own.stable | own.supplemental).any())
    return {own.stable, own.supplemental, others.supplemental, others.stable};
  if ((group.flags & kSupplemental) != 0) return {own.stable, own.supplemental};
  return {own.stable};
}

// What the group's count must be a multiple of.
unsigned checkGroup(const Group& group) {
  requireFlags(group.flags, kBackfill | (driverHas(Feature::LocalityDomains) ? kInDomain : 0) |
                                (driverHas(Feature::SupplementalSms) ? kSupplemental : 0));
  require(std::ranges::all_of(group.reserved, [](unsigned word) { return word == 0; }));
  if ((group.flags & (kInDomain | kSupplemental)) == kSupplemental)
    fail(CUDA_ERROR_INVALID_VALUE, "the flag for supplemental SMs needs the flag for a locality domain");
  for (const unsigned together : {group.coscheduledSmCount, group.preferredCoscheduledSmCount}) {
    if (together % kSmsPerPair != 0 || together > largestAlignment()) {
      refuseConfiguration("the {} co-schedules an even number of SMs up to {}, not {}", state().gpu.name,
                          largestAlignment(), together);
    }
  }
  if ((group.flags & kBackfill) != 0) return kSmsPerPair;
  if (group.coscheduledSmCount != 0) return group.coscheduledSmCount;
  // The driver that brought locality domains also stopped applying the default here.
  return driverHas(Feature::LocalityDomains) ? kSmsPerPair : defaultAlignment();
}

}  // namespace

Resources resourcesOf(CUdevice device) {
  return {.device = device,
          .sms = shareOf(device).sms,
          .figures = {0, smallestPartition(), defaultAlignment()},
          .queues = {device, workQueueCount(), CU_WORKQUEUE_SCOPE_DEVICE_CTX}};
}

CUdevResource describe(const Resources& resources, CUdevResourceType type) {
  const Hidden hidden{.device = resources.device, .allowsLargeClusters = resources.allowsLargeClusters};
  if (type == CU_DEV_RESOURCE_TYPE_SM) return smResource(hidden, resources.sms, resources.figures);
  const bool isQueues =
      type == CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG || type == CU_DEV_RESOURCE_TYPE_WORKQUEUE;
  require(isQueues && driverHas(Feature::WorkQueues), CUDA_ERROR_INVALID_RESOURCE_TYPE);
  CUdevResource resource = withHidden(type, hidden);
  resource.wqConfig = resources.queues;  // which is also all that stands behind a handle to work queues
  return resource;
}

Resources combine(std::span<const CUdevResource> parts) {
  std::optional<Resources> whole;
  std::optional<std::uint64_t> split;
  bool hasQueues = false;
  for (const CUdevResource& part : parts) {
    const bool isConfiguration = part.type == CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG;
    require(isConfiguration || part.type == CU_DEV_RESOURCE_TYPE_SM ||
                part.type == CU_DEV_RESOURCE_TYPE_WORKQUEUE,
            CUDA_ERROR_INVALID_RESOURCE_TYPE);
    // A program may fill in a configuration by itself.
    const Hidden hidden = isConfiguration ? Hidden{.device = part.wqConfig.device} : hiddenIn(part);
    if (!whole) whole = resourcesOf(hidden.device);
    if (hidden.device != whole->device) refuseConfiguration("a descriptor's resources must be of one device");
    if (part.type != CU_DEV_RESOURCE_TYPE_SM) {
      require(part.wqConfig.sharingScope <= CU_WORKQUEUE_SCOPE_GREEN_CTX_BALANCED);
      if (std::exchange(hasQueues, true))
        refuseConfiguration("a descriptor can have one resource of work queues");
      whole->queues = part.wqConfig;
    } else if (!split) {
      split = hidden.split;
      whole->sms = hidden.sms;
      whole->figures = part.sm;
      whole->allowsLargeClusters = hidden.allowsLargeClusters;
    } else if (hidden.split != split || (hidden.sms & whole->sms).any()) {
      refuseConfiguration("a descriptor's SM resources must be different results of one split");
    } else if (part.sm.smCoscheduledAlignment != whole->figures.smCoscheduledAlignment ||
               part.sm.localityDomainId != whole->figures.localityDomainId) {
      refuseConfiguration("a descriptor's SM resources must have the same alignment and locality domain");
    } else {
      whole->sms |= hidden.sms;
      whole->figures.flags &= part.sm.flags | kBackfill;
    }
  }
  require(whole && whole->sms.any());
  return *whole;
}

Split splitEvenly(const CUdevResource& input, unsigned mostGroups, unsigned flags, unsigned leastSms) {
  Splitter splitter(input);
  const unsigned total = splitter.left().count();
  if (leastSms > total) refuseConfiguration("a group cannot have {} SMs out of {}", leastSms, total);
  CUdevSmResource figures{0, smallestPartition(), defaultAlignment()};
  unsigned multiple = defaultAlignment();
  if (flags == CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING) {
    multiple = figures.minSmPartitionSize = figures.smCoscheduledAlignment = kSmsPerPair;
    splitter.forgoLargeClusters();
  } else if (flags != 0) {
    require(flags == CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE && hasClusters());
    multiple = kLargestClusterSms;
  }
  const auto size =
      std::min<std::size_t>(alignUp(std::max(leastSms, figures.minSmPartitionSize), multiple), total);
  for (; mostGroups > 0 && splitter.left().count() >= size; --mostGroups)
    splitter.take(machine::firstSms(splitter.left(), size), figures);
  return splitter.finish(figures, false);
}

Split splitAsAsked(const CUdevResource& input, std::span<const Group> groups, bool isDryRun) {
  Splitter splitter(input);
  if (isDryRun && std::ranges::count(groups, 0U, &Group::smCount) == 0)
    refuseConfiguration("a split with no results is for discovery, and needs a group whose SM count is 0");
  for (const Group& group : groups) {
    const std::ptrdiff_t index = &group - groups.data();
    const unsigned multiple = checkGroup(group);
    const std::vector<SmSet> sources = sourcesFor(group, splitter);
    unsigned available = 0;
    for (const SmSet& source : sources) available += source.count();
    const unsigned count = group.smCount != 0 ? group.smCount : available / multiple * multiple;
    if (count % multiple != 0)
      refuseConfiguration("group {} asks for {} SMs, which is not a multiple of {}", index, count, multiple);
    if (count > available)
      refuseConfiguration("group {} asks for {} SMs, and {} that suit it are left", index, count, available);
    if (const unsigned least = std::max(group.coscheduledSmCount, kSmsPerPair); count < least && !isDryRun)
      refuseConfiguration("group {} would have {} SMs, and needs {}", index, count, least);

    SmSet sms;
    for (const SmSet& source : sources) sms |= machine::firstSms(source, count - sms.count());
    splitter.take(sms, {0, smallestPartition(),
                        group.coscheduledSmCount != 0 ? group.coscheduledSmCount : defaultAlignment(),
                        group.flags, (group.flags & kInDomain) != 0 ? group.localityDomainId : 0});
  }
  return splitter.finish({0, smallestPartition(), defaultAlignment()}, true);
}

}  // namespace nogpu::driver
