#pragma once

#include <span>

#include "abi/multimem.hpp"
#include "abi/routines.hpp"
#include "device/device_view.hpp"

// An Error thrown here is the kernel's fault.
namespace nogpu::device {

// Acts on every member's copy of the elements at a multicast address, each element atomically. `data` takes
// the result of a load, or holds the values of the other operations. `detail.bytes` is not used.
void runMultimem(const DeviceView& memory, abi::MultimemDetail detail, std::uint64_t address,
                 std::span<std::byte> data);

// The same for the members' copies at `places`.
void applyMultimem(abi::MultimemDetail detail, std::span<std::byte* const> places, std::span<std::byte> data);

// Routine::Multimem.
std::uint64_t runMultimem(const DeviceView& memory, const abi::RoutineArguments& arguments);

}  // namespace nogpu::device
