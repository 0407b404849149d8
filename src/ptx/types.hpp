#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace nogpu::ptx {

// clang-format off
enum class Type : std::uint8_t {
  None, Pred,
  B1, B8, B16, B32, B64, B128,
  U2, U4, U8, U16, U32, U64, U16x2, U8x4,
  S2, S4, S8, S16, S32, S64, S16x2, S8x4,
  F16, F16x2, F32, F32x2, F64,
  Bf16, Bf16x2, Tf32,
  E4m3, E5m2, E2m3, E3m2, E2m1, E2m1p4, Ue8m0, Ue4m3, Ue5m3, S2f6,
  E4m3x2, E5m2x2, E2m3x2, E3m2x2, E2m1x2, Ue8m0x2, Ue5m3x2, S2f6x2,
  E4m3x4, E5m2x4, E2m3x4, E3m2x4, E2m1x4, E2m1p4x4, Ue8m0x4,
};
// clang-format on

// Alternate formats have no registers of their own, and live in bit-typed ones.
enum class TypeClass : std::uint8_t { Predicate, Bits, Unsigned, Signed, Float, Alternate };

struct TypeInfo {
  std::string_view name;
  TypeClass typeClass;
  unsigned bits;              // with any padding
  Type element = Type::None;  // of a type that packs several values
};

const TypeInfo& info(Type type);
std::optional<Type> findType(std::string_view name);

inline unsigned bitsOf(Type type) { return info(type).bits; }
inline unsigned bytesOf(Type type) { return (info(type).bits + 7) / 8; }
inline bool isSigned(Type type) { return info(type).typeClass == TypeClass::Signed; }
inline bool isInteger(Type type) { return isSigned(type) || info(type).typeClass == TypeClass::Unsigned; }
inline bool isBits(Type type) { return info(type).typeClass == TypeClass::Bits; }
inline bool isIntegerOrBits(Type type) { return isInteger(type) || isBits(type); }
inline bool isPacked(Type type) { return info(type).element != Type::None; }
inline Type elementOf(Type type) { return isPacked(type) ? info(type).element : type; }

// The unpacked type of that class and size, or None.
Type typeOf(TypeClass typeClass, unsigned bits);

enum class StateSpace : std::uint8_t { Generic, Global, Const, Shared, Local, Param };

// Takes "shared" or "shared::cta".
std::optional<StateSpace> findStateSpace(std::string_view name);
std::string_view nameOf(StateSpace space);

}  // namespace nogpu::ptx
