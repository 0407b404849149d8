#pragma once

#include <string>

#include "driver/graph/graph.hpp"

namespace nogpu::driver {

// Every parameter of the operation, one to a line. Operations that differ have different texts.
std::string describeParameters(const Operation& operation);

// The graph in Graphviz's language. `flags` are CUgraphDebugDot_flags.
std::string toDot(const Graph& graph, unsigned flags);

}  // namespace nogpu::driver
