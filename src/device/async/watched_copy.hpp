#pragma once

#include "device/async/transfer.hpp"

namespace nogpu::device {

// Tells the checkers, if there are any, that the calling thread issues the copy. One with no bytes is an
// arrival at `mbarrier`.
void watchCopy(const Transfer& transfer, bool isBulk, const std::uint64_t* mbarrier = nullptr);

}  // namespace nogpu::device
