#include "driver/undated.hpp"

#include <algorithm>
#include <string_view>

#include "driver/generated.hpp"

using namespace nogpu::driver;

CUresult nogpuGraphNodeGetParams(CUgraphNode node, CUgraphNodeParams* parameters) {
  return cuGraphNodeGetParams(node, parameters);
}

int nogpuFirstCudaFor(const char* symbol) {
  const auto points = entryPoints();
  const auto point = std::ranges::find(points, std::string_view(symbol), &EntryPoint::symbol);
  return point != points.end() ? point->since : 0;
}
