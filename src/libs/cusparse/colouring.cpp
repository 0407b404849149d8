#include <numeric>
#include <span>

#include "libs/cusparse/greedy_colouring.hpp"

struct cusparseColorInfo {};  // NOLINT(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace sparse;
namespace {

void groupByColour(std::span<const int> colours, int colourCount, int* order) {
  std::vector<int> next(colourCount + 1);
  for (const int colour : colours) ++next[colour + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (Index vertex = 0; vertex < std::ssize(colours); ++vertex) order[next[colours[vertex]]++] = vertex;
}

}  // namespace

void createColorInfo(cusparseColorInfo_t* info) { createObject(info); }
void destroyColorInfo(cusparseColorInfo_t info) { destroyUnlessNull(info); }

void csrcolor(Type type, Handle handle, Index m, Index nnz, cusparseMatDescr_t descriptor,
              const void* /*values*/, const int* offsets, const int* indices, const void* fractionGiven,
              int* colourCount, int* coloursGiven, int* order, cusparseColorInfo_t info) {
  const Session& context = session(handle);
  const SparseMatrix matrix = legacyCsr(m, m, nnz, baseOfGeneral(descriptor), offsets, indices);
  live(info, "info");
  const double fraction =
      load(realOf(type), &deref(static_cast<const char*>(fractionGiven), "fractionToColor")).real();
  require(fraction >= 0 && fraction <= 1, "fractionToColor is {}, and must be from 0 to 1", fraction);
  int& count = deref(colourCount, "ncolors") = 0;
  if (m == 0) return;
  runTeam(context.stream, nnz + m, [&](const Memory& memory, Team& team) {
    const Sparse graph = reachSparse(memory, team, matrix, Needs::Pattern);
    int* colours = memory.array(coloursGiven, m, "coloring");
    const auto greedy = static_cast<Index>(std::ceil(fraction * m));
    count = colourGreedily(team, graph, greedy, colours);
    for (Index vertex = greedy; vertex < m; ++vertex) colours[vertex] = count++;
    if (order != nullptr)
      groupByColour({colours, static_cast<std::size_t>(m)}, count, memory.array(order, m, "reordering"));
  });
}

}  // namespace nogpu::libs::api
