#pragma once

// The arguments of Routine::Asynchronous. The first is an AsyncDetail.
//
// Shared addresses are those of the shared::cluster window. One below kSharedWindowBytes is in the block's
// own memory, and (rank + 1) * kSharedWindowBytes + offset is in that of another block of the cluster.

#include <cstdint>

#include "abi/tensor_map.hpp"

namespace nogpu::abi {

// Beyond every block's memory.
inline constexpr std::uint32_t kNoSharedAddress = 0xFFFFFF00;
// As a mask of blocks: only the one that the address names.
inline constexpr std::uint32_t kNoMulticast = 1U << 16;

enum class AsyncOperation : std::uint8_t {
  SmallLoad,    // (shared, global, size, bytes to read)
  BulkLoad,     // (shared, global, size, barrier, blocks, ignored left, ignored right)
  BulkSend,     // (shared, own shared, size, barrier)
  BulkStore,    // (global, own shared, size, byte mask)
  TensorLoad,   // (map, shared, 5 coordinates, barrier, blocks, 16-bit im2col offsets)
  TensorStore,  // (map, own shared, 5 coordinates)
  SendValue,    // (shared, size, barrier, low, high)
  Clear,        // (own shared, size)
  TryCancel,    // (own shared, barrier, whether to tell every block)

  // Only where copies are deferred.
  Commit,            // (CopyGroup)
  Wait,              // (CopyGroup, groups that may stay pending, whether only for reads)
  ArriveAfterLoads,  // (barrier)
  AdvanceBarrier,    // (barrier, phase bit): lands its copies until that phase has completed
  ResetBarrier,      // (barrier): lands its copies without a signal

  // These fault.
  BadBarrierCount,   // (count, most)
  BadBarrierChange,  // (word, arrivals, drops, bytes)
};

enum class CopyGroup : std::uint8_t { Small, Bulk };
enum class CopyReduction : std::uint8_t { None, Add, Min, Max, Increment, Decrement, And, Or, Xor };
enum class TensorWalk : std::uint8_t { Tile, FourRows, Im2col };

struct AsyncDetail {
  AsyncOperation operation{};
  CopyReduction reduction{};
  CopyElement element{};  // of a reduction without a tensor map
  TensorWalk walk{};
  std::uint8_t rank = 0;
  bool isStrong = false;      // each 16 bytes move at once
  bool staysInBlock = false;  // the destination is .shared::cta
  bool isDeferred = false;    // last, because generated code sets it
};

}  // namespace nogpu::abi
