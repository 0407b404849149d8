#pragma once

// Parallel work on rows that each need earlier rows, without leaving their order. The rows are cut into
// blocks that the workers take in turn, and a block starts while those before it still run.

#include "libs/common/work.hpp"

namespace nogpu::libs::sparse {

// Returns the first row of each block, and then `rows`. A block starts at a row that needs nothing of the
// later part of the block before: in a mesh, at a line or a plane. `nearest` gives the last row that a row
// needs, or -1.
std::vector<Index> cutIntoBlocks(Index rows, const std::function<Index(Index)>& nearest);

}  // namespace nogpu::libs::sparse
