#pragma once

#include <string_view>

namespace nogpu::image {

// PTX for the device runtime's grid barrier, which NVIDIA ships only as SASS. Numba's grid groups and
// other compilers' call it; CUDA C++ has its own inline.
std::string_view gridGroupFunctions();

}  // namespace nogpu::image
