#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "machine/target.hpp"

// The directives that open PTX text. What is missing or malformed is left for the parser to report.
namespace nogpu::image {

std::optional<int> ptxVersion(std::string_view ptx);  // 10 * major + minor
std::optional<machine::Target> ptxTarget(std::string_view ptx);

// The kernels that it defines or declares, found without parsing it.
std::vector<std::string> ptxKernels(std::string_view ptx);

}  // namespace nogpu::image
