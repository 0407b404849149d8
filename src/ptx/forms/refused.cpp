#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kRefusedForms = std::to_array<RefusedForm>({
  {"tex",                      "2dms|a2dms", "multi-sample textures", {30, 32}},
  {"istypep",                  "", "texture references", {30, 40}},

  {"cp",                       "", "asynchronous copies", {80, 70}},
  {"st|red",                   "async|bulk", "asynchronous and bulk stores", {90, 81}},
  {"applypriority",            "async", "bulk cache hints", {90, 94}},
  {"mbarrier",                 "", "memory barrier objects", {80, 70}},
  {"tensormap",                "", "tensor maps", {90, 83}},
  {"fence",                    "tensormap::generic", "tensor maps", {90, 83}},
  {"clusterlaunchcontrol",     "", "cluster launch control", {100, 86}},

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
