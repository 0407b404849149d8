#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "machine/target.hpp"

namespace nogpu::image {

// Which PTX of a fatbin a cubin was assembled from.
struct Origin {
  machine::Target cubin;
  machine::Target ptx;
  // The build did not ask for this PTX, so it runs only where one of its cubins would.
  bool added = false;
  bool operator==(const Origin&) const = default;
};

// The text that ends a fatbin's identifier: "nogpu-v1: sm_86<sm_80 sm_90+sm_90", where + marks added PTX.
std::string formatOrigins(const std::vector<Origin>& origins);
// Empty for an identifier with no such text.
std::vector<Origin> parseOrigins(std::string_view identifier);

}  // namespace nogpu::image
