#pragma once

#include <array>
#include <cstdint>

namespace nogpu::abi {

// Work that generated code leaves to the device layer, one thread at a time.
enum class Routine : std::uint8_t {
  Printf,      // (format, arguments) -> count
  AssertFail,  // (message, file, line, function)
  Malloc,      // (size, alignment) -> address
  Free,        // (address)
};

using RoutineArguments = std::array<std::uint64_t, 5>;

}  // namespace nogpu::abi
