#pragma once

#include <span>
#include <vector>

#include "model.hpp"

namespace nogpu::ptx::testing {

// Sources of those types, in a multiple of 256 rows. They hold every value of a source of 16 bits or fewer,
// and every pair of the first two if they have 8; every combination of edge values; and random ones.
std::vector<Sources> inputsFor(std::span<const Type> types);

}  // namespace nogpu::ptx::testing
