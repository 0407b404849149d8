#pragma once

#include <cstddef>
#include <map>
#include <utility>
#include <vector>

namespace nogpu::device {

// Fiber stacks for one worker. They are carved from slabs and have no guard pages, because a full GPU holds
// more threads than a process may have mappings. Generated code checks its depth instead.
class StackPool {
 public:
  // The free stacks of one size, each known by its top.
  class Shelf {
   public:
    Shelf(StackPool& pool, std::size_t bytes) : pool_(pool), bytes_(bytes) {}
    std::size_t stackBytes() const { return bytes_; }
    std::byte* take();
    void giveBack(std::byte* top) { free_.push_back(top); }

   private:
    StackPool& pool_;
    std::size_t bytes_;
    std::vector<std::byte*> free_;
  };

  Shelf& shelf(std::size_t leastBytes);
  // Returns the memory to the system if there is much of it. No stack or shelf may be in use.
  void trim();

 private:
  std::map<std::size_t, Shelf> shelves_;
  std::vector<std::pair<void*, std::size_t>> slabs_;
};

}  // namespace nogpu::device
