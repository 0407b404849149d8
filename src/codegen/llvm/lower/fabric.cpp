// fabric.*. The device layer knows the logical endpoints, so it does the work.

#include "abi/fabric.hpp"

#include <array>
#include <bit>

#include "codegen/llvm/lower/async.hpp"

namespace nogpu::codegen::lower {
namespace {

using abi::FabricOperation;

FabricOperation fabricOperationOf(const Emitter& e) {
  using enum FabricOperation;
  // The first that the instruction has.
  static constexpr auto kByModifier = std::to_array<std::pair<std::string_view, FabricOperation>>({
      {"try_get", Get},
      {"try_pullred", Pull},
      {"exch", Exchange},
      {"cas", CompareExchange},
      {"try_atom", Atomic},
      {"op_restrict::fetching", SubmitFetches},
      {"commit_group", CommitGroup},
      {"submit", Submit},
      {"sync_restrict::reads", AwaitSubmitted},
      {"sync_restrict::read", AwaitGroups},
  });
  for (const auto& [modifier, operation] : kByModifier) {
    if (e.has(modifier)) return operation;
  }
  return Put;
}

// In the order of abi::FabricRequest.
Vals requestOf(Emitter& e) {
  const bool fetches = e.has("try_get") || e.has("try_pullred");
  const bool isAtomic = e.has("try_atom");
  const std::vector<Operand>& handle = e.operand(fetches ? 1 : 0).elements;
  const Val none = e.integer(32, 0);
  return {e.integer(64, std::bit_cast<std::uint64_t>(multimemDetailOf(e))),
          e.read(handle[0]),
          e.read(handle[1]),
          handle.size() > 2 ? e.read(handle[2]) : none,
          fetches ? none : sharedOperand(e, isAtomic ? 2 : 1),
          fetches || isAtomic ? sharedOperand(e, fetches ? 0 : 1) : none,
          sharedOperand(e, 3),
          isAtomic ? e.integer(32, 16) : e.source(2),
          e.has("cp_mask") ? e.source(4) : e.integer(16, 0xFFFF)};
}

void callFabric(Emitter& e, Val detail, Vals arguments) {
  arguments.insert(arguments.begin(), detail);
  callAsync(e, abi::AsyncOperation::Fabric, arguments);
}

Val wordOf(Emitter& e, abi::FabricDetail detail) {
  return e.integer(64, std::bit_cast<std::uint64_t>(detail));
}

// The warp issues one operation. No lane goes on, perhaps to submit it, until that is done.
void emitPull(Emitter& e, abi::FabricDetail detail) {
  llvm::Value* all = e.integer(32, ~0U).ir();
  const Vals request = requestOf(e);
  e.ops().warpSync(all, e.site());
  Val agreeing = e.wrap(all);
  for (const Val operand : request) {
    if (!operand.constant()) agreeing = agreeing & e.wrap(e.ops().match(all, operand.ir(), e.site()));
  }
  const Val agreed = wordOf(e, detail);
  detail.lanesDisagree = true;
  const Val disagrees = agreeing != e.wrap(all);
  when(e, disagrees | (e.special(Special::LaneId) == 0),
       [&] { callFabric(e, select(disagrees, wordOf(e, detail), agreed), request); });
  e.ops().warpSync(all, e.site());
}

void emitFabric(Emitter& e) {
  const abi::FabricDetail detail{.operation = fabricOperationOf(e),
                                 .isMultimem = e.has("multimem"),
                                 .isCounted = e.has("counted::bytes"),
                                 .atomicBytes = e.has("try_atom") ? bytesOf(e.type()) : 0};
  if (detail.operation == FabricOperation::Pull) return emitPull(e, detail);
  if (e.has("async")) return callFabric(e, wordOf(e, detail), requestOf(e));
  callFabric(e, wordOf(e, detail), e.isPresent(0) ? Vals{e.source(0)} : Vals{});
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"fabric", emitFabric, Guarding::Branch},
    {"fence", [](Emitter& e) { e.ops().fence(true, e.site()); }, Guarding::Branch},
    {"createpolicy", [](Emitter& e) { e.result(e.integer(64, 0)); }},
});

}  // namespace

std::span<const Handler> fabricHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
