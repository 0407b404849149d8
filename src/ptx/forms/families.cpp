#include "ptx/forms/families.hpp"

#include <array>

namespace nogpu::ptx {
namespace {

// clang-format off
constexpr auto kFamilies = std::to_array<const Family*>({
  &kIntegerFamily,
  &kBitsFamily,
  &kFloatingFamily,
  &kCompareFamily,
  &kConvertFamily,
  &kMemoryFamily,
  &kTextureFamily,
  &kAtomicsFamily,
  &kControlFamily,
  &kCollectiveFamily,
  &kVideoFamily,
  &kMatrixFamily,
  &kSparseFamily,
  &kMbarrierFamily,
  &kCopiesFamily,
  &kTensorsFamily,
  &kMultimemFamily,
  &kFabricFamily,
});

constexpr auto kGroups = std::to_array<ModifierGroup>({
  {"signed",    "s16|s32|s64"},
  {"unsigned",  "u16|u32|u64"},
  {"int",       "$unsigned|$signed"},
  {"bits",      "b16|b32|b64"},
  {"word",      "u32|s32"},
  {"long",      "u32|s32|u64|s64"},
  {"scalar",    "$bits|$int|f32|f64"},
  {"half",      "f16|f16x2"},
  {"bfloat",    "bf16|bf16x2"},
  {"round",     "rn|rz|rm|rp"},
  {"order",     "eq|ne|lt|le|gt|ge"},
  {"bool",      "and|or|xor"},
  {"shared",    "shared|shared::cta@30/78|shared::cluster@90/78"},
  {"scope",     "cta|gpu|sys|cluster@90/78"},
  {"vec",       "v2|v4|v8"},
  {"policy",    "L2::cache_hint@80/74"},
  {"signal",    "mbarrier::complete_tx::bytes"},
  {"multicast", "multicast::cluster|multicast::cluster::16b@0/94|$wideMask"},
  {"wideMask",  "multicast::cluster::32b@107f/94"},
});
// clang-format on

}  // namespace

std::span<const Family* const> families() { return kFamilies; }
std::span<const ModifierGroup> commonGroups() { return kGroups; }

}  // namespace nogpu::ptx
