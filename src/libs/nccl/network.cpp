#include "libs/nccl/network.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include <gloo/transport/tcp/device.h>

#include <thread>

#include "libs/nccl/sockets.hpp"
#include "libs/nccl/status.hpp"

namespace nogpu::libs::nccl {
namespace {

namespace transport = gloo::transport;

constexpr std::size_t kFrameBytes = 512 << 10;
constexpr std::uint64_t kDataSlot = 0;
constexpr std::uint64_t kSilentSlot = 1;
constexpr std::chrono::minutes kConnectTime{1};
// Gloo has no wait without a limit.
constexpr std::chrono::years kForever{10};

struct Header {
  std::uint64_t channel;
  Signature signature;
  std::uint64_t size;
};

struct PairAddress {
  std::size_t size;
  std::array<char, transport::Address::kMaxByteSize> bytes;
};

// Its thread inherits the caller's blocked signals, so a write to a dead peer raises no SIGPIPE.
transport::Device& sharedDevice() {
  static const auto* const device = [] {
    transport::tcp::attr attributes;
    attributes.iface = chooseInterface().name;
    attributes.ai_family = AF_INET;
    return new std::shared_ptr(transport::tcp::CreateDevice(attributes));
  }();
  return **device;
}

}  // namespace

// A message is a run of frames, of which the first starts with its header, and then an empty frame. Gloo
// sends a frame only when the receiver asks for it, so the empty one proves that the others have arrived.
class Network::Link {
 public:
  Link(transport::Context& context, int peer, const std::shared_ptr<Mailbox>& inbox)
      : pair_(*context.getPair(peer)),
        peer_(peer),
        buffer_(context.createUnboundBuffer(frames_.data(), frames_.size())) {
    // When a connection breaks, Gloo wakes only the buffers whose transfers have not begun. This never does.
    buffer_->recv(peer, kSilentSlot, 0, 0);
    receiver_ = std::thread([this, inbox] {
      untilBroken([&] {
        while (true) receive(*inbox);
      });
      inbox->markGone(peer_);
    });
  }
  ~Link() { close(); }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  void send(const Message& message) {
    const std::scoped_lock lock(sending_);
    untilBroken([&] {
      const Header header{message.channel, message.signature, message.payload.size()};
      std::memcpy(outgoing(), &header, sizeof header);
      forFrames(header.size, [&](std::size_t start, std::size_t offset, std::size_t size) {
        std::copy_n(message.payload.data() + offset, size, outgoing() + start);
        sendFrame(start + size);
      });
      sendFrame(0);
    });
  }

  void close() {
    std::call_once(closed_, [this] {
      closing_ = true;
      buffer_->abortWaitSend();
      buffer_->abortWaitRecv();
      receiver_.join();
      const std::scoped_lock lock(sending_);
      pair_.close();
    });
  }

 private:
  struct Closed : std::exception {};

  std::byte* incoming() const { return frames_.data(); }
  std::byte* outgoing() const { return frames_.data() + kFrameBytes; }

  // A lost peer is reported by whoever next waits for its messages.
  template <typename Body>
  bool untilBroken(const Body& body) const {
    try {
      if (!closing_) body();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  // Calls body(start in the frame, offset in the payload, size) for each frame's part of a payload.
  template <typename Body>
  static void forFrames(std::size_t total, const Body& body) {
    for (std::size_t offset = 0, start = sizeof(Header); offset < total || start > 0; start = 0) {
      const std::size_t size = std::min(total - offset, kFrameBytes - start);
      body(start, offset, size);
      offset += size;
    }
  }

  void sendFrame(std::size_t size) const {
    buffer_->send(peer_, kDataSlot, kFrameBytes, size);
    if (!buffer_->waitSend(nullptr, kForever)) throw Closed();
  }
  void askForFrame() const { buffer_->recv(peer_, kDataSlot, 0, kFrameBytes); }
  void awaitFrame() const {
    if (!buffer_->waitRecv(nullptr, kForever)) throw Closed();
  }

  void receive(Mailbox& inbox) const {
    askForFrame();
    awaitFrame();
    Header header{};
    std::memcpy(&header, incoming(), sizeof header);
    const Bytes payload(header.size);
    forFrames(header.size, [&](std::size_t start, std::size_t offset, std::size_t size) {
      if (start == 0) {
        askForFrame();
        awaitFrame();
      }
      std::copy_n(incoming() + start, size, payload.data() + offset);
    });
    inbox.deliver(peer_, {header.channel, header.signature, payload});
    askForFrame();
    awaitFrame();
  }

  transport::Pair& pair_;
  const int peer_;
  const Bytes frames_{2 * kFrameBytes};
  const std::unique_ptr<transport::UnboundBuffer> buffer_;
  std::mutex sending_;
  std::atomic<bool> closing_ = false;
  std::once_flag closed_;
  std::thread receiver_;
};

Network::Network(int rank, int size, const std::vector<int>& remotePeers, const AllGather& allGather,
                 const std::shared_ptr<Mailbox>& inbox) try {
  std::vector<PairAddress> own(remotePeers.empty() ? 0 : size);
  if (!remotePeers.empty()) {
    context_ = sharedDevice().createContext(rank, size);
    context_->setTimeout(kConnectTime);
  }
  for (const int peer : remotePeers) {
    const std::vector<char> address = context_->createPair(peer)->address().bytes();
    own[peer].size = std::min(address.size(), own[peer].bytes.size());
    std::copy_n(address.begin(), own[peer].size, own[peer].bytes.begin());
  }
  const std::vector<Bytes> all = allGather({own.data(), own.size() * sizeof(PairAddress)});
  for (const int peer : remotePeers) {
    const bool isWhole = all[peer].size() == size * sizeof(PairAddress);
    const auto [length, bytes] = recordIn<PairAddress>(
        isWhole ? all[peer].slice(rank * sizeof(PairAddress), sizeof(PairAddress)) : Bytes());
    context_->getPair(peer)->connect({bytes.begin(), bytes.begin() + std::min(length, bytes.size())});
    links_.emplace(peer, std::make_unique<Link>(*context_, peer, inbox));
  }
} catch (const std::exception& error) {
  refuse(kSystemError, "rank {} cannot connect to the others: {}", rank, error.what());
}

Network::~Network() = default;

void Network::send(int peer, const Message& message) const { links_.at(peer)->send(message); }

void Network::close() const {
  for (const auto& [peer, link] : links_) link->close();
}

}  // namespace nogpu::libs::nccl
