#pragma once

#include <array>

#include "device/async/cluster_memory.hpp"
#include "device/async/transfer.hpp"

namespace nogpu::device {

struct TensorRequest {
  abi::AsyncDetail detail;
  std::uint64_t mapAddress = 0;
  std::array<std::int32_t, abi::kMostTensorRank> coordinates{};
  std::array<std::uint16_t, 3> offsets{};  // of im2col; in its wide modes, wHalo and wOffset
};

// The part of a tensor that one instruction moves. It throws Error for what PTX does not allow.
class TensorBox {
 public:
  TensorBox(const TensorRequest& request, const ClusterMemory& memory);

  Transfer loadTo(SharedPlace place) const;
  Transfer storeFrom(SharedPlace place) const;

 private:
  using Position = std::array<std::int64_t, abi::kMostTensorRank>;

  bool isStore() const { return request_.detail.operation == abi::AsyncOperation::TensorStore; }
  void checkMap() const;
  void checkStart() const;
  void checkStartAlongWidth() const;
  unsigned halo() const { return request_.offsets[0]; }
  unsigned offsetAlong(unsigned dimension) const;
  std::uint64_t rowCount() const;
  // Calls visit(the position of its first element) for each row.
  template <typename Visit>
  void forEachRow(const Visit& visit) const;
  CopyRegion globalRegion() const;
  CopyRegion sharedRegion(SharedPlace place) const;

  const TensorRequest& request_;
  const ClusterMemory& memory_;
  abi::TensorMap map_{};
};

}  // namespace nogpu::device
