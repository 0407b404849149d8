#pragma once

#include <optional>

#include "device/texture/texture.hpp"
#include "driver/owner.hpp"

namespace nogpu::driver {

// What the program gave. A surface has only the resource.
struct TextureDescription {
  CUDA_RESOURCE_DESC resource{};
  std::optional<CUDA_TEXTURE_DESC> sampling;
  std::optional<CUDA_RESOURCE_VIEW_DESC> view;
};

// A texture or surface object.
struct TextureObject {
  // Throws unless CUDA allows the description.
  TextureObject(Context& context, const TextureDescription& given);

  const Owner owner;
  const TextureDescription description;
  const device::PublishedTexture published;
};

}  // namespace nogpu::driver
