#pragma once

// Arithmetic on NCCL's elements. Each step rounds to the element's type, as on a GPU.

#include "libs/nccl/message.hpp"

namespace nogpu::libs::nccl {

// In the order of ncclRedOp_t.
enum class Reduction : std::uint8_t { Sum, Product, Max, Min, Average, ScaledSum };

// `type` is an ncclDataType_t. These two refuse an unknown one.
std::size_t elementBytes(int type);
const char* elementName(int type);

// Multiplies every element by `factor`, which is one element.
void scale(int type, const Bytes& values, const void* factor);

// What each rank does to its own values before they are combined.
void prepare(int type, Reduction reduction, int ranks, const Bytes& values);

// Combines the ranks' parts, in their order. The first part is overwritten and returned.
Bytes combine(int type, Reduction reduction, const std::vector<Bytes>& parts);

}  // namespace nogpu::libs::nccl
