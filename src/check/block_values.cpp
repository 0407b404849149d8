// Values that were loaded from memory that nothing wrote. Generated code follows them through registers.

#include "check/block_checker.hpp"
#include "check/findings.hpp"

namespace nogpu::check {
namespace {

constexpr std::uint64_t kFarthestMemberBytes = 32;

std::uint64_t keyOf(std::uint64_t site, unsigned thread) { return (site << 32) | thread; }

}  // namespace

std::uint32_t BlockChecker::noteUnwritten(abi::WatchedAccess watched, std::uint64_t address,
                                          std::uint64_t writtenBytes) {
  std::uint32_t elements = 0;
  for (unsigned element = 0; element < watched.elements; ++element) {
    if (((writtenBytes >> (element * watched.elementBytes)) & WrittenBytes::all(watched.elementBytes)) == 0)
      elements |= 1U << (element % kElementBits);
  }
  if (elements == 0) return 0;
  address += std::uint64_t{watched.elementBytes} * std::countr_zero(elements);
  if (watched.facts.writes != 0) {
    reportUnwritten(partyAt(watched.site, thread(), watched.facts.strength), address);
    return 0;
  }
  const auto origin = storedUnwritten_.find(address);
  unwrittenLoads_[keyOf(watched.site, thread())] =
      origin != storedUnwritten_.end() ? origin->second
                                       : UnwrittenLoad{{address, watched.site}, thread(), writtenBytes != 0};
  return ((watched.site + 1) << kElementBits) | elements;
}

void BlockChecker::useUnwritten(std::uint32_t token, bool isCopied, unsigned storedAs) {
  // A shuffle may have brought it from another lane.
  auto found = unwrittenLoads_.end();
  for (unsigned step = 0; step < abi::kWarpSize && found == unwrittenLoads_.end(); ++step)
    found = unwrittenLoads_.find(keyOf((token >> kElementBits) - 1, thread() ^ step));
  if (found == unwrittenLoads_.end()) return;
  const UnwrittenLoad load = found->second;
  // Libraries let the unused threads of a last tile compute on anything, and never store that in the end.
  if (storedAs != 0 && !lastStore_.isGlobal && isShared(load.address)) {
    const std::uint64_t address =
        lastStore_.address + (std::uint64_t{storedAs - 1} * lastStore_.elementBytes);
    if (address - context_.sharedWindow >= context_.sharedBytes) return;
    cluster_->shared[context_.clusterRank]->written.unmarkFew(address - context_.sharedWindow,
                                                              lastStore_.elementBytes);
    storedUnwritten_[address] = load;
    return;
  }
  const auto isOtherMember = [&](const Load& other) {
    return other.site != load.site &&
           std::max(other.address, load.address) - std::min(other.address, load.address) <
               kFarthestMemberBytes;
  };
  const bool isPadding = load.isPartlyWritten || std::ranges::any_of(recentLoads_, isOtherMember);
  const bool isOnlyPassed = storedAs == 0 && isShared(load.address);
  if (!isCopied || (!isPadding && !isOnlyPassed))
    reportUnwritten(partyAt(load.site, load.thread), load.address);
}

void BlockChecker::reportUnwritten(const Party& reader, std::uint64_t address) {
  if (!isFirst(Rule::Unwritten, reader.access.site)) return;
  report({Rule::Unwritten,
          "a kernel uses memory that nothing wrote",
          {describe(reader), describeAddress(address)}});
}

}  // namespace nogpu::check
