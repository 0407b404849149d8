#include "codegen/tile_program.hpp"

#include "support/hash.hpp"
#include "tile/library.hpp"
#include "tile/module.hpp"

namespace nogpu::codegen {
namespace {

ptx::KernelInfo describeKernel(const tile::Kernel& kernel, std::size_t index, int sm) {
  const std::vector<std::uint32_t> offsets = kernel.parameterOffsets();
  ptx::KernelInfo info{.name = std::string(kernel.name),
                       .parameterBytes = offsets.back(),
                       .dynamicSharedAddress = kernel.callsLibrary ? tile::kLibrarySharedBytes : 0,
                       .requiredThreads = Dim3{kernel.callsLibrary ? tile::kLibraryThreads : 1, 1, 1},
                       .target = {sm},
                       .index = index,
                       .tile = ptx::TileTraits{kernel.usesPointers(tile::PointerKind::Unicast),
                                               kernel.usesPointers(tile::PointerKind::Multicast)}};
  for (const tile::ValueId parameter : kernel.body.arguments)
    info.parameters.push_back({offsets[info.parameters.size()], kernel.types[parameter]->element.bytes()});
  return info;
}

}  // namespace

std::shared_ptr<const ptx::Program> makeTileProgram(std::string bytecode, int sm, bool isAssembled) {
  const auto module = tile::readModule(std::move(bytecode));
  if (module->isPreview && !isAssembled) {
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "this Tile bytecode uses preview features, which the driver does not compile. Build it for sm_{} "
         "with "
         "tileiras --preview=simt",
         sm);
  }
  tile::requireArchitecture(*module, sm);
  ptx::TileContents contents{.module = module,
                             .hash = contentHash(module->bytecode),
                             .layout = {module->globalBytes, module->globalAlignment}};
  for (const tile::Kernel& kernel : module->kernels)
    contents.kernels.push_back(describeKernel(kernel, contents.kernels.size(), sm));
  for (const tile::Global& global : module->globals) {
    contents.variables.push_back(
        {{std::string(global.name), ptx::Segment::Device, global.offset, global.initial.size()},
         global.initial});
  }
  return std::make_shared<ptx::Program>(std::move(contents));
}

}  // namespace nogpu::codegen
