#pragma once

#include <string>

#include "abi/tensor_map.hpp"

namespace nogpu::device {

// The size of an element in global memory.
unsigned bitsOf(abi::CopyElement element);
// Whether each sixteen elements are widened to 16 bytes in shared memory.
bool isPadded(abi::CopyElement element);
// The size of a row of the box in shared memory.
std::uint64_t sharedRowBytes(const abi::TensorMap& map);
// 0 where there is no swizzle.
unsigned swizzleBytes(const abi::TensorMap& map);

// The first rule of cuTensorMapEncode* that the map breaks, in terms of its parameters, or "".
std::string problemWith(const abi::TensorMap& map);

}  // namespace nogpu::device
