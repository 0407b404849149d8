#include <array>

#include "ptx/forms.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kSpecialRegisters = std::to_array<SpecialRegister>({
  {"%tid.x", Type::U32},
  {"%ntid.x", Type::U32},
  {"%ctaid.x", Type::U32},
  {"%nctaid.x", Type::U32},
  {"%laneid", Type::U32},
  {"%warpid", Type::U32},
  {"%nwarpid", Type::U32, {20, 20}},
  {"%smid", Type::U32},
  {"%nsmid", Type::U32, {20, 20}},
  {"%gridid", Type::U64},
  {"%lanemask_eq", Type::U32, {20, 20}},
  {"%lanemask_le", Type::U32, {20, 20}},
  {"%lanemask_lt", Type::U32, {20, 20}},
  {"%lanemask_ge", Type::U32, {20, 20}},
  {"%lanemask_gt", Type::U32, {20, 20}},
  {"%clock", Type::U32},
  {"%clock_hi", Type::U32, {20, 50}},
  {"%clock64", Type::U64, {20, 20}},
  {"%globaltimer", Type::U64, {30, 31}},
  {"%globaltimer_lo", Type::U32, {30, 31}},
  {"%globaltimer_hi", Type::U32, {30, 31}},
  {"%envreg<32>", Type::B32, {0, 21}},
  {"%total_smem_size", Type::U32, {20, 41}},
  {"%dynamic_smem_size", Type::U32, {20, 41}},
  {"%aggr_smem_size", Type::U32, {90, 81}},
  {"%reserved_smem_offset_begin", Type::B32, {80, 76}},
  {"%reserved_smem_offset_end", Type::B32, {80, 76}},
  {"%reserved_smem_offset_cap", Type::B32, {80, 76}},
  {"%reserved_smem_offset_<2>", Type::B32, {80, 76}},
  {"%is_explicit_cluster", Type::Pred, {90, 78}},
  {"%clusterid.x", Type::U32, {90, 78}},
  {"%nclusterid.x", Type::U32, {90, 78}},
  {"%cluster_ctaid.x", Type::U32, {90, 78}},
  {"%cluster_nctaid.x", Type::U32, {90, 78}},
  {"%cluster_ctarank", Type::U32, {90, 78}},
  {"%cluster_nctarank", Type::U32, {90, 78}},
  {"%current_graph_exec", Type::U64, {50, 80}},
  {"%locality_domain_id", Type::U32, {100, 95}},
  {"%locality_domain_supplemental_sm", Type::U32, {100, 95}},
  {"%perctamemoryoffset", Type::U64, {80, 94}},
  {"%perctamemorysize", Type::U32, {80, 94}},
  {"%pm<8>", Type::U32},
  {"%pm0_64", Type::U64, {50, 40}},
  {"%pm1_64", Type::U64, {50, 40}},
  {"%pm2_64", Type::U64, {50, 40}},
  {"%pm3_64", Type::U64, {50, 40}},
  {"%pm4_64", Type::U64, {50, 40}},
  {"%pm5_64", Type::U64, {50, 40}},
  {"%pm6_64", Type::U64, {50, 40}},
  {"%pm7_64", Type::U64, {50, 40}},
});
// clang-format on

}  // namespace

std::span<const SpecialRegister> specialRegisters() { return kSpecialRegisters; }

}  // namespace nogpu::ptx
