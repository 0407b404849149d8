#pragma once

#include "ptx/forms.hpp"

namespace nogpu::ptx {

struct TextureGeometry {
  unsigned coordinates;  // without the layer
  bool layered;
  bool cubemap;
};

// Of any texture or surface instruction but the queries.
TextureGeometry textureGeometry(const Spelling& spelling);

}  // namespace nogpu::ptx
