#pragma once

// The one table of Tile IR's operations, for the reader, the verifier and the lowering.

#include <cstdint>
#include <span>
#include <string_view>

namespace nogpu::tile {

// clang-format off
enum class Opcode : std::uint8_t {
  AbsF, AbsI, AddF, AddI, AndI, Assert, Assume, AtomicCas, AtomicRmw, Bitcast, Break, Broadcast, Cat, Ceil,
  CmpF, CmpI, Constant, Continue, Cos, CosH, DivF, DivI, Entry, Exp, Exp2, ExtI, Extract, Floor, Fma, For,
  FToF, FToI, GetGlobal, GetIndexSpaceShape, GetNumTileBlocks, GetTensorShape, GetTileBlockId, Global, If,
  IntToPtr, Iota, IToF, JoinTokens, LoadPtr, LoadView, Log, Log2, Loop, MakePartitionView, MakeTensorView,
  MakeToken, MaxF, MaxI, MinF, MinI, MmaF, MmaI, Module, MulF, MulhiI, MulI, NegF, NegI, Offset, OrI,
  Permute, FPowF, Print, PtrToInt, PtrToPtr, Reduce, RemF, RemI, Reshape, Return, Rsqrt, Scan, Select, ShLI,
  ShRI, Sin, SinH, Sqrt, StorePtr, StoreView, SubF, SubI, Tan, TanH, TruncI, XOrI, Yield, Atan2, Pack,
  Unpack, Alloca, MmaFScaled, MakeGatherScatterView, MakeStridedView, AtomicRedView, Insert,
  LaunchDependents, WaitForPrerequisites, FPowI, AliasFence, MultimemLoadReduce, MultimemReduce,
  MultimemStore, Call,
};
// clang-format on

// Operations of one family have like rules for their types, and are lowered together.
enum class Family : std::uint8_t {
  FloatMap,    // element by element, with one type throughout
  IntegerMap,  // likewise
  Conversion,  // element by element, with several types
  Shaping,
  Source,
  Reduction,
  Product,
  Control,
  Terminator,
  View,
  ViewAccess,
  PointerAccess,
  Effect,
  Call,
  Declaration,  // the file's sections hold these, and no function does
};

struct OperationInfo {
  Opcode opcode;
  std::string_view name;
  unsigned code;
  int since;  // the bytecode's minor version
  Family family;
  // The encoded fields, in order. "name@N" is there from version 13.N on, and "name?N" if bit N of the flags
  // is set.
  std::string_view fields;
};

std::span<const OperationInfo> operations();

}  // namespace nogpu::tile
