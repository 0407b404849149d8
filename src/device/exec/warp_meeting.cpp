#include "device/exec/warp_meeting.hpp"

#include <algorithm>

#include "device/exec/set_bits.hpp"

namespace nogpu::device {
namespace {

std::uint32_t combine(abi::ReduceOp op, std::uint32_t a, std::uint32_t b) {
  const auto signedLess = [](std::uint32_t x, std::uint32_t y) {
    return static_cast<std::int32_t>(x) < static_cast<std::int32_t>(y);
  };
  switch (op) {
    case abi::ReduceOp::Add:
      return a + b;
    case abi::ReduceOp::Min:
      return std::min(a, b, signedLess);
    case abi::ReduceOp::Max:
      return std::max(a, b, signedLess);
    case abi::ReduceOp::UMin:
      return std::min(a, b);
    case abi::ReduceOp::UMax:
      return std::max(a, b);
    case abi::ReduceOp::And:
      return a & b;
    case abi::ReduceOp::Or:
      return a | b;
    case abi::ReduceOp::Xor:
      break;
  }
  return a ^ b;
}

}  // namespace

void WarpMeeting::arrive(std::uint32_t lanes, unsigned firstLane, abi::WarpOp op, abi::ReduceOp reduction,
                         const abi::WarpExchange& operands) {
  for (const unsigned lane : SetBits(lanes)) {
    const unsigned i = lane - firstLane;
    // PTX leaves a lane outside its own mask undefined. Here it meets nobody.
    const std::uint32_t members = hasBit(operands.members[i], lane) ? operands.members[i] : bit(lane);
    lanes_[lane] = {operands.values[i], members, 0, static_cast<std::uint8_t>(operands.sources[i]), op,
                    reduction};
  }
  waiting_ |= lanes;
}

void WarpMeeting::complete(std::uint32_t candidates, std::uint32_t live) {
  for (const unsigned first : SetBits(candidates)) {
    const Lane& leader = lanes_[first];
    const std::uint32_t group = leader.members & live;
    if (!hasBit(waiting_, first) || (group & ~waiting_) != 0) continue;
    bool alike = true;
    for (const unsigned lane : SetBits(group)) {
      alike = alike && (lanes_[lane].members & live) == group && lanes_[lane].op == leader.op;
    }
    if (!alike) continue;
    compute(group);
    waiting_ &= ~group;
  }
}

void WarpMeeting::compute(std::uint32_t group) {
  const Lane& leader = lanes_[std::countr_zero(group)];
  const auto lanesWith = [&](std::uint64_t value) {
    std::uint32_t found = 0;
    for (const unsigned lane : SetBits(group)) found |= lanes_[lane].value == value ? bit(lane) : 0;
    return found;
  };
  std::uint32_t common = 0;
  if (leader.op == abi::WarpOp::Ballot) common = lanesWith(1);
  if (leader.op == abi::WarpOp::Reduce) {
    common = leader.value;
    for (const unsigned lane : SetBits(group & (group - 1)))
      common = combine(leader.reduction, common, lanes_[lane].value);
  }
  for (const unsigned index : SetBits(group)) {
    Lane& lane = lanes_[index];
    lane.result = common;
    if (lane.op == abi::WarpOp::Match) lane.result = lanesWith(lane.value);
    if (lane.op == abi::WarpOp::Shuffle && hasBit(group, lane.source))
      lane.result = lanes_[lane.source].value;
  }
}

void WarpMeeting::collect(std::uint32_t lanes, unsigned firstLane, abi::WarpExchange& results) const {
  for (const unsigned lane : SetBits(lanes)) results.results[lane - firstLane] = lanes_[lane].result;
}

}  // namespace nogpu::device
