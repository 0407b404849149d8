#include <array>

#include "ptx/forms/families.hpp"

namespace nogpu::ptx {
namespace {

constexpr std::string_view kBeyondPlainTargets = "Not built. No plain target has it";

// clang-format off
constexpr auto kRefusedForms = std::to_array<RefusedForm>({
  {"tex",     "2dms|a2dms", "multi-sample textures", {30, 32}, "No CUDA call makes such a texture"},
  {"cp",      "override::global_address", "overrides of a tensor map", {107, 94, "107f"}, kBeyondPlainTargets},
  {"cp",      "mbarrier::report::disabled|mbarrier::report::validity::per_element::ff|"
              "mbarrier::report::validity::per_16bytes::8|mbarrier::report::validity::per_16bytes::80|"
              "mbarrier::report::validity::per_16bytes::8000|mbarrier::report::validity::per_16bytes::80000000",
              "validity reports", {107, 94, "107f"}, kBeyondPlainTargets},
  {"fabric",  "tensor", "fabric operations on tensors", {107, 94, "107f"}, kBeyondPlainTargets},
  {"fabric",  "s32|s64|f16|bf16|acc::f16|acc::f32", "fabric operations with types that the ISA does not list for them", {100, 93},
              "ptxas takes some, such as `try_atom` on `.s32` or `.f16`, but no published rule defines them"},
  {"tcgen05", "", "fifth-generation tensor core instructions", {100, 86, "100f 110f"}, kBeyondPlainTargets},
  {"trace",   "", "trace marks", {107, 95, "107f"}, kBeyondPlainTargets},
});
// clang-format on

}  // namespace

std::span<const RefusedForm> refusedForms() { return kRefusedForms; }

}  // namespace nogpu::ptx
