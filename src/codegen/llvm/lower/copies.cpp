// cp.async and its bulk form, st.async, red.async, and cluster launch control.

#include <array>

#include "codegen/llvm/lower/async.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::AsyncOperation;

Val bytesToRead(Emitter& e) {
  const Val size = e.source(2);
  if (!e.isPresent(3)) return size;
  return e.operand(3).type == Type::Pred ? select(e.source(3), 0, size) : e.source(3);
}

// Unless it is deferred or partial, it is a load and a store, which the vector engine can widen.
void emitSmallCopy(Emitter& e) {
  const Location to = locateOperand(e, 0);
  const Location from = locateOperand(e, 1);
  const Val size = e.source(2);
  const Val read = bytesToRead(e);
  const Val isPlain = ~defersCopies(e) & ((read == size) | (read == 0));
  when(e, isPlain, [&] {
    const Vals zeros(e.operand(2).value / 4, e.integer(32, 0));
    const auto load = [&] { return loadWords(e, from, 32, zeros.size()); };
    storeWords(e, to, when(e, read != 0, load, zeros));
  });
  when(e, ~isPlain,
       [&] { callAsync(e, AsyncOperation::SmallLoad, {to.address, e.genericAddress(from), size, read}); });
}

void emitBulkCopy(Emitter& e) {
  const Val size = e.source(2);
  if (e.has("bulk_group")) {
    const Val byteMask = e.has("cp_mask") ? e.read(e.operands().back()) : e.integer(16, 0xFFFF);
    callAsync(e, AsyncOperation::BulkStore, {genericOperand(e, 0), sharedOperand(e, 1), size, byteMask});
  } else if (e.has("global")) {
    Vals arguments{sharedOperand(e, 0), genericOperand(e, 1), size,
                   sharedOperand(e, e.has("ignore_oob") ? 5 : 3), multicastOperand(e, 4)};
    if (e.has("ignore_oob")) arguments.append({e.source(3), e.source(4)});
    callAsync(e, AsyncOperation::BulkLoad, arguments);
  } else {
    callAsync(e, AsyncOperation::BulkSend,
              {sharedOperand(e, 0), sharedOperand(e, 1), size, sharedOperand(e, 3)});
  }
}

void emitCopy(Emitter& e) {
  if (e.has("prefetch")) return;
  if (e.operands().size() < 2)
    return emitGroupOperation(e, e.has("bulk") ? abi::CopyGroup::Bulk : abi::CopyGroup::Small);
  return e.has("bulk") ? emitBulkCopy(e) : emitSmallCopy(e);
}

// Nothing can wait for these, so they happen at once.
void emitRelease(Emitter& e) {
  const Location at = locateOperand(e, 0);
  e.ops().fence(true);
  if (e.is("st")) return storeWords(e, at, {e.source(1)}, Ordering::Strong);
  e.ops().atomic(at.space, AtomicOp::Add, at.address.ir(), e.source(1).ir(), nullptr, e.site());
}

void emitStore(Emitter& e) {
  if (e.has("bulk")) return callAsync(e, AsyncOperation::Clear, {sharedOperand(e, 0), e.source(1)});
  if (e.has("release")) return emitRelease(e);
  const unsigned bytes = e.spelling().vectorLength * bytesOf(e.type());
  Vals arguments{sharedOperand(e, 0), e.integer(32, bytes), sharedOperand(e, 2)};
  arguments.append(regroup(e.readParts(e.operand(1)), std::min(8 * bytes, 64U)));
  callAsync(e, AsyncOperation::SendValue, arguments);
}

// A response holds the block's x, y and z, and then whether there is one.
void emitLaunchControl(Emitter& e) {
  if (e.has("try_cancel")) {
    return callAsync(
        e, AsyncOperation::TryCancel,
        {sharedOperand(e, 0), sharedOperand(e, 1), e.integer(1, e.has("multicast::cluster::all") ? 1 : 0)});
  }
  const Vals response = regroup(e.readParts(e.operand(1)), 32);
  if (e.has("is_canceled")) return e.result(response[3] != 0);
  if (e.has("get_first_ctaid")) return e.writeParts(e.operand(0), response);
  e.result(
      response[e.spelling().oneOf({"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z"}).back() -
               'x']);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"cp", emitCopy, Guarding::Branch},
    {"applypriority", emitNothing},
    {"st|red", emitStore, Guarding::Branch},
    {"clusterlaunchcontrol", emitLaunchControl, Guarding::Branch},
});

}  // namespace

std::span<const Handler> copyHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
