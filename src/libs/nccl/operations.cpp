// In each round of a collective, every rank sends a message to every rank, even if it is empty. So each rank
// sees what all the others have called, and none can run far ahead.

#include "libs/nccl/operations.hpp"

#include <algorithm>
#include <array>

#include "libs/nccl/status.hpp"

namespace nogpu::libs::nccl {
namespace {

struct Shape {
  const char* name;
  bool reduces;
  bool onlyRootSends;
  bool onlyRootReceives;
  bool splitsInput;  // it holds `count` elements for each rank
};

// In the order of Kind.
// clang-format off
constexpr auto kShapes = std::to_array<Shape>({
  {"ncclAllReduce",     true,  false, false, false},
  {"ncclReduce",        true,  false, true,  false},
  {"ncclReduceScatter", true,  false, false, true},
  {"ncclBroadcast",     false, true,  false, false},
  {"ncclAllGather",     false, false, false, false},
  {"ncclAlltoAll",      false, false, false, true},
  {"ncclGather",        false, false, true,  false},
  {"ncclScatter",       false, true,  false, true},
  {"ncclSend",          false, false, false, false},
  {"ncclRecv",          false, false, false, false},
});
// clang-format on

constexpr std::array kReductionNames{"sum", "product", "maximum", "minimum", "average", "scaled sum"};

bool isPointToPoint(const Call& call) { return call.kind >= Kind::Send; }

std::string describe(const Signature& call) {
  const Shape& shape = kShapes.at(call.kind);
  return fmt::format(
      "{} of {} {}{}{}", shape.name, call.count, elementName(call.type),
      shape.reduces ? fmt::format(" with the {}", kReductionNames.at(call.reduction)) : "",
      shape.onlyRootSends || shape.onlyRootReceives ? fmt::format(" and root {}", call.root) : "");
}

class Operation {
 public:
  Operation(const Call& call, const Mesh& mesh, const Memory& memory, const Watch& watch)
      : call_(call),
        shape_(kShapes[static_cast<int>(call.kind)]),
        signature_{static_cast<int>(call.kind), call.type, static_cast<int>(call.reduction), call.root,
                   call.count},
        bytes_(call.count * elementBytes(call.type)),
        mesh_(mesh),
        memory_(memory),
        watch_(watch) {
    currentCall() = shape_.name;
  }

  // A send offers its data, and a receive says that it is ready. Each ends when it has the other's message.
  void offer() const {
    const bool sends = call_.kind == Kind::Send;
    mesh_.send(call_.root, {sends ? Sends : Receives, signature_, sends ? read(bytes_) : Bytes()});
  }

  void awaitPeer() const {
    const bool sends = call_.kind == Kind::Send;
    const Message message = mesh_.receive({&call_.root, 1}, sends ? Receives : Sends, watch_).front();
    if (!movesAsMuch(message.signature)) refuseMismatch(call_.root, message.signature);
    if (!sends) write({requireSize(message.payload, bytes_)});
  }

  void runCollective() const {
    if (call_.kind == Kind::AllReduce) return runAllReduce();
    const Bytes input =
        sends(mesh_.rank()) ? read(bytes_ * (shape_.splitsInput ? mesh_.size() : 1)) : Bytes();
    const auto parts = exchange(
        [&](int peer) {
          if (!sends(mesh_.rank()) || !receives(peer)) return Bytes();
          return input.slice(shape_.splitsInput ? peer * bytes_ : 0, bytes_);
        },
        [&](int peer) { return sends(peer) && receives(mesh_.rank()) ? bytes_ : 0; });
    if (!receives(mesh_.rank())) return;
    write(shape_.reduces ? std::vector{combine(call_.type, call_.reduction, parts)} : parts);
  }

 private:
  bool sends(int rank) const { return !shape_.onlyRootSends || rank == call_.root; }
  bool receives(int rank) const { return !shape_.onlyRootReceives || rank == call_.root; }

