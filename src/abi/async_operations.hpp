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
inline constexpr std::uint64_t kNoMulticast = std::uint64_t{1} << 32;

enum class AsyncOperation : std::uint8_t {
  SmallLoad,       // (shared, global, size, bytes to read)
  BulkLoad,        // (shared, global, size, barrier, blocks, ignored left, ignored right)
  BulkSend,        // (shared, own shared, size, barrier)
  BulkStore,       // (global, own shared, size, byte mask)
  TensorLoad,      // (map, shared, 5 coordinates, barrier, blocks, 16-bit im2col offsets or halo and offset)
  TensorStore,     // (map, own shared, 5 coordinates)
  SendValue,       // (shared, size, barrier, low, high)
  Clear,           // (own shared, size)
  TryCancel,       // (own shared, barrier, whether to tell every block)
  ChangeBarriers,  // (barrier, blocks, arrivals, drops, bytes)
  Fabric,          // see fabric.hpp

  // Only where copies are deferred.
  ReadForProduct,    // (descriptor, whether transposed, first line tile, line tiles, depth tiles)
  Commit,            // (CopyGroup)
  Wait,              // (CopyGroup, groups that may stay pending, whether only for reads)
  ArriveAfterLoads,  // (barrier)
  AdvanceBarrier,    // (barrier, phase bit): lands its copies until that phase has completed
  ResetBarrier,      // (barrier): lands its copies without a signal

  // These fault.
  BadBarrierCount,   // (count, most)
  BadBarrierChange,  // (word, arrivals, drops, bytes)
  EarlyUseOfSums,    // ()
};

enum class CopyGroup : std::uint8_t { Small, Bulk, Product };
enum class CopyReduction : std::uint8_t { None, Add, Min, Max, Increment, Decrement, And, Or, Xor };
enum class TensorWalk : std::uint8_t { Tile, FourRows, Im2col, AlongWidth, AlongWidth128 };

struct AsyncDetail {
  AsyncOperation operation{};
  CopyReduction reduction{};
  CopyElement element{};  // of a reduction without a tensor map
  TensorWalk walk{};
  std::uint8_t rank = 0;
  bool isStrong = false;  // each 16 bytes move at once
  bool isDeferred = false;
  bool staysInBlock : 1 = false;   // the destination is .shared::cta
  bool signalsInPair : 1 = false;  // the barrier may be in the other block of the destination's pair
  std::uint8_t unused : 6 = 0;
};

}  // namespace nogpu::abi
