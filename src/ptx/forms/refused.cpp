#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kRefusedForms = std::to_array<RefusedForm>({
  {"tex",                      "2dms|a2dms", "multi-sample textures", {30, 32}},
  {"istypep",                  "", "texture references", {30, 40}},

  {"cp|mbarrier",              "multicast::cluster::32b", "multicast with a 32-bit mask", {107, 94, "107f"}},
  {"cp",                       "override::global_address", "overrides of a tensor map", {107, 94, "107f"}},
  {"cp",                       "mbarrier::report::disabled|mbarrier::report::validity::per_element::ff|"
                               "mbarrier::report::validity::per_16bytes::8|mbarrier::report::validity::per_16bytes::80|"
                               "mbarrier::report::validity::per_16bytes::8000|mbarrier::report::validity::per_16bytes::80000000",
                               "validity reports", {107, 94, "107f"}},
  {"cp|applypriority",         "L2::evict_last|L2::evict_normal", "bulk cache hints", {107, 94, "107f"}},
  {"cp",                       "im2col::w|im2col::w::128|im2col_no_offs::w", "the wide im2col modes", {100, 86}},
  {"cp",                       "cta_group::2", "copies for a pair of blocks", {100, 86, "100f 110f"}},

  {"multimem",                 "", "multicast memory", {90, 81}},
  {"fabric",                   "", "fabric operations", {100, 93}},
  {"fence",                    "generic::fabric|fabric::generic|fabric::fabric", "fabric operations", {100, 93}},
  {"createpolicy",             "fabric", "fabric operations", {100, 94}},
  {"tcgen05",                  "", "fifth-generation tensor core instructions", {100, 86, "100f 110f"}},
  {"spcompress|spdecompress",  "", "sparse matrix compression", {107, 94, "107a"}},
  {"ldmatrix",                 "s4", "sign-extending matrix loads", {90, 94}},
  {"cvt",                      "rs", "stochastic rounding to 8 bits or fewer", {100, 87, "100a 103a 107a"}},
  {"trace",                    "", "trace marks", {0, 95}},
});
// clang-format on

}  // namespace

std::span<const RefusedForm> refusedForms() { return kRefusedForms; }

}  // namespace nogpu::ptx
