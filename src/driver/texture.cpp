#include "driver/texture.hpp"

#include <algorithm>
#include <bit>

#include "driver/array.hpp"

namespace nogpu::driver {
namespace {

using device::Texture;
using machine::TexelEncoding;
using machine::TexelFormat;

void demand(bool condition, std::string_view rule) {
  if (!condition) fail(CUDA_ERROR_INVALID_VALUE, "cannot make the texture or surface object: {}", rule);
}

// In the order of CUresourceViewFormat, from 1.
TexelFormat viewFormat(CUresourceViewFormat name) {
  constexpr std::array kPlain{CU_AD_FORMAT_UNSIGNED_INT8,  CU_AD_FORMAT_SIGNED_INT8,
                              CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_SIGNED_INT16,
                              CU_AD_FORMAT_UNSIGNED_INT32, CU_AD_FORMAT_SIGNED_INT32,
                              CU_AD_FORMAT_HALF,           CU_AD_FORMAT_FLOAT};
  constexpr std::array kCompressed{CU_AD_FORMAT_BC1_UNORM, CU_AD_FORMAT_BC2_UNORM, CU_AD_FORMAT_BC3_UNORM,
                                   CU_AD_FORMAT_BC4_UNORM, CU_AD_FORMAT_BC4_SNORM, CU_AD_FORMAT_BC5_UNORM,
                                   CU_AD_FORMAT_BC5_SNORM, CU_AD_FORMAT_BC6H_UF16, CU_AD_FORMAT_BC6H_SF16,
                                   CU_AD_FORMAT_BC7_UNORM};
  const unsigned index = name - 1U;
  // Each plain format comes with 1, 2 and 4 channels.
  if (index < 3 * kPlain.size()) return texelFormat(kPlain[index / 3], 1U << (index % 3));
  demand(name <= CU_RES_VIEW_FORMAT_UNSIGNED_BC7, "the view's format is unknown");
  return std::ranges::find(machine::kTexelFormats, kCompressed[index - (3 * kPlain.size())],
                           &machine::NamedTexelFormat::name)
      ->format;
}

class TextureBuilder {
 public:
  explicit TextureBuilder(Context& context) : context_(context), memory_(context.execution()->view) {
    texture_.window = memory_.window();
  }

  Texture build(const TextureDescription& given) {
    const CUDA_RESOURCE_DESC& resource = given.resource;
    texture_.isSurface = !given.sampling;
    demand(resource.flags == 0, "the resource's flags must be zero");
    demand(given.sampling || resource.resType == CU_RESOURCE_TYPE_ARRAY, "a surface needs an array");
    demand(!given.view || resource.resType <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY,
           "only an array can have a view");
    switch (resource.resType) {
      case CU_RESOURCE_TYPE_ARRAY:
        useArrays({state().arrays.get(resource.res.array.hArray)}, given.view);
        break;
      case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
        demand((given.sampling->flags & CU_TRSF_NORMALIZED_COORDINATES) != 0,
               "a mipmapped array needs normalized coordinates");
        useArrays(state().mipmappedArrays.get(resource.res.mipmap.hMipmappedArray)->levels, given.view);
        break;
      case CU_RESOURCE_TYPE_LINEAR:
        useBuffer(resource);
        break;
      case CU_RESOURCE_TYPE_PITCH2D:
        useRows(resource);
        break;
      default:
        demand(false, "the resource's type is unknown");
    }
    if (!given.sampling) return std::move(texture_);
    setReadMode(given.sampling->flags);
    if (!texture_.isBuffer) setSampling(*given.sampling);
    return std::move(texture_);
  }

 private:
  std::size_t attribute(CUdevice_attribute which) const {
    return state().attribute(context_.device(), which);
  }

  std::byte* reach(std::uint64_t address, std::uint64_t bytes) {
    if (texture_.levels.empty()) texture_.address = address;
    std::byte* place = memory_.translate(address, bytes);
    if (place == nullptr) {
      const std::uint64_t outside = memory_.translate(address, 1) == nullptr ? address : address + bytes - 1;
      demand(false, "the device cannot reach all of its memory: " + memory_.describe(outside));
    }
    return place;
  }

