// Graph colouring. Each vertex takes the lowest colour that no earlier neighbour has, which is the sequential
// greedy colouring whatever the number of workers. They run it as a wavefront.

#include <bit>
#include <cstring>
#include <numeric>

#include "libs/cusparse/views.hpp"
#include "libs/cusparse/wavefront.hpp"

struct cusparseColorInfo {};  // NOLINT(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace sparse;
namespace {

class Colourer {
 public:
  Colourer(Team& team, const Sparse& graph, int* colours)
      : team_(team),
        graph_(graph),
        offsets_(static_cast<const int*>(graph.outer.data)),
        indices_(static_cast<const int*>(graph.inner.data) - graph.base),
        colours_(colours),
        marks_(graph.rows) {}

  // Colours the first `count` vertices, and returns the number of colours.
  int run(Index count) {
    std::memset(marks_.data(), 0, count);
    const std::vector<Index> cuts = cutIntoBlocks(count, [&](Index vertex) {
      Index nearest = -1;
      for (const int index : neighbours(vertex))
        nearest = std::max<Index>(nearest, index - graph_.base < vertex ? index - graph_.base : -1);
      return nearest;
    });
    std::vector<int> highest(cuts.size(), -1);
    team_.forEach(std::ssize(cuts) - 1, [&](Index block) {
      const Range vertices{cuts[block], cuts[block + 1]};
      highest[block] =
          checkAndSeeIfSorted(vertices) ? colourBlock<true>(vertices) : colourBlock<false>(vertices);
    });
    return std::ranges::max(highest) + 1;
  }

 private:
  // A mark is a small copy of a colour, plus 1, so that the marks stay in the cache and make a mask of one
  // word.
  static constexpr int kHighMark = 63;

  std::span<const int> neighbours(Index vertex) const {
    return {indices_ + offsets_[vertex], indices_ + offsets_[vertex + 1]};
  }
  int markOf(Index vertex) const { return __atomic_load_n(&marks_[vertex], __ATOMIC_ACQUIRE); }

  // In loops that vectorise: the rows are sorted if the indices fall only where a row starts.
  bool checkAndSeeIfSorted(Range vertices) const {
    const int begin = offsets_[vertices.begin];
    const int end = offsets_[vertices.end];
    if (begin == end) return true;
    const unsigned base = graph_.base;
    const unsigned size = graph_.rows;
    int bad = indices_[begin] - base >= size ? 1 : 0;
    int falls = 0;
    for (Index entry = begin + 1; entry < end; ++entry) {
      bad |= indices_[entry] - base >= size ? 1 : 0;
      falls += indices_[entry] < indices_[entry - 1] ? 1 : 0;
    }
    for (Index entry = begin; bad != 0 && entry < end; ++entry) graph_.columnOf(entry - base);
    for (Index vertex = vertices.begin + 1; vertex < vertices.end; ++vertex) {
      const int start = offsets_[vertex];
      if (start > offsets_[vertex - 1] && start < end) falls -= indices_[start] < indices_[start - 1] ? 1 : 0;
    }
    return falls == 0;
  }

  template <bool kSorted>
  int colourBlock(Range vertices) const {
    const int* offsets = offsets_;
    const int* indices = indices_;
    int* colours = colours_;
    std::uint8_t* marks = marks_.data();
    const Index base = graph_.base;
    const std::uint8_t* markOfIndex = marks - base;
    int highest = -1;
    for (Index vertex = vertices.begin; vertex < vertices.end; ++vertex) {
      std::uint64_t taken = 0;
      for (const int *next = indices + offsets[vertex], *end = indices + offsets[vertex + 1]; next < end;
           ++next) {
        if (*next < vertex + base) {
          taken |= std::uint64_t{1} << __atomic_load_n(markOfIndex + *next, __ATOMIC_ACQUIRE);
        } else if (kSorted) {
          break;
        }
      }
      int mark = std::countr_one(taken | 1);
      int colour = mark - 1;
      if ((taken & 1) != 0 || mark >= kHighMark) [[unlikely]] {
        colour = colourWithCare(vertex, vertices.begin);
        mark = std::min(colour + 1, kHighMark);
      }
      colours[vertex] = colour;
      __atomic_store_n(marks + vertex, mark, __ATOMIC_RELEASE);
      highest = std::max(highest, colour);
    }
    return highest;
  }

  // For a vertex that must wait for a neighbour, or that needs a high colour.
  [[gnu::noinline]] int colourWithCare(Index vertex, Index blockStart) const {
    // Waiting for a little more keeps this worker off the cache line that the other is writing.
    constexpr Index kLead = 192;
    thread_local std::vector<char> taken;
    taken.assign(neighbours(vertex).size() + 1, 0);
    for (const int index : neighbours(vertex)) {
      const Index other = index - graph_.base;
      if (other >= vertex) continue;
      if (markOf(other) == 0)
        team_.await(
            [&] { return markOf(std::min(other + kLead, blockStart - 1)) != 0 && markOf(other) != 0; });
      const int mark = markOf(other);
      const Index colour = mark < kHighMark ? mark - 1 : colours_[other];
      if (colour < std::ssize(taken)) taken[colour] = 1;
    }
    return std::ranges::find(taken, 0) - taken.begin();
  }

  Team& team_;
  const Sparse& graph_;
  const int* offsets_;
  const int* indices_;  // indexed by an offset as given
  int* colours_;
  ScratchArray<std::uint8_t> marks_;
};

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
    count = Colourer(team, graph, colours).run(greedy);
    for (Index vertex = greedy; vertex < m; ++vertex) colours[vertex] = count++;
    if (order != nullptr)
      groupByColour({colours, static_cast<std::size_t>(m)}, count, memory.array(order, m, "reordering"));
  });
}

}  // namespace nogpu::libs::api
