// Texture and surface objects.
#include <algorithm>

#include "runtime/channels.hpp"

using namespace nogpu::runtime;
using nogpu::machine::TexelEncoding;

namespace {

// The fields of a resource that the two APIs have alike.
template <typename To, typename From>
To resourceAs(const From& from) {
  To to{.resType = as<decltype(to.resType)>(from.resType)};
  const auto setAddress = [](auto& target, auto source) {
    target.devPtr = as<decltype(target.devPtr)>(source.devPtr);
  };
  switch (as<CUresourcetype>(from.resType)) {
    case CU_RESOURCE_TYPE_ARRAY:
      to.res.array = as<decltype(to.res.array)>(from.res.array);
      break;
    case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
      to.res.mipmap = as<decltype(to.res.mipmap)>(from.res.mipmap);
      break;
    case CU_RESOURCE_TYPE_LINEAR:
      setAddress(to.res.linear, from.res.linear);
      to.res.linear.sizeInBytes = from.res.linear.sizeInBytes;
      break;
    case CU_RESOURCE_TYPE_PITCH2D:
      setAddress(to.res.pitch2D, from.res.pitch2D);
      to.res.pitch2D.width = from.res.pitch2D.width;
      to.res.pitch2D.height = from.res.pitch2D.height;
      to.res.pitch2D.pitchInBytes = from.res.pitch2D.pitchInBytes;
      break;
  }
  return to;
}

// The flags are not passed on: source written before CUDA 13 had no such field, and often leaves it unset.
CUDA_RESOURCE_DESC driverResource(const cudaResourceDesc& given) {
  auto resource = resourceAs<CUDA_RESOURCE_DESC>(given);
  const auto setFormat = [](auto& target, const auto& source) {
    const DriverFormat format = driverFormat(source.desc);
    target.format = format.name;
    target.numChannels = format.channels;
  };
  if (given.resType == cudaResourceTypeLinear) setFormat(resource.res.linear, given.res.linear);
  if (given.resType == cudaResourceTypePitch2D) setFormat(resource.res.pitch2D, given.res.pitch2D);
  return resource;
}

cudaError_t getResource(decltype(cuTexObjectGetResourceDesc) get, cudaResourceDesc* result,
                        CUtexObject object) {
  return entry([&] {
    CUDA_RESOURCE_DESC resource{};
    check(get(&resource, object));
    deref(result) = resourceAs<cudaResourceDesc>(resource);
    const auto setChannels = [](auto& target, const auto& source) {
      target.desc = channelsOf({source.format, source.numChannels});
    };
    if (resource.resType == CU_RESOURCE_TYPE_LINEAR) setChannels(result->res.linear, resource.res.linear);
    if (resource.resType == CU_RESOURCE_TYPE_PITCH2D) setChannels(result->res.pitch2D, resource.res.pitch2D);
  });
}

constexpr auto kSwitches = std::to_array<std::pair<int cudaTextureDesc::*, unsigned>>({
    {&cudaTextureDesc::sRGB, CU_TRSF_SRGB},
    {&cudaTextureDesc::normalizedCoords, CU_TRSF_NORMALIZED_COORDINATES},
    {&cudaTextureDesc::disableTrilinearOptimization, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION},
    {&cudaTextureDesc::seamlessCubemap, CU_TRSF_SEAMLESS_CUBEMAP},
});

// All but the flags.
template <typename To, typename From>
To samplingAs(const From& from) {
  To to{};
  for (int axis = 0; axis < 3; ++axis)
    to.addressMode[axis] = as<std::decay_t<decltype(*to.addressMode)>>(from.addressMode[axis]);
  to.filterMode = as<decltype(to.filterMode)>(from.filterMode);
  to.mipmapFilterMode = as<decltype(to.filterMode)>(from.mipmapFilterMode);
  to.maxAnisotropy = from.maxAnisotropy;
  to.mipmapLevelBias = from.mipmapLevelBias;
  to.minMipmapLevelClamp = from.minMipmapLevelClamp;
  to.maxMipmapLevelClamp = from.maxMipmapLevelClamp;
  std::ranges::copy(from.borderColor, to.borderColor);
  return to;
}

// The driver has no error code of its own for this.
void checkFilter(const cudaResourceDesc& resource, const cudaTextureDesc& sampling,
                 const cudaResourceViewDesc* view) {
  if (sampling.filterMode != cudaFilterModeLinear ||
      (view != nullptr && view->format != cudaResViewFormatNone))
    return;
  cudaArray_t array = resource.res.array.array;
  if (resource.resType == cudaResourceTypeMipmappedArray) {
    check(call(cuMipmappedArrayGetLevel, &array, resource.res.mipmap.mipmap, 0));
  } else if (resource.resType != cudaResourceTypeArray && resource.resType != cudaResourceTypePitch2D) {
    return;
  }
  const auto [name, channels] =
      resource.resType == cudaResourceTypePitch2D ? driverFormat(resource.res.pitch2D.desc) : formatOf(array);
  const auto format = nogpu::machine::findTexelFormat(name, channels);
  if (!format || format->encoding != TexelEncoding::Integer || format->normalized) return;
  require(sampling.readMode == cudaReadModeNormalizedFloat && format->channelBits < 32,
          cudaErrorInvalidFilterSetting);
}

}  // namespace

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* object, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling, const cudaResourceViewDesc* view) {
  return entry([&] {
    const CUDA_RESOURCE_DESC source = driverResource(deref(resource));
    auto how = samplingAs<CUDA_TEXTURE_DESC>(deref(sampling));
    require(sampling->readMode <= cudaReadModeNormalizedFloat);
    if (sampling->readMode == cudaReadModeElementType) how.flags = CU_TRSF_READ_AS_INTEGER;
    for (const auto& [field, flag] : kSwitches) how.flags |= sampling->*field != 0 ? flag : 0;
    checkFilter(*resource, *sampling, view);
    return call(cuTexObjectCreate, object, &source, &how, view);
  });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t object) {
  return forward(cuTexObjectDestroy, object);
}

cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* resource, cudaTextureObject_t object) {
  return getResource(cuTexObjectGetResourceDesc, resource, object);
}

cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* sampling, cudaTextureObject_t object) {
  return entry([&] {
    CUDA_TEXTURE_DESC how{};
    check(cuTexObjectGetTextureDesc(&how, object));
    deref(sampling) = samplingAs<cudaTextureDesc>(how);
    sampling->readMode =
        (how.flags & CU_TRSF_READ_AS_INTEGER) != 0 ? cudaReadModeElementType : cudaReadModeNormalizedFloat;
    for (const auto& [field, flag] : kSwitches) sampling->*field = (how.flags & flag) != 0 ? 1 : 0;
  });
}

cudaError_t cudaGetTextureObjectResourceViewDesc(cudaResourceViewDesc* view, cudaTextureObject_t object) {
  return forward(cuTexObjectGetResourceViewDesc, view, object);
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* object, const cudaResourceDesc* resource) {
  return entry([&] {
    const CUDA_RESOURCE_DESC source = driverResource(deref(resource));
    return cuSurfObjectCreate(object, &source);
  });
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t object) {
  return forward(cuSurfObjectDestroy, object);
}

cudaError_t cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* resource, cudaSurfaceObject_t object) {
  return getResource(cuSurfObjectGetResourceDesc, resource, object);
}

cudaError_t cudaDeviceGetTexture1DLinearMaxWidth(size_t* width, const cudaChannelFormatDesc* channels,
                                                 int device) {
  return entryWithoutContext([&] {
    const DriverFormat format = driverFormat(deref(channels));
    return cuDeviceGetTexture1DLinearMaxWidth(width, format.name, format.channels, device);
  });
}
