#include "machine/topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "machine/attributes.hpp"

namespace nogpu::machine {
namespace {

struct Needs {
  LinkFeature feature;
  std::string_view name;
  Link link;
  int sm;
};

// clang-format off
constexpr std::array<LinkProfile, 3> kLinks{{
  {"pcie",     Link::Pcie,     "PCIe"},
  {"nvlink",   Link::Nvlink,   "NVLink"},
  {"nvswitch", Link::Nvswitch, "NVSwitch"},
}};

constexpr auto kNeeds = std::to_array<Needs>({
  {LinkFeature::PeerAccess,         "peer access",                  Link::Pcie,     0},
  {LinkFeature::PeerAtomics,        "a native peer atomic",         Link::Nvlink,   0},
  {LinkFeature::Unicast,            "a unicast pointer",            Link::Nvlink,   0},
  {LinkFeature::Multicast,          "multicast",                    Link::Nvswitch, 90},
  {LinkFeature::FabricHandles,      "a fabric handle",              Link::Nvswitch, 90},
  {LinkFeature::Endpoints,          "a logical endpoint",           Link::Nvlink,   100},
  {LinkFeature::MulticastEndpoints, "a multicast logical endpoint", Link::Nvswitch, 100},
});
// clang-format on

}  // namespace

std::span<const LinkProfile> linkProfiles() { return kLinks; }

const LinkProfile& profileOf(Link link) { return *std::ranges::find(kLinks, link, &LinkProfile::link); }

Link usualLink(const GpuProfile& gpu) { return gpu.nvlinkCount > 0 ? Link::Nvswitch : Link::Pcie; }

std::optional<std::string> whyNotJoinable(const GpuProfile& gpu, int count, Link link) {
  if (link != Link::Pcie && gpu.nvlinkCount == 0) {
    return fmt::format("the {} has no NVLink, so its link can only be pcie", gpu.name);
  }
  if (link == Link::Nvlink && count - 1 > gpu.nvlinkCount) {
    return fmt::format("the {} has {} NVLinks, too few to join {} GPUs directly; choose nvswitch", gpu.name,
                       gpu.nvlinkCount, count);
  }
  return std::nullopt;
}

int linksBetweenPair(const GpuProfile& gpu, int count, Link link) {
  if (link == Link::Pcie || count < 2) return 0;
  return link == Link::Nvswitch ? gpu.nvlinkCount : gpu.nvlinkCount / (count - 1);
}

std::optional<std::string> whyLacking(LinkFeature feature, const GpuProfile& gpu, Link link) {
  const Needs& needs = *std::ranges::find(kNeeds, feature, &Needs::feature);
  const LinkProfile& needed = profileOf(needs.link);
  if (needs.link != Link::Pcie && gpu.nvlinkCount == 0) {
    return fmt::format("{} needs {}, and the {} has no NVLink", needs.name, needed.name, gpu.name);
  }
  if (!supportsPeerAccess(gpu)) return fmt::format("the {} has no peer access", gpu.name);
  if (gpu.sm < needs.sm) {
    return fmt::format("{} needs a GPU of sm_{} or later, and the {} is sm_{}", needs.name, needs.sm,
                       gpu.name, gpu.sm);
  }
  if (link < needs.link) {
    return fmt::format("{} needs {} (--link {}), and these GPUs are joined by {}", needs.name, needed.name,
                       needed.id, profileOf(link).name);
  }
  return std::nullopt;
}

}  // namespace nogpu::machine
