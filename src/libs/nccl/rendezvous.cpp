#include "libs/nccl/rendezvous.hpp"

#include <algorithm>

#include <sys/random.h>

#include <map>

#include "device/exec/own_threads.hpp"
#include "libs/nccl/status.hpp"
#include "support/environment.hpp"
#include "support/log.hpp"

namespace nogpu::libs::nccl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint32_t kMagic = 0x636e676e;  // "ngnc"
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kLargestFrame = 1 << 20;

struct Greeting {
  std::uint64_t secret;
  std::int32_t rank;
  std::int32_t size;
};

// Empty for a stranger, which must not disturb the ranks.
std::optional<Greeting> greetingFrom(const Socket& guest, std::uint64_t secret) {
  try {
    const auto greeting = recordIn<Greeting>(guest.read(sizeof(Greeting), [end = Clock::now() + kPatience] {
      if (Clock::now() > end) refuse(kRemoteError, "");
    }));
    if (greeting.secret == secret) return greeting;
    return std::nullopt;
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

// Answers each rank with the reason why they cannot form a communicator, which is empty if they can.
std::map<int, Socket> admitRanks(Socket listener, std::uint64_t secret) {
  std::map<int, Socket> ranks;
  std::string reason;
  for (int size = 1; std::ssize(ranks) < size && reason.empty();) {
    if (std::ranges::any_of(ranks, [](const auto& rank) { return rank.second.isClosedByPeer(); })) return {};
    auto guest = listener.accept();
    const auto greeting = guest ? greetingFrom(*guest, secret) : std::nullopt;
    if (!guest || !greeting) continue;
    if (ranks.empty()) size = greeting->size;
    if (greeting->size != size) {
      reason = fmt::format("one rank says that there are {} ranks, and another {}", size, greeting->size);
    } else if (ranks.contains(greeting->rank)) {
      reason = fmt::format("two callers claim rank {}", greeting->rank);
    }
    if (reason.empty()) {
      ranks.emplace(greeting->rank, *std::move(guest));
    } else {
      guest->write({reason.data(), reason.size()}, [] {});
    }
  }
  for (const auto& [rank, socket] : ranks) socket.write({reason.data(), reason.size()}, [] {});
  return ranks;
}

void startServer(Socket listener, std::uint64_t secret) {
  device::startOwnThread("nogpu-nccl-id", [shared = std::make_shared<Socket>(std::move(listener)), secret] {
    try {
      for (const auto ranks = admitRanks(std::move(*shared), secret); !ranks.empty();) {
        std::vector<Bytes> parts;
        parts.reserve(ranks.size());
        for (const auto& [rank, socket] : ranks) parts.push_back(socket.read(kLargestFrame, [] {}));
        for (const auto& [rank, socket] : ranks) {
          for (const Bytes& part : parts) socket.write(part, [] {});
        }
      }
    } catch (const Refusal& refusal) {
      // A rank that leaves ends the meeting. If that is too early, the others say so.
      if (refusal.status != kRemoteError) logLine(refusal.reason);
    }
  });
}

}  // namespace

std::uint64_t randomWord() {
  std::uint64_t word = 0;
  if (getrandom(&word, sizeof word, 0) < 0) refuse(kSystemError, "getrandom: {}", std::strerror(errno));
  return word | 1;
}

Invitation invite() {
  if (const std::string given = environmentVariable("NCCL_COMM_ID"); !given.empty()) {
    return {kMagic, kVersion, 0, resolve(given)};
  }
  Socket listener = Socket::listenAt({.sin_family = AF_INET, .sin_addr = chooseInterface().address});
  const Invitation invitation{kMagic, kVersion, randomWord(), listener.address()};
  startServer(std::move(listener), invitation.secret);
  return invitation;
}

void checkInvitation(const Invitation& invitation) {
  require(invitation.magic == kMagic, "the unique id did not come from nogpu's ncclGetUniqueId");
  require(invitation.version == kVersion, "the unique id came from another version of nogpu");
}

AllGather meet(const Invitation& invitation, int rank, int size, const Watch& watch) {
  const bool startsLate = invitation.secret == 0;
  if (startsLate && rank == 0) startServer(Socket::listenAt(invitation.server), 0);
  const auto server = std::make_shared<Socket>(
      Socket::connectTo(invitation.server, std::chrono::minutes(startsLate ? 1 : 0), watch));
  server->write(bytesOf(Greeting{invitation.secret, rank, size}), watch);
  const Bytes reason = server->read(kLargestFrame, [&, stall = Clock::now() + kPatience] {
    watch();
    if (Clock::now() < stall) return;
    logLineOnce(
        fmt::format("{}: rank {} still waits for all {} ranks to join. Each needs a thread or process "
                    "of its own, or one group must hold their calls",
                    currentCall(), rank, size));
  });
  if (reason.size() > 0) {
    refuse(kInvalidUsage, "{}", std::string_view(reinterpret_cast<char*>(reason.data()), reason.size()));
  }
  return [server, size, watch](const Bytes& own) {
    server->write(own, watch);
    std::vector<Bytes> parts(size);
    for (Bytes& part : parts) part = server->read(kLargestFrame, watch);
    return parts;
  };
}

}  // namespace nogpu::libs::nccl
