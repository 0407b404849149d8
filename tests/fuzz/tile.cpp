// Tile bytecode.

#include "target.hpp"
#include "tile/module.hpp"

void fuzz(std::string_view bytes) {
  constexpr int kHopper = 90;
  try {
    const auto module = nogpu::tile::readModule(std::string(bytes));
    for (const nogpu::tile::Kernel& kernel : module->kernels) kernel.parameterOffsets();
    requireArchitecture(*module, kHopper);
  } catch (const nogpu::tile::BytecodeError&) {
    return;
  }
}
