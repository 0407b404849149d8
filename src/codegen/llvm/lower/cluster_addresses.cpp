#include "codegen/llvm/lower/cluster_addresses.hpp"

#include <bit>

#include "abi/async_operations.hpp"

namespace nogpu::codegen::lower {
namespace {

constexpr std::uint32_t kWindow = abi::kSharedWindowBytes;
constexpr unsigned kWindowShift = std::countr_zero(kWindow);
// Beyond any cluster, and low enough that its window's address does not wrap.
constexpr unsigned kNoRank = 255;

Val clusterBytes(Emitter& e) {
  const Val blocks =
      e.special(Special::ClusterSizeX) * e.special(Special::ClusterSizeY) * e.special(Special::ClusterSizeZ);
  return blocks.resize(64) << kWindowShift;
}

Val offsetInCluster(Emitter& e, Val genericAddress) {
  return genericAddress - e.special(Special::ClusterWindow);
}

Val sourceAddress(Emitter& e) {
  const Operand& operand = e.operand(1);
  const bool isGeneric = !e.has("shared::cluster") && !operand.is(Operand::Kind::Variable);
  return isGeneric ? genericToCluster(e, e.source(1).resize(64)) : e.source(1).resize(32);
}

}  // namespace

Val isInCluster(Emitter& e, Val genericAddress) {
  if (e.kernel().plan.info.target.sm < 90) return e.isInShared(genericAddress);
  return offsetInCluster(e, genericAddress) < clusterBytes(e);
}

Val clusterToGeneric(Emitter& e, Val address) {
  const Val wide = address.asUnsigned().resize(64);
  const Val offset = wide - kWindow;
  const Val remote = select(offset < clusterBytes(e), e.special(Special::ClusterWindow) + offset, wide);
  return select(wide < kWindow, e.windowOf(StateSpace::Shared) + wide, remote);
}

Val genericToCluster(Emitter& e, Val genericAddress) {
  const Val remote = select(isInCluster(e, genericAddress),
                            offsetInCluster(e, genericAddress).resize(32) + kWindow, abi::kNoSharedAddress);
  return select(e.isInShared(genericAddress), (genericAddress - e.windowOf(StateSpace::Shared)).resize(32),
                remote);
}

void emitMapAddress(Emitter& e) {
  const Val rank = e.source(2);
  const Val window = select(rank == e.special(Special::ClusterRank), 0, min(rank, kNoRank) + 1);
  const Val mapped = (sourceAddress(e) & (kWindow - 1)) + (window << kWindowShift);
  e.result((e.has("shared::cluster") ? mapped : clusterToGeneric(e, mapped)).resize(bitsOf(e.type())));
}

void emitRankOfAddress(Emitter& e) {
  const Val window = sourceAddress(e) >> kWindowShift;
  e.result(select(window == 0, e.special(Special::ClusterRank), window - 1));
}

}  // namespace nogpu::codegen::lower
