#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "machine/profiles.hpp"

// How the machine's GPUs are joined, and what that lets them do. Every pair is joined alike.
namespace nogpu::machine {

// Each offers all that the ones before it do.
enum class Link : std::uint8_t { Pcie, Nvlink, Nvswitch };

struct LinkProfile {
  std::string_view id;  // as given to --link
  Link link;
  std::string_view name;
};

std::span<const LinkProfile> linkProfiles();
const LinkProfile& profileOf(Link link);

// How such GPUs are usually sold: on a switched board if they have NVLink.
Link usualLink(const GpuProfile& gpu);

// Why `count` of these GPUs cannot be joined so; empty if they can.
std::optional<std::string> whyNotJoinable(const GpuProfile& gpu, int count, Link link);

// The NVLinks that carry the traffic between two of the GPUs.
int linksBetweenPair(const GpuProfile& gpu, int count, Link link);

// The peers to which one GPU can enable access, unless a switch joins them.
inline constexpr int kMostUnswitchedPeers = 8;

enum class LinkFeature : std::uint8_t {
  PeerAccess,
  PeerAtomics,
  Unicast,
  Multicast,
  FabricHandles,
  Endpoints,
  MulticastEndpoints
};

// A sentence that names the missing piece; empty if such a machine has the feature.
std::optional<std::string> whyLacking(LinkFeature feature, const GpuProfile& gpu, Link link);

inline bool has(LinkFeature feature, const GpuProfile& gpu, Link link) {
  return !whyLacking(feature, gpu, link);
}

}  // namespace nogpu::machine
