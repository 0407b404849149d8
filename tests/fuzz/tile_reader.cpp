// libFuzzer's target for the Tile reader: any bytes give a module or a BytecodeError.

#include <cstddef>
#include <cstdint>

#include "tile/module.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr int kHopper = 90;
  try {
    const auto module = nogpu::tile::readModule({reinterpret_cast<const char*>(data), size});
    for (const nogpu::tile::Kernel& kernel : module->kernels) kernel.parameterOffsets();
    requireArchitecture(*module, kHopper);
  } catch (const nogpu::tile::BytecodeError&) {
    return 0;
  }
  return 0;
}
