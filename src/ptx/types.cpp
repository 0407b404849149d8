#include "ptx/types.hpp"

#include <algorithm>
#include <array>

namespace nogpu::ptx {
namespace {

using enum TypeClass;

// In the order of Type.
constexpr auto kTypes = std::to_array<TypeInfo>({
    {"", Alternate, 0},
    {"pred", Predicate, 1},
    {"b1", Alternate, 1},
    {"b8", Bits, 8},
    {"b16", Bits, 16},
    {"b32", Bits, 32},
    {"b64", Bits, 64},
    {"b128", Bits, 128},
    {"u2", Unsigned, 2},
    {"u4", Unsigned, 4},
    {"u8", Unsigned, 8},
    {"u16", Unsigned, 16},
    {"u32", Unsigned, 32},
    {"u64", Unsigned, 64},
    {"u16x2", Alternate, 32, Type::U16},
    {"u8x4", Alternate, 32, Type::U8},
    {"s2", Signed, 2},
    {"s4", Signed, 4},
    {"s8", Signed, 8},
    {"s16", Signed, 16},
    {"s32", Signed, 32},
    {"s64", Signed, 64},
    {"s16x2", Alternate, 32, Type::S16},
    {"s8x4", Alternate, 32, Type::S8},
    {"f16", Float, 16},
    {"f16x2", Float, 32, Type::F16},
    {"f32", Float, 32},
    {"f32x2", Alternate, 64, Type::F32},
    {"f64", Float, 64},
    {"bf16", Alternate, 16},
    {"bf16x2", Alternate, 32, Type::Bf16},
    {"tf32", Alternate, 32},
    {"e4m3", Alternate, 8},
    {"e5m2", Alternate, 8},
    {"e2m3", Alternate, 8},
    {"e3m2", Alternate, 8},
    {"e2m1", Alternate, 4},
    {"e2m1p4", Alternate, 8},
    {"ue8m0", Alternate, 8},
    {"ue4m3", Alternate, 8},
    {"ue5m3", Alternate, 8},
    {"s2f6", Alternate, 8},
    {"e4m3x2", Alternate, 16, Type::E4m3},
    {"e5m2x2", Alternate, 16, Type::E5m2},
    {"e2m3x2", Alternate, 16, Type::E2m3},
    {"e3m2x2", Alternate, 16, Type::E3m2},
    {"e2m1x2", Alternate, 8, Type::E2m1},
    {"ue8m0x2", Alternate, 16, Type::Ue8m0},
    {"ue5m3x2", Alternate, 16, Type::Ue5m3},
    {"s2f6x2", Alternate, 16, Type::S2f6},
    {"e4m3x4", Alternate, 32, Type::E4m3},
    {"e5m2x4", Alternate, 32, Type::E5m2},
    {"e2m3x4", Alternate, 32, Type::E2m3},
    {"e3m2x4", Alternate, 32, Type::E3m2},
    {"e2m1x4", Alternate, 16, Type::E2m1},
    {"e2m1p4x4", Alternate, 32, Type::E2m1p4},
    {"ue8m0x4", Alternate, 32, Type::Ue8m0},
});
static_assert(kTypes.size() == static_cast<std::size_t>(Type::Ue8m0x4) + 1);

constexpr auto kSpaces =
    std::to_array<std::string_view>({"generic", "global", "const", "shared", "local", "param"});

}  // namespace

const TypeInfo& info(Type type) { return kTypes[static_cast<std::size_t>(type)]; }

std::optional<Type> findType(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &TypeInfo::name);
  if (name.empty() || found == kTypes.end()) return std::nullopt;
  return static_cast<Type>(found - kTypes.begin());
}

Type typeOf(TypeClass typeClass, unsigned bits) {
  const auto* found = std::ranges::find_if(kTypes, [&](const TypeInfo& type) {
    return type.typeClass == typeClass && type.bits == bits && type.element == Type::None;
  });
  return found == kTypes.end() ? Type::None : static_cast<Type>(found - kTypes.begin());
}

std::optional<StateSpace> findStateSpace(std::string_view name) {
  const auto* found = std::find(kSpaces.begin() + 1, kSpaces.end(), name.substr(0, name.find("::")));
  if (found == kSpaces.end()) return std::nullopt;
  return static_cast<StateSpace>(found - kSpaces.begin());
}

std::string_view nameOf(StateSpace space) { return kSpaces[static_cast<std::size_t>(space)]; }

}  // namespace nogpu::ptx