  void useLinearMemory(CUdeviceptr address, std::size_t width, std::size_t height, std::size_t pitch) {
    demand(!texture_.format.isCompressed(), "only an array can be block-compressed");
    const std::size_t alignment = attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT);
    demand(address % alignment == 0, fmt::format("the address must be a multiple of {}", alignment));
    demand(width > 0 && height > 0, "it has no texels");
    std::byte* bytes = reach(address, ((height - 1) * pitch) + (width * texture_.format.elementBytes()));
    texture_.levels.push_back(
        {bytes, {static_cast<int>(width), static_cast<int>(height), 1}, static_cast<std::uint32_t>(pitch)});
  }

  void useBuffer(const CUDA_RESOURCE_DESC& resource) {
    const auto& linear = resource.res.linear;
    texture_.format = texelFormat(linear.format, linear.numChannels);
    texture_.isBuffer = true;
    const std::size_t width = linear.sizeInBytes / texture_.format.elementBytes();
    demand(width <= attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH), "it has too many texels");
    useLinearMemory(linear.devPtr, width, 1, 0);
  }

  void useRows(const CUDA_RESOURCE_DESC& resource) {
    const auto& rows = resource.res.pitch2D;
    texture_.format = texelFormat(rows.format, rows.numChannels);
    texture_.dimensions = 2;
    demand(rows.width <= attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH) &&
               rows.height <= attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT) &&
               rows.pitchInBytes <= attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH),
           "its width, height or pitch is too large");
    const std::size_t alignment = attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT);
    demand(rows.pitchInBytes % alignment == 0, fmt::format("the pitch must be a multiple of {}", alignment));
    demand(rows.pitchInBytes >= rows.width * texture_.format.elementBytes(), "the pitch is less than a row");
    useLinearMemory(rows.devPtr, rows.width, rows.height, rows.pitchInBytes);
  }

  void useArrays(const std::vector<std::shared_ptr<Array>>& arrays,
                 const std::optional<CUDA_RESOURCE_VIEW_DESC>& given) {
    const Array& base = *arrays.front();
    const CUDA_ARRAY3D_DESCRIPTOR& shape = base.description;
    texture_.array = arrays.front();
    texture_.format = base.format;
    texture_.cubemap = base.has(CUDA_ARRAY3D_CUBEMAP);
    texture_.dimensions = 1 + (shape.Height != 0 ? 1 : 0) + (shape.Depth != 0 && !base.isStack() ? 1 : 0);
    const unsigned faces = texture_.cubemap ? device::kCubeFaces : 1;
    const unsigned layers = base.isStack() ? shape.Depth / faces : 1;
    const CUDA_RESOURCE_VIEW_DESC view =
        given.value_or(CUDA_RESOURCE_VIEW_DESC{.width = shape.Width,
                                               .height = shape.Height,
                                               .lastMipmapLevel = static_cast<unsigned>(arrays.size() - 1),
                                               .lastLayer = layers - 1});
    if (given) applyView(base, view);
    demand(view.firstMipmapLevel <= view.lastMipmapLevel && view.lastMipmapLevel < arrays.size(),
           "the view names levels that the array lacks");
    demand(view.firstLayer <= view.lastLayer && view.lastLayer < layers,
           "the view names layers that the array lacks");
    if (base.has(CUDA_ARRAY3D_LAYERED)) texture_.layers = view.lastLayer - view.firstLayer + 1;

    const unsigned texelsAcross = texture_.format.elementWidth();
    for (unsigned level = view.firstMipmapLevel; level <= view.lastMipmapLevel; ++level) {
      const Array& array = *arrays[level];
      const device::Extent extent = array.extent;
      const auto texels = [&](std::size_t atBase, std::size_t elements) -> int {
        return std::clamp<std::size_t>(atBase >> level, 1, elements * texelsAcross);
      };
      std::byte* bytes = reach(array.memory->address, extent.bytes());
      texture_.levels.push_back(
          {bytes + (extent.width * extent.height * view.firstLayer * faces),
           {texels(view.width, extent.width / array.format.elementBytes()),
            texels(view.height, extent.height), base.isStack() ? 1 : static_cast<int>(extent.depth)},
           static_cast<std::uint32_t>(extent.width),
           static_cast<std::uint32_t>(extent.height)});
    }
  }

  void applyView(const Array& array, const CUDA_RESOURCE_VIEW_DESC& view) {
    demand(!array.format.isCompressed(), "a block-compressed array cannot have a view");
    if (view.format != CU_RES_VIEW_FORMAT_NONE) texture_.format = viewFormat(view.format);
    const TexelFormat& format = texture_.format;
    const CUDA_ARRAY3D_DESCRIPTOR& shape = array.description;
    demand(format.elementBytes() == array.format.elementBytes(),
           "the view's elements differ in size from the array's");
    demand(!format.isCompressed() || shape.Format == CU_AD_FORMAT_UNSIGNED_INT32,
           "a block-compressed view needs an array of unsigned 32-bit channels");
    demand(view.width == shape.Width * format.elementWidth() &&
               view.height == shape.Height * format.elementWidth() && view.depth == shape.Depth,
           "the view must have the array's size, or 4 times its width and height if it is block-compressed");
  }

  void setReadMode(unsigned flags) {
    requireFlags(flags, CU_TRSF_READ_AS_INTEGER | CU_TRSF_NORMALIZED_COORDINATES | CU_TRSF_SRGB |
                            CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION | CU_TRSF_SEAMLESS_CUBEMAP);
    demand((flags & CU_TRSF_SEAMLESS_CUBEMAP) == 0 || texture_.cubemap, "only a cubemap can be seamless");
    TexelFormat& format = texture_.format;
    if (format.encoding == TexelEncoding::Integer && format.channelBits < 32 &&
        (flags & CU_TRSF_READ_AS_INTEGER) == 0)
      format.normalized = true;
    if ((flags & CU_TRSF_SRGB) != 0 && format.normalized && format.channelBits == 8 && !format.isSigned)
      format.srgb = true;
  }

  void setSampling(const CUDA_TEXTURE_DESC& given) {
    device::Sampling& sampling = texture_.sampling;
    demand(given.filterMode <= CU_TR_FILTER_MODE_LINEAR && given.mipmapFilterMode <= CU_TR_FILTER_MODE_LINEAR,
           "a filter mode is unknown");
    sampling = {.normalizedCoordinates = (given.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0,
                .linear = given.filterMode == CU_TR_FILTER_MODE_LINEAR,
                .linearBetweenLevels =
                    given.mipmapFilterMode == CU_TR_FILTER_MODE_LINEAR && texture_.levels.size() > 1,
                .seamless = (given.flags & CU_TRSF_SEAMLESS_CUBEMAP) != 0,
                .levelBias = given.mipmapLevelBias,
                .leastLevel = given.minMipmapLevelClamp,
                .mostLevel = given.maxMipmapLevelClamp,
                .border = std::bit_cast<std::array<std::uint32_t, 4>>(given.borderColor)};
    demand(texture_.readsFloats() || !(sampling.linear || sampling.linearBetweenLevels),
           "only texels that are read as floats can be filtered linearly");
    for (unsigned axis = 0; axis < texture_.dimensions; ++axis) {
      const CUaddress_mode mode = given.addressMode[axis];
      demand(mode <= CU_TR_ADDRESS_MODE_BORDER, "an address mode is unknown");
      const bool applies =
          !sampling.seamless && (sampling.normalizedCoordinates || mode == CU_TR_ADDRESS_MODE_BORDER);
      sampling.addressing[axis] = applies ? mode : CU_TR_ADDRESS_MODE_CLAMP;
    }
  }

  Context& context_;
  const device::DeviceView& memory_;
  Texture texture_;
};

}  // namespace

TextureObject::TextureObject(Context& context, const TextureDescription& given)
    : owner(context), description(given), published(TextureBuilder(context).build(given)) {}

}  // namespace nogpu::driver
