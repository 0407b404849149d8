#pragma once

#include "abi/kernel_context.hpp"

namespace nogpu::device {

// Where the lanes of one warp meet for shuffles, votes, matches and reductions. Masks here are of the warp.
class WarpMeeting {
 public:
  // Takes the operands of `lanes`, whose group starts at `firstLane`.
  void arrive(std::uint32_t lanes, unsigned firstLane, abi::WarpOp op, abi::ReduceOp reduction,
              const abi::WarpExchange& operands);
  // Completes each operation that one of `candidates` waits in, if its `live` members are all there.
  void complete(std::uint32_t candidates, std::uint32_t live);
  void collect(std::uint32_t lanes, unsigned firstLane, abi::WarpExchange& results) const;

  std::uint32_t waiting() const { return waiting_; }
  std::uint32_t membersOf(unsigned lane) const { return lanes_[lane].members; }

 private:
  struct Lane {
    std::uint64_t value;
    std::uint32_t members;
    std::uint32_t result;
    std::uint8_t source;
    abi::WarpOp op;
    abi::ReduceOp reduction;
  };

  void compute(std::uint32_t group);

  std::uint32_t waiting_ = 0;
  std::array<Lane, abi::kWarpSize> lanes_;
};

}  // namespace nogpu::device
