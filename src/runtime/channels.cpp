#include "runtime/channels.hpp"

#include <algorithm>
#include <cstring>

namespace nogpu::runtime {
namespace {

// The kinds that stand for one format each, in the order of cudaChannelFormatKind.
constexpr auto kFirstNamedKind = cudaChannelFormatKindUnsignedNormalized8X1;
constexpr std::array kNamedKinds{
    CU_AD_FORMAT_UNORM_INT8X1,   CU_AD_FORMAT_UNORM_INT8X2,   CU_AD_FORMAT_UNORM_INT8X4,
    CU_AD_FORMAT_UNORM_INT16X1,  CU_AD_FORMAT_UNORM_INT16X2,  CU_AD_FORMAT_UNORM_INT16X4,
    CU_AD_FORMAT_SNORM_INT8X1,   CU_AD_FORMAT_SNORM_INT8X2,   CU_AD_FORMAT_SNORM_INT8X4,
    CU_AD_FORMAT_SNORM_INT16X1,  CU_AD_FORMAT_SNORM_INT16X2,  CU_AD_FORMAT_SNORM_INT16X4,
    CU_AD_FORMAT_BC1_UNORM,      CU_AD_FORMAT_BC1_UNORM_SRGB, CU_AD_FORMAT_BC2_UNORM,
    CU_AD_FORMAT_BC2_UNORM_SRGB, CU_AD_FORMAT_BC3_UNORM,      CU_AD_FORMAT_BC3_UNORM_SRGB,
    CU_AD_FORMAT_BC4_UNORM,      CU_AD_FORMAT_BC4_SNORM,      CU_AD_FORMAT_BC5_UNORM,
    CU_AD_FORMAT_BC5_SNORM,      CU_AD_FORMAT_BC6H_UF16,      CU_AD_FORMAT_BC6H_SF16,
    CU_AD_FORMAT_BC7_UNORM,      CU_AD_FORMAT_BC7_UNORM_SRGB, CU_AD_FORMAT_UNORM_INT_101010_2};
static_assert(kFirstNamedKind + kNamedKinds.size() - 1 == cudaChannelFormatKindUnsignedNormalized1010102);

cudaChannelFormatKind kindOf(DriverFormat format) {
  if (const auto* named = std::ranges::find(kNamedKinds, format.name); named != kNamedKinds.end())
    return static_cast<cudaChannelFormatKind>(kFirstNamedKind + (named - kNamedKinds.begin()));
  if (format.texel().encoding == machine::TexelEncoding::Float) return cudaChannelFormatKindFloat;
  return format.texel().isSigned ? cudaChannelFormatKindSigned : cudaChannelFormatKindUnsigned;
}

}  // namespace

cudaChannelFormatDesc channelsOf(DriverFormat format) {
  const machine::TexelFormat texel = format.texel();
  const auto bits = [&](unsigned channel) {
    return channel < texel.channels ? static_cast<int>(texel.channelBits) : 0;
  };
  const bool packed = texel.encoding == machine::TexelEncoding::Packed1010102;
  return {bits(0), bits(1), bits(2), packed ? 2 : bits(3), kindOf(format)};
}

DriverFormat driverFormat(const cudaChannelFormatDesc& channels) {
  const std::array bits{channels.x, channels.y, channels.z, channels.w};
  const unsigned count = bits.size() - std::ranges::count(bits, 0);
  // The driver refuses all YUV formats alike, with the reason.
  if (channels.f == cudaChannelFormatKindNV12 || channels.f > cudaChannelFormatKindUnsignedNormalized1010102)
    return {CU_AD_FORMAT_NV12, count};
  for (const auto& [name, texel] : machine::kTexelFormats) {
    if (!machine::findTexelFormat(name, count)) continue;
    const cudaChannelFormatDesc candidate = channelsOf({name, count});
    if (std::memcmp(&candidate, &channels, sizeof channels) == 0) return {name, count};
  }
  throw Failure{cudaErrorInvalidChannelDescriptor};
}

CUDA_ARRAY3D_DESCRIPTOR shapeOf(cudaArray_const_t array) {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  check(call(cuArray3DGetDescriptor, &shape, array));
  return shape;
}

DriverFormat formatOf(cudaArray_const_t array) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeOf(array);
  return {shape.Format, shape.NumChannels};
}

}  // namespace nogpu::runtime
