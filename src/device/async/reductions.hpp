#pragma once

#include <cstddef>
#include <span>

#include "abi/async_operations.hpp"

namespace nogpu::device {

// Whether a tensor copy may reduce such elements so.
bool canReduce(abi::CopyReduction reduction, abi::CopyElement element);

// Combines the values with those at `place`, each one atomically.
void reduceInto(std::byte* place, std::span<const std::byte> values, abi::CopyReduction reduction,
                abi::CopyElement element);

}  // namespace nogpu::device
