#include "driver/array.hpp"

#include <algorithm>

namespace nogpu::driver {
namespace {

// The attributes that bound the width, height and depth. An axis that the array must not have has none.
using Bounds = std::array<CUdevice_attribute, 3>;

struct ArrayKind {
  const char* name;
  unsigned flags;
  Bounds texture;
  Bounds surface;
  Bounds mipmapped{};
  Bounds alternative{};
};

#define MOST(name) CU_DEVICE_ATTRIBUTE_MAXIMUM_##name
// clang-format off
constexpr auto kKinds = std::to_array<ArrayKind>({
  {"1-D", 0, {MOST(TEXTURE1D_WIDTH)}, {MOST(SURFACE1D_WIDTH)}, {MOST(TEXTURE1D_MIPMAPPED_WIDTH)}},
  {"2-D", 0,
   {MOST(TEXTURE2D_WIDTH), MOST(TEXTURE2D_HEIGHT)},
   {MOST(SURFACE2D_WIDTH), MOST(SURFACE2D_HEIGHT)},
   {MOST(TEXTURE2D_MIPMAPPED_WIDTH), MOST(TEXTURE2D_MIPMAPPED_HEIGHT)}},
  {"2-D gather", CUDA_ARRAY3D_TEXTURE_GATHER,
   {MOST(TEXTURE2D_GATHER_WIDTH), MOST(TEXTURE2D_GATHER_HEIGHT)},
   {MOST(SURFACE2D_WIDTH), MOST(SURFACE2D_HEIGHT)}},
  {"3-D", 0,
   {MOST(TEXTURE3D_WIDTH), MOST(TEXTURE3D_HEIGHT), MOST(TEXTURE3D_DEPTH)},
   {MOST(SURFACE3D_WIDTH), MOST(SURFACE3D_HEIGHT), MOST(SURFACE3D_DEPTH)},
   {},
   {MOST(TEXTURE3D_WIDTH_ALTERNATE), MOST(TEXTURE3D_HEIGHT_ALTERNATE), MOST(TEXTURE3D_DEPTH_ALTERNATE)}},
  {"1-D layered", CUDA_ARRAY3D_LAYERED,
   {MOST(TEXTURE1D_LAYERED_WIDTH), {}, MOST(TEXTURE1D_LAYERED_LAYERS)},
   {MOST(SURFACE1D_LAYERED_WIDTH), {}, MOST(SURFACE1D_LAYERED_LAYERS)}},
  {"2-D layered", CUDA_ARRAY3D_LAYERED,
   {MOST(TEXTURE2D_LAYERED_WIDTH), MOST(TEXTURE2D_LAYERED_HEIGHT), MOST(TEXTURE2D_LAYERED_LAYERS)},
   {MOST(SURFACE2D_LAYERED_WIDTH), MOST(SURFACE2D_LAYERED_HEIGHT), MOST(SURFACE2D_LAYERED_LAYERS)}},
  {"cubemap", CUDA_ARRAY3D_CUBEMAP,
   {MOST(TEXTURECUBEMAP_WIDTH), MOST(TEXTURECUBEMAP_WIDTH), MOST(TEXTURECUBEMAP_LAYERED_LAYERS)},
   {MOST(SURFACECUBEMAP_WIDTH), MOST(SURFACECUBEMAP_WIDTH), MOST(SURFACECUBEMAP_LAYERED_LAYERS)}},
  {"layered cubemap", CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_LAYERED,
   {MOST(TEXTURECUBEMAP_LAYERED_WIDTH), MOST(TEXTURECUBEMAP_LAYERED_WIDTH), MOST(TEXTURECUBEMAP_LAYERED_LAYERS)},
   {MOST(SURFACECUBEMAP_LAYERED_WIDTH), MOST(SURFACECUBEMAP_LAYERED_WIDTH), MOST(SURFACECUBEMAP_LAYERED_LAYERS)}},
});
// clang-format on
#undef MOST

constexpr unsigned kKindFlags = CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_TEXTURE_GATHER;
constexpr unsigned kUseFlags =
    CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_DEPTH_TEXTURE | CUDA_ARRAY3D_COLOR_ATTACHMENT;
constexpr unsigned kLackedFlags =
    CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING | CUDA_ARRAY3D_VIDEO_ENCODE_DECODE;

device::Extent extentOf(const CUDA_ARRAY3D_DESCRIPTOR& shape, const machine::TexelFormat& format) {
  return {divideRoundingUp(shape.Width, format.elementWidth()) * format.elementBytes(),
          divideRoundingUp(std::max<std::size_t>(shape.Height, 1), format.elementWidth()),
          std::max<std::size_t>(shape.Depth, 1)};
}

}  // namespace

Array::Array(Context& context, const CUDA_ARRAY3D_DESCRIPTOR& shape, bool ofMipmap)
    : owner(context),
      description(shape),
      format(texelFormat(shape.Format, shape.NumChannels)),
      isLevel(ofMipmap),
      extent(extentOf(shape, format)),
      memory(context.allocate(device::MemoryKind::Device, extent.bytes())) {
  if (memory->watch) memory->watch->assumeWritten();  // the checkers do not see surfaces
}

Array::~Array() { state().heap.free(*memory); }

machine::TexelFormat texelFormat(CUarray_format name, unsigned channels) {
  if (machine::isVideoFormat(name)) fail(CUDA_ERROR_NOT_SUPPORTED, "YUV array formats are not supported");
  const auto format = machine::findTexelFormat(name, channels);
  if (!format)
    fail(CUDA_ERROR_INVALID_VALUE, "there is no texel format {:#x} with {} channels", static_cast<int>(name),
         channels);
  return *format;
}

void checkArrayShape(const CUDA_ARRAY3D_DESCRIPTOR& shape, bool mipmapped, CUdevice device) {
  requireFlags(shape.Flags, kKindFlags | kUseFlags | kLackedFlags);
  if ((shape.Flags & kLackedFlags) != 0)
    fail(CUDA_ERROR_NOT_SUPPORTED, "sparse, deferred and video arrays are not supported");
  const std::array size{shape.Width, shape.Height, shape.Depth};
  const auto everyAxis = [](const auto& holds) { return holds(0) && holds(1) && holds(2); };
  const auto* kind = std::ranges::find_if(kKinds, [&](const ArrayKind& candidate) {
    return candidate.flags == (shape.Flags & kKindFlags) &&
           everyAxis([&](int axis) { return (size[axis] == 0) == (candidate.texture[axis] == 0); });
  });
  const std::string text = fmt::format("{} x {} x {}", shape.Width, shape.Height, shape.Depth);
  if (kind == kKinds.end())
    fail(CUDA_ERROR_INVALID_VALUE, "no array with flags {:#x} can be {}", shape.Flags, text);
  if ((shape.Flags & CUDA_ARRAY3D_CUBEMAP) != 0) {
    const bool wholeCubes =
        (shape.Flags & CUDA_ARRAY3D_LAYERED) != 0 ? shape.Depth % 6 == 0 : shape.Depth == 6;
    if (shape.Width != shape.Height || !wholeCubes)
      fail(CUDA_ERROR_INVALID_VALUE, "a cubemap has six square faces, so it cannot be {}", text);
  }
  const auto fits = [&](const Bounds& bounds) {
    return everyAxis([&](int axis) {
      return bounds[axis] == 0 || std::cmp_less_equal(size[axis], state().attribute(device, bounds[axis]));
    });
  };
  if (!(fits(kind->texture) || (kind->alternative[0] != 0 && fits(kind->alternative))) ||
      (mipmapped && !fits(kind->mipmapped)) ||
      ((shape.Flags & CUDA_ARRAY3D_SURFACE_LDST) != 0 && !fits(kind->surface))) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} is too large for a {} array on the {}", text, kind->name,
         state().gpu.name);
  }
}

Operand arrayOperand(CUarray handle, std::uint64_t xBytes, std::uint64_t y, std::uint64_t z,
                     device::Extent extent) {
  const auto array = state().arrays.get(handle);
  const device::Extent whole = array->extent;
  const auto holds = [](std::uint64_t size, std::uint64_t first, std::uint64_t count) {
    return first <= size && count <= size - first;
  };
  if (!holds(whole.width, xBytes, extent.width) || !holds(whole.height, y, extent.height) ||
      !holds(whole.depth, z, extent.depth)) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "a copy of {} bytes x {} x {} at ({}, {}, {}) does not fit in an array of {} bytes x {} x {}",
         extent.width, extent.height, extent.depth, xBytes, y, z, whole.width, whole.height, whole.depth);
  }
  if (xBytes % array->format.elementBytes() != 0)
    fail(CUDA_ERROR_INVALID_VALUE, "a copy starts at byte {} of an array's row, which is inside an element",
         xBytes);
  return {CU_MEMORYTYPE_DEVICE, array->memory->address + xBytes + ((y + (z * whole.height)) * whole.width),
          whole.width, whole.width * whole.height};
}

}  // namespace nogpu::driver
