#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "image/fatbin.hpp"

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
// The identifier with this text in place of any that it has.
std::string withOrigins(std::string_view identifier, const std::vector<Origin>& origins);

std::string virtualName(machine::Target target);  // "compute_90a"

// Whether it is PTX that only stands for a cubin.
bool isAdded(const FatbinEntry& entry);

}  // namespace nogpu::image
