// Texture and surface objects.
#include "device/queue/commands.hpp"
#include "driver/array.hpp"
#include "driver/texture.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

enum class Kind : std::uint8_t { Texture, Surface };

CUtexObject create(const TextureDescription& description) {
  const auto object = std::make_shared<TextureObject>(*healthyContext(), description);
  return state().textures.add(object, object->published.handle());
}

std::shared_ptr<TextureObject> find(CUtexObject handle, Kind kind) {
  auto object = state().textures.get(handle);
  require(object->description.sampling.has_value() == (kind == Kind::Texture));
  return object;
}

CUresult destroy(CUtexObject handle, Kind kind) {
  return entry([&] {
    if (handle == 0) return;
    const auto context = find(handle, kind)->owner.context();
    // Queued kernels may still use it, so it goes with a task that follows them.
    const auto task = std::make_shared<device::QueuedTask>(
        device::makeAction([object = state().textures.remove(handle)] {}), context->execution()->kernels, 0);
    for (const auto& earlier : context->streams().pending()) task->dependOn(earlier);
    task->release();
  });
}

}  // namespace

CUresult cuTexObjectCreate(CUtexObject* handle, const CUDA_RESOURCE_DESC* resource,
                           const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  return entry([&] {
    require(handle != nullptr);
    *handle =
        create({deref(resource), deref(sampling), view != nullptr ? std::optional(*view) : std::nullopt});
  });
}

CUresult cuTexObjectDestroy(CUtexObject handle) { return destroy(handle, Kind::Texture); }

CUresult cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject handle) {
  return entry([&] { deref(resource) = find(handle, Kind::Texture)->description.resource; });
}

CUresult cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC* sampling, CUtexObject handle) {
  return entry([&] { deref(sampling) = *find(handle, Kind::Texture)->description.sampling; });
}

CUresult cuTexObjectGetResourceViewDesc(CUDA_RESOURCE_VIEW_DESC* view, CUtexObject handle) {
  return entry([&] {
    const auto object = find(handle, Kind::Texture);
    require(object->description.view.has_value());
    deref(view) = *object->description.view;
  });
}

CUresult cuSurfObjectCreate(CUsurfObject* handle, const CUDA_RESOURCE_DESC* resource) {
  return entry([&] {
    require(handle != nullptr);
    *handle = create({deref(resource)});
  });
}

CUresult cuSurfObjectDestroy(CUsurfObject handle) { return destroy(handle, Kind::Surface); }

CUresult cuSurfObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUsurfObject handle) {
  return entry([&] { deref(resource) = find(handle, Kind::Surface)->description.resource; });
}

CUresult cuDeviceGetTexture1DLinearMaxWidth(std::size_t* width, CUarray_format format, unsigned channels,
                                            CUdevice device) {
  return entry([&] {
    texelFormat(format, channels);
    deref(width) = state().attribute(device, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
  });
}
