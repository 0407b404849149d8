#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "abi/device_calls.hpp"
#include "abi/scheduling_policy.hpp"
#include "codegen/llvm/lower/emitter.hpp"

namespace nogpu::codegen::lower {
namespace {

// Cooperative groups keep their scratch space here, and expect 288 bytes.
constexpr std::uint32_t kSecondReservedRegion = 256;

// For a vector, the row gives x.
constexpr auto kDirect = std::to_array<std::pair<std::string_view, Special>>({
    {"%tid.x", Special::TidX},
    {"%ntid.x", Special::NtidX},
    {"%ctaid.x", Special::CtaidX},
    {"%nctaid.x", Special::NctaidX},
    {"%cluster_nctaid.x", Special::ClusterSizeX},
    {"%cluster_ctarank", Special::ClusterRank},
    {"%laneid", Special::LaneId},
    {"%warpid", Special::WarpId},
    {"%nwarpid", Special::WarpsPerSm},
    {"%nsmid", Special::SmCount},
    {"%gridid", Special::GridId},
    {"%dynamic_smem_size", Special::DynamicSharedBytes},
});

Val laneMask(Emitter& e, std::string_view name) {
  const Val lane = e.special(Special::LaneId);
  if (name.ends_with("eq")) return like(lane, 1) << lane;
  const Val from = like(lane, name.ends_with("ge") || name.ends_with("lt") ? -1 : -2) << lane;
  return name.ends_with("ge") || name.ends_with("gt") ? from : ~from;
}

Val placeInCluster(Emitter& e, std::string_view name) {
  const auto along = [&](Special x, int dimension) {
    return e.special(static_cast<Special>(static_cast<int>(x) + dimension));
  };
  const auto size = [&](int dimension) { return along(Special::ClusterSizeX, dimension); };
  if (name == "%cluster_nctarank") return size(0) * size(1) * size(2);
  const int dimension = name.back() - 'x';
  const Val blocks = along(name.starts_with("%ncluster") ? Special::NctaidX : Special::CtaidX, dimension);
  const auto opcode = name.starts_with("%cluster_ctaid") ? llvm::Instruction::URem : llvm::Instruction::UDiv;
  return blocks.with(e.builder().CreateBinOp(opcode, blocks.ir(), size(dimension).ir()));
}

Val reservedShared(Emitter& e, std::string_view name) {
  if (name.ends_with("end") || name.ends_with("cap"))
    return e.integer(32, e.kernel().plan.linked.reservedSharedBytes);
  return e.integer(32, name.ends_with('1') ? kSecondReservedRegion : 0);
}

// It follows the block's local memory.
Val blockMemory(Emitter& e) {
  const Val end = e.special(Special::LocalWindow) + e.special(Special::LocalWindowBytes);
  return (end + (ptx::kBlockMemoryUnit - 1)) & -std::int64_t{ptx::kBlockMemoryUnit};
}

}  // namespace

// The caller keeps as many of the low bits as the operand has.
Val readSpecialRegister(Emitter& e, const Operand& operand) {
  const ptx::SpecialRegister& entry = ptx::specialRegisters()[operand.index];
  const std::string_view name = operand.text;
  const auto* direct =
      std::ranges::find_if(kDirect, [&](const auto& row) { return row.first == entry.name; });
  if (direct != kDirect.end()) {
    const int dimension = entry.name.ends_with(".x") ? name.back() - 'x' : 0;
    return e.special(static_cast<Special>(static_cast<int>(direct->second) + dimension));
  }
  if (name == "%smid") return e.special(Special::SmId) & abi::kSmIdMask;
  if (name == "%locality_domain_id") return e.special(Special::SmId) >> abi::kDomainShift;
  if (name == "%locality_domain_supplemental_sm")
    return (e.special(Special::SmId) >> abi::kSupplementalShift) & 1;
  if (name.starts_with("%lanemask")) return laneMask(e, name);
  if (name.starts_with("%reserved_smem")) return reservedShared(e, name);
  if (name.starts_with("%clock") || name.starts_with("%globaltimer")) {
    const Val time = e.wrap(name.starts_with("%clock") ? e.ops().cycles() : e.ops().nanoseconds());
    return name.ends_with("_hi") ? time >> 32 : time;
  }
  if (name == "%envreg1") return e.special(Special::GridWorkspace) >> 32;
  if (name == "%envreg2") return e.special(Special::GridWorkspace);
  const KernelPlan& plan = e.kernel().plan;
  if (name == "%total_smem_size") return e.special(Special::DynamicSharedBytes) + plan.info.staticSharedBytes;
  if (name == "%aggr_smem_size")
    return e.special(Special::DynamicSharedBytes) + plan.info.dynamicSharedAddress;
  if (name == "%is_explicit_cluster") return e.special(Special::IsExplicitCluster) != 0;
  if (name.starts_with("%cluster") || name.starts_with("%ncluster")) return placeInCluster(e, name);
  if (name == "%current_graph_exec") {
    return e.routine(abi::Routine::DeviceRuntime,
                     {e.integer(64, static_cast<unsigned>(abi::DeviceCall::CurrentGraph))});
  }
  if (name == "%perctamemorysize") return e.integer(32, plan.info.blockMemoryBytes);
  if (name == "%perctamemoryoffset") return blockMemory(e);
  // What is left are the other environment registers, and the performance counters, which PTX leaves
  // undefined.
  return e.integer(32, 0);
}

}  // namespace nogpu::codegen::lower
