#include "device/async/fabric_transfer.hpp"

#include <atomic>
#include <cstring>

#include "abi/block_watch.hpp"
#include "abi/mbarrier.hpp"
#include "device/async/mbarrier.hpp"
#include "device/memory/logical_endpoints.hpp"
#include "device/routines/arithmetic.hpp"
#include "device/routines/multimem.hpp"
#include "machine/settings.hpp"
#include "support/error.hpp"

namespace nogpu::device {
namespace {

using abi::FabricOperation;

constexpr unsigned kUnit = 16;
constexpr unsigned kCounterAlignment = 256;
constexpr unsigned kCounterBytes = 8;
constexpr std::uint16_t kAllBytes = 0xFFFF;
// For bytes that PTX leaves unspecified. Zeros would let a kernel rely on them.
constexpr std::byte kIndeterminate{0xCD};
// The checkers know a flag by its address, and any word of an operation this small may be one.
constexpr std::uint64_t kLargestFlagBytes = 64;
constexpr std::uint64_t kFlagBytes = 4;

bool selects(std::uint16_t byteMask, std::uint64_t index) { return ((byteMask >> (index % kUnit)) & 1) != 0; }

std::shared_ptr<LogicalEndpoint> endpointFor(std::uint32_t id, abi::FabricDetail detail, int device) {
  constexpr CUresult kCode = CUDA_ERROR_ILLEGAL_ADDRESS;
  auto endpoint = logicalEndpoints().find(id);
  if (!endpoint) {
    const machine::Settings& chosen = machine::settings();
    const auto lacking = machine::whyLacking(machine::LinkFeature::Endpoints, *chosen.gpu, chosen.link);
    fail(kCode, "id {} names no logical endpoint{}", id, lacking ? "; " + *lacking : "");
  }
  if (!endpoint->wasSeenReady)
    fail(kCode, "cuLogicalEndpointQuery has not found logical endpoint {} ready", id);
  if (endpoint->isMulticast != detail.isMultimem) {
    fail(kCode, "logical endpoint {} is {}cast, and this operation needs a {}cast one", id,
         detail.isMultimem ? "uni" : "multi", detail.isMultimem ? "multi" : "uni");
  }
  if (endpoint->isMulticast && !endpoint->team.hasMember(device))
    fail(kCode, "device {} is not in the team of logical endpoint {}", device, id);
  if (detail.isCounted && !endpoint->isCounted)
    fail(kCode, "logical endpoint {} was created without CU_LOGICAL_ENDPOINT_FLAG_COUNTED_OPS", id);
  return endpoint;
}

}  // namespace

FabricTransfer::FabricTransfer(abi::FabricDetail detail, const abi::FabricRequest& request,
                               const ClusterMemory& memory, unsigned site)
    : detail_(detail), request_(request), usedBytes_(request.byteMask) {
  if (detail.lanesDisagree)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "fabric.try_pullred needs all 32 lanes, with the same operands");
  if (request.size % kUnit != 0) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a fabric operation's size must be a multiple of 16 bytes, not {}",
         request.size);
  }
  locateShared(memory);
  locateInEndpoint(memory.ordinal());
  if (isAtomic()) usedBytes_ = ((1U << detail.atomicBytes) - 1) << (request.offset % kUnit);
  sent_.assign(source_.begin(), source_.end());
  received_.assign(destination_.size(), kIndeterminate);
  if (abi::eventSink != nullptr) watch(site);
}

void FabricTransfer::locateShared(const ClusterMemory& memory) {
  const auto locate = [&](std::uint64_t address, std::uint64_t size, unsigned alignment,
                          std::string_view role) {
    return std::span(memory.shared(memory.locateOwn(address, role), size, alignment, role), size);
  };
  if (!fetches()) {
    const unsigned units = detail_.operation == FabricOperation::CompareExchange ? 2 : 1;
    source_ = locate(request_.source, units * request_.size, units * kUnit, "the operation's source");
  }
  if (detail_.operation != FabricOperation::Put)
    destination_ = locate(request_.destination, request_.size, kUnit, "the operation's destination");
  barrier_ = memory.barrier(memory.locateOwn(request_.barrier, "the mbarrier"));
  if ((changedMbarrier(*barrier_, {}) & abi::mbarrier::kLayoutV1) == 0)
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "a fabric operation needs an mbarrier that is initialised with .layout::v1");
}

void FabricTransfer::locateInEndpoint(int device) {
  const auto endpoint = endpointFor(request_.endpoint, detail_, device);
  copies_ = endpoint->team.copies();
  const AddressRange data{request_.offset, isAtomic() ? detail_.atomicBytes : request_.size};
  requireAligned(data.address, isAtomic() ? data.size : kUnit, "the offset in the endpoint");
  for (std::uint64_t done = 0; done < data.size; done += pieces_.back().size)
    pieces_.push_back(pieceAt(data.address + done, data.size - done));
  if (!detail_.isCounted) return;
  requireAligned(request_.counterOffset, kCounterAlignment, "the counter's offset in the endpoint");
  if (data.holds(request_.counterOffset, 1)) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the counter, at offset {:#x}, lies among the bytes that it counts",
         request_.counterOffset);
  }
  counter_ = pieceAt(request_.counterOffset, kCounterBytes);
}

