#pragma once

#include <array>
#include <cstdint>

namespace nogpu::abi {

// Work that generated code leaves to the device layer, one thread at a time.
enum class Routine : std::uint8_t {
  Printf,      // (format, arguments) -> count
  AssertFail,  // (message, file, line, function)
  Malloc,      // (size, alignment) -> address
  Free,        // (address)
  // (DoubleOperation, Rounding, a, b, c) -> result, all doubles as their bits
  RoundedDouble,
  // (address, scratch, low, high, compare). Stores low and high in the 16 bytes at `address`, if `compare` is
  // 0 or they equal those at `scratch`. Leaves their old value at `scratch`.
  Exchange128,
  DeviceRuntime,   // (DeviceCall, its arguments) -> its result
  Asynchronous,    // see async_operations.hpp
  SetConditional,  // (handle, value)
  Multimem,        // see multimem.hpp
  PeerAtomic,      // (address): warns if an atomic there would not be atomic on the machine's link
  Tile,            // see tile_operations.hpp
};

// What the handle of a graph's condition points to.
struct ConditionWords {
  static constexpr std::uint32_t kMark = 0x646e6f63;  // "cond"
  std::uint32_t value = 0;
  std::uint32_t mark = kMark;
};

enum class DoubleOperation : std::uint8_t { Add, Multiply, FusedMultiplyAdd, Divide, SquareRoot };

// RoundedDouble takes the first four.
enum class Rounding : std::uint8_t { NearestEven, Zero, Down, Up, NearestAway, Odd };

using RoutineArguments = std::array<std::uint64_t, 11>;

}  // namespace nogpu::abi
