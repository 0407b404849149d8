// Barriers, and the operations across a warp.

#include <array>

#include "codegen/llvm/lower/families.hpp"

namespace nogpu::codegen::lower {
namespace {

// The forms without .sync take whichever lanes are there.
Val membersOf(Emitter& e) {
  return e.has("sync") ? e.read(e.operands().back()) : e.wrap(e.ops().activeMask(e.site()));
}

Val ballot(Emitter& e, Val members, Val predicate) {
  return e.wrap(e.ops().ballot(members.ir(), predicate.ir(), e.site()));
}

// The members that have not exited.
Val participants(Emitter& e, Val members) { return ballot(e, members, e.integer(1, 1)); }

void emitBlockBarrier(Emitter& e) {
  const std::size_t first = e.has("red") ? 1 : 0;
  llvm::Value* id =
      select(e.source(first) < abi::kFirstGroupBarrier, e.source(first), abi::kBarrierCount).ir();
  llvm::Value* threads = (e.isPresent(first + 1) ? e.source(first + 1) : e.integer(32, 0)).ir();
  if (!e.has("red")) {
    e.ops().barrier(e.has("arrive") ? BarrierOp::Arrive : BarrierOp::Sync, id, threads, nullptr, e.site());
    return;
  }
  const BarrierOp logic = e.has("and") ? BarrierOp::And : BarrierOp::Or;
  const Val value = e.wrap(
      e.ops().barrier(e.has("popc") ? BarrierOp::Count : logic, id, threads, e.source(3).ir(), e.site()));
  e.result(e.has("popc") ? value : value != 0);
}

void emitBarrier(Emitter& e) {
  if (e.has("warp")) {
    e.ops().warpSync(e.source(0).ir(), e.site());
  } else if (!e.has("cluster")) {
    emitBlockBarrier(e);
  } else {
    llvm::Value* zero = e.integer(32, 0).ir();
    e.ops().barrier(e.has("wait") ? BarrierOp::ClusterWait : BarrierOp::ClusterArrive, zero, zero, nullptr,
                    e.site());
  }
}

void emitShuffle(Emitter& e) {
  const Val lane = e.special(Special::LaneId);
  const Val offset = e.source(2) & 31;
  const Val segmentMask = (e.source(3) >> 8) & 31;
  const Val firstLane = lane & segmentMask;
  const Val bound = (firstLane | (e.source(3) & 31 & ~segmentMask)).asSigned();
  const Val wanted = [&] {
    if (e.has("up")) return lane - offset;
    if (e.has("down")) return lane + offset;
    return e.has("bfly") ? lane ^ offset : firstLane | (offset & ~segmentMask);
  }();
  // With the widest clamp these two modes cannot leave the range. Saying so keeps the lane's pattern plain.
  const bool alwaysValid = (e.source(3) & 31).constant() == 31 &&
                           (e.has("idx") || (e.has("bfly") && (offset & segmentMask).constant() == 0) ||
                            (e.has("bfly") && segmentMask.constant() == 0));
  const Val inRange = e.has("up") ? bound <= wanted : bound >= wanted;
  const Val valid = alwaysValid ? e.integer(1, 1) : inRange;
  e.result(e.wrap(e.ops().shuffle(membersOf(e).ir(), e.source(1).ir(), select(valid, wanted, lane).ir(),
                                  e.site())),
           valid);
}

void emitVote(Emitter& e) {
  const Val members = membersOf(e);
  const Val predicate = e.source(1);
  const Val votes = ballot(e, members, e.has("all") ? ~predicate : predicate);
  if (e.has("ballot")) e.result(votes);
  if (e.has("any")) e.result(votes != 0);
  if (e.has("all")) e.result(votes == 0);
  if (e.has("uni")) e.result((votes == 0) | (votes == participants(e, members)));
}

void emitMatch(Emitter& e) {
  const Val members = membersOf(e);
  const Val equals = e.wrap(e.ops().match(members.ir(), e.source(1).ir(), e.site()));
  if (e.has("any")) {
    e.result(equals);
  } else {
    const Val all = equals == participants(e, members);
    e.result(select(all, equals, 0), all);
  }
}

ReduceOp reductionOf(const Emitter& e) {
  const bool isUnsigned = e.type() == Type::U32;
  if (e.has("min")) return isUnsigned ? ReduceOp::UMin : ReduceOp::Min;
  if (e.has("max")) return isUnsigned ? ReduceOp::UMax : ReduceOp::Max;
  if (e.has("and")) return ReduceOp::And;
  if (e.has("or")) return ReduceOp::Or;
  return e.has("xor") ? ReduceOp::Xor : ReduceOp::Add;
}

void emitReduce(Emitter& e) {
  const auto reduce = [&](Val value) {
    return value.with(e.ops().reduce(reductionOf(e), membersOf(e).ir(), value.ir(), e.site()));
  };
  if (e.type() != Type::F32) {
    e.result(reduce(e.source(1)));
    return;
  }
  // With the magnitudes of negative numbers inverted, floats order as integers. NaNs go to one end.
  constexpr std::int32_t kNan = 0x7FFFFFFF;
  const auto reorder = [](Val bits) { return bits ^ ((bits >> 31) & kNan); };
  const Val value = e.has("abs") ? abs(e.source(1)) : e.source(1);
  const std::int32_t nanKey = e.has("max") == e.has("NaN") ? kNan : ~kNan;
  const Val key = reduce(select(isNan(value), nanKey, reorder(value.bits().asSigned())));
  e.result(select(key == nanKey, kNan, reorder(key)));
}

void emitElect(Emitter& e) {
  const Val leader = trailingZeros(participants(e, membersOf(e)));
  e.result(leader, leader == e.special(Special::LaneId));
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"bar|barrier", emitBarrier, Guarding::Branch},
    {"shfl", emitShuffle, Guarding::Branch},
    {"vote", emitVote, Guarding::Branch},
    {"match", emitMatch, Guarding::Branch},
    {"redux", emitReduce, Guarding::Branch},
    {"elect", emitElect, Guarding::Branch},
    {"activemask", [](Emitter& e) { e.result(e.wrap(e.ops().activeMask(e.site()))); }, Guarding::Branch},
});

}  // namespace

std::span<const Handler> collectiveHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
