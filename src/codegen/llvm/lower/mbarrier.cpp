// mbarrier objects. A test is a strong load, so a loop on one yields like any other wait.

#include "abi/mbarrier.hpp"

#include <array>

#include "codegen/llvm/lower/async.hpp"

namespace nogpu::codegen::lower {
namespace {

using namespace abi::mbarrier;
using abi::AsyncOperation;

// For the operations that cannot reach another block. An address in one then faults.
Location ownBarrier(Emitter& e, std::size_t index) { return {Space::Shared, sharedOperand(e, index)}; }

Location anyBarrier(Emitter& e, std::size_t index) {
  const bool mayBeRemote = e.kernel().plan.reachesOtherBlocks;
  return mayBeRemote ? e.locate(e.operand(index)) : ownBarrier(e, index);
}

Val loadBarrier(Emitter& e, const Location& at) { return loadWords(e, at, 64, 1, Ordering::Strong)[0]; }

// The amounts are signed i64s. Gives the word as it was.
Val change(Emitter& e, const Location& at, Val arrivals, Val drops, Val bytes) {
  const Val delta = (bytes << kBytesShift) - (drops << kExpectedShift) - arrivals;
  const Val old =
      e.wrap(e.ops().atomic(at.space, AtomicOp::Mbarrier, at.address.ir(), delta.ir(), nullptr, e.site()));
  const Val pending = (old & kMostCount) - arrivals;
  const Val awaited = (old.asSigned() >> kBytesShift).asUnsigned() + bytes;
  // A count that falls below zero wraps to a large one.
  Val misused = ((old & kValid) == 0) | (pending > kMostCount) | (awaited + kMostCount > 2 * kMostCount) |
                (((old >> kExpectedShift) & kMostCount) < drops);
  if (e.has("noComplete")) misused = misused | ((pending | awaited) == 0);
  when(e, misused, [&] { callAsync(e, AsyncOperation::BadBarrierChange, {old, arrivals, drops, bytes}); });
  return old;
}

// For the instructions that can change a barrier in other blocks, at their operand `index`.
Val changeAnywhere(Emitter& e, std::size_t index, Val arrivals, Val drops, Val bytes) {
  if (!e.has("multicast::cluster::32b")) return change(e, anyBarrier(e, index), arrivals, drops, bytes);
  callAsync(e, AsyncOperation::ChangeBarriers,
            {sharedOperand(e, index), e.read(e.operands().back()), arrivals, drops, bytes});
  return e.integer(64, 0);  // for the sink
}

void emitInit(Emitter& e) {
  const Location at = ownBarrier(e, 0);
  const Val count = e.source(1).resize(64);
  const Val most = e.integer(64, e.has("layout::v1") ? kMostCountInLayoutV1 : kMostCount);
  when(e, count - 1 >= most, [&] { callAsync(e, AsyncOperation::BadBarrierCount, {count, most}); });
  when(e, defersCopies(e), [&] { callAsync(e, AsyncOperation::ResetBarrier, {at.address}); });
  storeWords(e, at, {count | (count << kExpectedShift) | (kValid | (e.has("layout::v1") ? kLayoutV1 : 0))},
             Ordering::Strong);
}

void emitArrive(Emitter& e) {
  const Val zero = e.integer(64, 0);
  const Val given = e.isPresent(2) ? e.source(2).resize(64) : e.integer(64, 1);
  const Val count = e.has("expect_tx") ? e.integer(64, 1) : given;
  e.result(
      changeAnywhere(e, 1, count, e.has("arrive_drop") ? count : zero, e.has("expect_tx") ? given : zero));
}

void emitTest(Emitter& e) {
  const bool reports = e.has("phase_type::primary");
  const Location at = ownBarrier(e, reports ? 2 : 1);
  const Val given = e.source(reports ? 3 : 2).resize(64);
  const Val awaited = e.has("parity") ? given << kPhaseShift : given;
  const auto test = [&] { return ((loadBarrier(e, at) ^ awaited) & kPhase) != 0; };
  // Only a test that fails lands copies, so one for the wrong phase leaves the data stale.
  const Val atOnce = test();
  const auto landAndTest = [&] {
    callAsync(e, AsyncOperation::AdvanceBarrier, {at.address, awaited});
    return Vals{test()};
  };
  // nogpu's links never fail, so no operation leaves a report, and the conditional phase is the primary one.
  e.result(when(e, defersCopies(e) & ~atOnce, landAndTest, {atOnce})[0], e.integer(1, 0));
  if (reports && e.isPresent(1)) e.write(e.operand(1), e.integer(8, 0));
}

void emitMbarrier(Emitter& e) {
  if (e.has("init")) return emitInit(e);
  if (e.has("arrive") || e.has("arrive_drop")) return emitArrive(e);
  if (e.has("test_wait") || e.has("try_wait")) return emitTest(e);
  if (e.has("pending_count")) return e.result((e.source(1) & kMostCount).resize(32));
  if (e.has("check_layout")) {
    return e.result((loadBarrier(e, ownBarrier(e, 1)) & kLayoutV1) == (e.has("layout::v1") ? kLayoutV1 : 0));
  }
  if (e.has("inval")) {
    const Location at = ownBarrier(e, 0);
    return storeWords(e, at, {loadBarrier(e, at) & ~kValid}, Ordering::Strong);
  }
  const Val zero = e.integer(64, 0);
  const Val bytes = e.source(1).resize(64);
  changeAnywhere(e, 0, zero, zero, e.has("expect_tx") ? bytes : -bytes);
}

void emitArriveAfterLoads(Emitter& e) {
  const Location at = ownBarrier(e, 0);
  const Val zero = e.integer(64, 0);
  const Val defers = defersCopies(e);
  if (e.has("noinc")) {
    when(e, ~defers, [&] { change(e, at, e.integer(64, 1), zero, zero); });
  } else {
    // Where the loads have already landed, the increment and the arrival cancel out.
    when(e, defers, [&] { change(e, at, e.integer(64, -1), zero, zero); });
  }
  when(e, defers, [&] { callAsync(e, AsyncOperation::ArriveAfterLoads, {at.address}); });
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"mbarrier", emitMbarrier, Guarding::Branch},
    {"cp", emitArriveAfterLoads, Guarding::Branch},
});

}  // namespace

std::span<const Handler> mbarrierHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
