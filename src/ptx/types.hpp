#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace nogpu::ptx {

// clang-format off
enum class Type : std::uint8_t {
  None, Pred,
  B8, B16, B32, B64, B128,
  U2, U4, U8, U16, U32, U64, U16x2,
  S2, S4, S8, S16, S32, S64, S16x2,
  F16, F16x2, F32, F32x2, F64,
  Bf16, Bf16x2, Tf32,
  E4m3x2, E5m2x2, E2m3x2, E3m2x2, E2m1x2, Ue8m0x2,
};
// clang-format on

// Alternate formats have no registers of their own, and live in bit-typed ones.
enum class TypeClass : std::uint8_t { Predicate, Bits, Unsigned, Signed, Float, Alternate };

struct TypeInfo {
  std::string_view name;
  TypeClass typeClass;
  unsigned bits;
  Type half = Type::None;  // of a type that packs two values
};

const TypeInfo& info(Type type);
std::optional<Type> findType(std::string_view name);

inline unsigned bitsOf(Type type) { return info(type).bits; }
inline unsigned bytesOf(Type type) { return (info(type).bits + 7) / 8; }
inline bool isSigned(Type type) { return info(type).typeClass == TypeClass::Signed; }
inline bool isInteger(Type type) { return isSigned(type) || info(type).typeClass == TypeClass::Unsigned; }
inline bool isBits(Type type) { return info(type).typeClass == TypeClass::Bits; }
inline bool isIntegerOrBits(Type type) { return isInteger(type) || isBits(type); }
inline bool isPacked(Type type) { return info(type).half != Type::None; }
inline Type elementOf(Type type) { return isPacked(type) ? info(type).half : type; }

// The unpacked type of that class and size, or None.
Type typeOf(TypeClass typeClass, unsigned bits);

enum class StateSpace : std::uint8_t { Generic, Global, Const, Shared, Local, Param };

// Takes "shared" or "shared::cta".
std::optional<StateSpace> findStateSpace(std::string_view name);
std::string_view nameOf(StateSpace space);

}  // namespace nogpu::ptx
