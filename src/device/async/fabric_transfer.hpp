#pragma once

#include <memory>
#include <span>
#include <vector>

#include "abi/fabric.hpp"
#include "device/async/cluster_memory.hpp"

namespace nogpu::device {

class MulticastCopies;

// One fabric.try_* operation. What PTX leaves undefined throws Error.
class FabricTransfer {
 public:
  // Checks the operands, and tells the checkers.
  FabricTransfer(abi::FabricDetail detail, const abi::FabricRequest& request, const ClusterMemory& memory,
                 unsigned site);

  bool fetches() const { return detail_.operation <= abi::FabricOperation::Pull; }
  std::uint64_t* barrier() const { return barrier_; }
  // What it takes from the barrier's transaction count.
  std::uint64_t transactions() const;

  // Until this, the source must keep the value that it had at first.
  void finishReading();
  // Also signals the barrier.
  void land();

 private:
  // Bytes that are adjacent in every member's memory.
  struct Piece {
    std::uint64_t offset;
    std::uint64_t size;
    std::vector<std::byte*> places;
  };

  bool isAtomic() const { return detail_.atomicBytes != 0; }
  void locateShared(const ClusterMemory& memory);
  void locateInEndpoint(int device);
  Piece pieceAt(std::uint64_t offset, std::uint64_t most) const;
  void watch(unsigned site);
  void watchPiece(const Piece& piece, bool writes, std::uint16_t byteMask) const;
  void reachEndpoint();
  void copy(const Piece& piece, std::span<std::byte> data) const;
  void update(std::byte* place);

  abi::FabricDetail detail_;
  abi::FabricRequest request_;
  std::uint64_t* barrier_ = nullptr;
  std::span<std::byte> source_;  // empty once it has been read
  std::span<std::byte> destination_;
  std::uint16_t usedBytes_;  // of each 16 of the source
  std::vector<std::byte> sent_;
  std::vector<std::byte> received_;
  std::shared_ptr<const MulticastCopies> copies_;
  std::vector<Piece> pieces_;  // empty once they have been reached
  Piece counter_{};
};

}  // namespace nogpu::device
