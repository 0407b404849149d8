#pragma once

#include "abi/kernel_context.hpp"

// The weak loads and stores of Tile kernels, as abi::Calls. They fault as generated code does.
namespace nogpu::device {

void copyTileBox(abi::KernelContext* context, std::uint32_t tag, std::byte* tile, std::uint64_t address,
                 const abi::TileAxis* axes, std::uint32_t axisCount, std::uint64_t step);

void copyTileElements(abi::KernelContext* context, std::uint32_t tag, std::byte* tile,
                      const std::uint64_t* addresses, const std::uint8_t* mask, std::uint32_t count);

}  // namespace nogpu::device