  // Each rank reduces a share of the elements, and hands it to all.
  void runAllReduce() const {
    const std::size_t share = (call_.count + mesh_.size() - 1) / mesh_.size() * elementBytes(call_.type);
    const auto start = [&](int rank) { return std::min(bytes_, rank * share); };
    const auto length = [&](int rank) { return start(rank + 1) - start(rank); };
    const Bytes input = read(bytes_);
    const Bytes total = combine(call_.type, call_.reduction,
                                exchange([&](int peer) { return input.slice(start(peer), length(peer)); },
                                         [&](int) { return length(mesh_.rank()); }));
    write(exchange([&](int) { return total.slice(0, total.size()); }, length));
  }

  std::vector<Bytes> exchange(const std::function<Bytes(int)>& partFor,
                              const std::function<std::size_t(int)>& sizeFrom) const {
    const std::vector<int> ranks = mesh_.everyone();
    for (const int peer : ranks) mesh_.send(peer, {Collectives, signature_, partFor(peer)});
    const std::vector<Message> messages = mesh_.receive(ranks, Collectives, watch_);
    std::vector<Bytes> parts;
    for (const int peer : ranks) {
      const Signature& theirs = messages[peer].signature;
      if (theirs.kind != signature_.kind || theirs.root != call_.root || !movesAsMuch(theirs) ||
          theirs.reduction != signature_.reduction || (shape_.reduces && theirs.type != call_.type)) {
        refuseMismatch(peer, theirs);
      }
      parts.push_back(requireSize(messages[peer].payload, sizeFrom(peer)));
    }
    return parts;
  }

  bool movesAsMuch(const Signature& theirs) const {
    return theirs.count * elementBytes(theirs.type) == bytes_;
  }

  [[noreturn]] void refuseMismatch(int peer, const Signature& theirs) const {
    refuse(kInvalidUsage, "the calls do not match: rank {} made an {}, and rank {} an {}", mesh_.rank(),
           describe(signature_), peer, describe(theirs));
  }

  static Bytes requireSize(const Bytes& part, std::size_t size) {
    if (part.size() != size) refuse(kRemoteError, "another rank sent a malformed message");
    return part;
  }

  // A copy, so that a call in place may write its output while other ranks still read its input.
  Bytes read(std::size_t size) const {
    Bytes input(memory_.reach(call_.input, static_cast<Index>(size), 1, "the send buffer"), size);
    if (call_.reduction == Reduction::ScaledSum) {
      const Factor& factor = call_.factor;
      scale(call_.type, input,
            factor.onDevice == nullptr
                ? &factor.bits
                : memory_.reach(factor.onDevice, 1, static_cast<Index>(elementBytes(call_.type)),
                                "the scalar"));
    }
    prepare(call_.type, call_.reduction, mesh_.size(), input);
    return input;
  }

  void write(const std::vector<Bytes>& parts) const {
    std::size_t size = 0;
    for (const Bytes& part : parts) size += part.size();
    auto* output = static_cast<std::byte*>(
        memory_.reach(call_.output, static_cast<Index>(size), 1, "the receive buffer"));
    for (const Bytes& part : parts) output = std::copy_n(part.data(), part.size(), output);
  }

  const Call& call_;
  const Shape& shape_;
  const Signature signature_;
  const std::size_t bytes_;
  const Mesh& mesh_;
  const Memory& memory_;
  const Watch& watch_;
};

}  // namespace

const char* nameOf(Kind kind) { return kShapes[static_cast<int>(kind)].name; }

void runCalls(std::span<const Call> calls, const Mesh& mesh, const Memory& memory, const Watch& watch) {
  for (const Call& call : calls) {
    if (isPointToPoint(call)) Operation(call, mesh, memory, watch).offer();
  }
  for (const Call& call : calls) {
    if (!isPointToPoint(call)) Operation(call, mesh, memory, watch).runCollective();
  }
  for (const Call& call : calls) {
    if (isPointToPoint(call)) Operation(call, mesh, memory, watch).awaitPeer();
  }
}

}  // namespace nogpu::libs::nccl
