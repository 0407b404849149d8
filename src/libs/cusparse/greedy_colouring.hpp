#pragma once

#include "libs/cusparse/views.hpp"

namespace nogpu::libs::sparse {

// Gives each of the first `count` vertices the lowest colour that no earlier neighbour has, so the result
// does not depend on the number of workers. The graph has 32-bit indices. Returns the number of colours.
int colourGreedily(Team& team, const Sparse& graph, Index count, int* colours);

}  // namespace nogpu::libs::sparse
