#pragma once

// Every instruction form that nogpu runs, a file for each family. The lowering gives a meaning to each
// modifier listed, unless it is only a hint. To add a family, name it here, in families.cpp and in
// codegen/llvm/lower/lower.cpp, and take its rows out of refused.cpp.
//
// Modifiers are slots, separated by spaces: `a|b` takes one word, `[a|b]` at most one, `$name` stands for a
// group, and `n<8:32:8>` for n8 to n32 in steps of 8. `word@90/78` needs sm_90 and ISA 7.8, and
// `word@107f/94` that family of targets. Types come in the order given, and other words in any. The first
// form that fits is taken.
//
// An operand is `label`, `targets`, an address or a type: by name, T, U or V for the spelling's first, second
// or third, or W for twice T.
//   []  an address         [,u64,f32:2]  one with more operands inside its brackets
//   f32:4  {a, b, c, d}    b8+word  only where the spelling has that word, or a word of that group
// Flags come before it:
//   =  written             ?  may be left out     #  a constant            !  may be negated, as in !p
//   ~  may be wider        *  a vector under .vN  _  may be the sink       |  may be followed by |p
//   %  special register    &  a symbol's address  {  may be packed {a, b}  .  may have a selector, as in a.b0
//   -  may be negated, as in -a
// .L2::cache_hint adds its own operand at the end.

#include "ptx/forms.hpp"

namespace nogpu::ptx {

inline constexpr std::string_view kSince90a = "90a 100f 110f 120f";
inline constexpr std::string_view kSince100f = "100f 110f 120f";

// The rules that loads, stores and atomics share. See Family::complete.
std::string completeAccess(Spelling& spelling);

extern const Family kIntegerFamily;
extern const Family kBitsFamily;
extern const Family kFloatingFamily;
extern const Family kCompareFamily;
extern const Family kConvertFamily;
extern const Family kMemoryFamily;
extern const Family kTextureFamily;
extern const Family kAtomicsFamily;
extern const Family kControlFamily;
extern const Family kCollectiveFamily;
extern const Family kVideoFamily;
extern const Family kMatrixFamily;
extern const Family kSparseFamily;
extern const Family kMbarrierFamily;
extern const Family kCopiesFamily;
extern const Family kTensorsFamily;
extern const Family kMultimemFamily;
extern const Family kFabricFamily;

}  // namespace nogpu::ptx