FabricTransfer::Piece FabricTransfer::pieceAt(std::uint64_t offset, std::uint64_t most) const {
  Piece piece{offset, most};
  for (std::size_t member = 0; member < copies_->memberCount(); ++member) {
    const std::span<std::byte> bytes = copies_->from(member, offset);
    piece.places.push_back(bytes.data());
    piece.size = std::min(piece.size, bytes.size());
  }
  return piece;
}

std::uint64_t FabricTransfer::transactions() const {
  return fetches() ? request_.size : request_.size / kUnit;
}

void FabricTransfer::watch(unsigned site) {
  abi::BlockWatch& block = *abi::eventSink->callingBlock();
  // Either of two waits can end the read of the source. So it counts as the thread's own, and
  // finishReading() sees to the time until then.
  block.touch(site, abi::Space::Shared, false, request_.source % abi::kSharedWindowBytes, source_.size());
  for (const Piece& piece : pieces_) {
    if (!fetches()) watchPiece(piece, true, request_.byteMask);
  }
  watchPiece(counter_, true, kAllBytes);
  // A read is reported after it has happened, and only now is its thread at hand.
  if (detail_.operation != FabricOperation::Put) {
    const std::vector<Piece> pieces = pieces_;
    reachEndpoint();
    for (const Piece& piece : pieces) watchPiece(piece, false, kAllBytes);
  }
  const std::span<const std::byte> written = destination_;
  block.issueCopy({.to = {&written, 1}, .isBulk = true, .mbarrier = barrier_});
}

void FabricTransfer::watchPiece(const Piece& piece, bool writes, std::uint16_t byteMask) const {
  std::uint64_t step = piece.size <= kLargestFlagBytes ? kFlagBytes : piece.size;
  if (byteMask != kAllBytes) step = 1;
  for (std::size_t member = 0; member < piece.places.size(); ++member) {
    for (std::uint64_t done = 0; done < piece.size; done += step) {
      if (selects(byteMask, done))
        abi::eventSink->callingBlock()->touchMember(copies_->placeOf(member, piece.offset + done), step,
                                                    writes);
    }
  }
}

void FabricTransfer::finishReading() {
  for (std::size_t index = 0; index < source_.size(); ++index) {
    if (source_[index] == sent_[index] || !selects(usedBytes_, index)) continue;
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "the source of a fabric operation, at shared address {:#x}, was changed before its mbarrier or a "
         "fabric.wait said that it had been read",
         request_.source + index);
  }
  source_ = {};
}

void FabricTransfer::land() {
  finishReading();
  reachEndpoint();
  std::ranges::copy(received_, destination_.begin());
  *barrier_ = changedMbarrier(*barrier_, {.bytes = -static_cast<std::int64_t>(transactions())});
}

void FabricTransfer::reachEndpoint() {
  for (const Piece& piece : std::exchange(pieces_, {})) {
    if (isAtomic()) return update(piece.places[0]);
    copy(piece, std::span(fetches() ? received_ : sent_).subspan(piece.offset - request_.offset, piece.size));
  }
  for (std::byte* place : counter_.places)
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(place)).fetch_add(request_.size);
}

void FabricTransfer::copy(const Piece& piece, std::span<std::byte> data) const {
  if (request_.arithmetic.reduction != abi::CopyReduction::None)
    return applyMultimem(request_.arithmetic, piece.places, data);
  for (std::byte* place : piece.places) {
    if (request_.byteMask == kAllBytes) {
      // Each 16 bytes move at once.
      const auto [to, from] = fetches() ? std::pair(data.data(), place) : std::pair(place, data.data());
      for (std::size_t done = 0; done < data.size(); done += kUnit)
        std::memcpy(to + done, from + done, kUnit);
      continue;
    }
    for (std::size_t index = 0; index < data.size(); ++index) {
      if (selects(request_.byteMask, index)) place[index] = data[index];
    }
  }
}

// The operands and the result lie where the value does in its 16 bytes, so all those are swapped together.
void FabricTransfer::update(std::byte* place) {
  const std::size_t slot = request_.offset % kUnit;
  const std::size_t bytes = detail_.atomicBytes;
  const auto slotOf = [&](Wide& line) { return reinterpret_cast<std::byte*>(&line) + slot; };
  for (Wide old = 0;;) {
    Wide wanted = old;
    std::byte* const value = slotOf(wanted);
    if (detail_.operation == FabricOperation::Atomic) {
      applyMultimem(request_.arithmetic, {&value, 1}, std::span(sent_).subspan(slot, bytes));
    } else if (detail_.operation == FabricOperation::Exchange) {
      std::memcpy(value, &sent_[slot], bytes);
    } else if (std::memcmp(value, &sent_[slot], bytes) == 0) {
      std::memcpy(value, &sent_[kUnit + slot], bytes);
    }
    Wide found = compareExchange(reinterpret_cast<Wide*>(place - slot), old, wanted);
    if (std::exchange(old, found) != found) continue;
    std::memcpy(&received_[slot], slotOf(found), bytes);
    return;
  }
}

}  // namespace nogpu::device
