// Graph colouring. Each vertex takes the lowest colour that no earlier neighbour has, which is the sequential
// greedy colouring whatever the number of workers. They run it as a wavefront.

#include <bit>
#include <cstring>
#include <numeric>
#include <span>

#include "libs/cusparse/views.hpp"
#include "libs/cusparse/wavefront.hpp"

struct cusparseColorInfo {};  // NOLINT(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace sparse;
namespace {

// A mark is a colour as one bit, so that or-ing the neighbours' marks gives the colours that are taken. Each
// is whole in itself, so workers read one another's with no further ordering.
using Mark = std::uint16_t;
constexpr unsigned kUncoloured = 1;
constexpr unsigned kHighColour = 1 << 15;  // any that has no bit of its own

unsigned lowestFreeMark(unsigned taken) { return ~(taken | kUncoloured) & ((taken | kUncoloured) + 1); }
int colourOf(unsigned mark) { return std::countr_zero(mark) - 1; }

class Colourer {
 public:
  Colourer(Team& team, const Sparse& graph, int* colours)
      : team_(team),
        graph_(graph),
        offsets_(static_cast<const int*>(graph.outer.data)),
        indices_(static_cast<const int*>(graph.inner.data) - graph.base),
        colours_(colours),
        marks_(graph.rows + kLanes) {}

  // Colours the first `count` vertices, and returns the number of colours.
  int run(Index count) {
    team_.forRanges({count, 1 << 16},
                    [&](Range part) { std::fill_n(&marks_[part.begin], part.size(), kUncoloured); });
    const std::vector<Index> cuts = cutIntoBlocks(count, [&](Index vertex) {
      Index nearest = -1;
      for (const int index : neighbours(vertex)) {
        nearest = std::max<Index>(nearest, index - graph_.base < vertex ? index - graph_.base : -1);
      }
      return nearest;
    });
    std::vector<int> highest(cuts.size(), -1);
    team_.forEach(std::ssize(cuts) - 1, [&](Index block) {
      const Index end = cuts[block + 1];
      int most = -1;
      Postponed postponed;
      for (Index vertex = cuts[block]; vertex < end;) {
        const Index length = stencilLength(vertex, end);
        const bool isStencil = length >= kShortestStencil;
        const Range part{vertex, isStencil ? vertex + length : endOfIrregular(vertex, end)};
        if (isStencil) most = std::max(most, catchUp(postponed));
        int colour = isStencil ? colourStencil(part) : -1;
        if (colour < 0)
          colour = checkAndSeeIfSorted(part) ? colourEach<true>(part, postponed)
                                             : colourEach<false>(part, postponed);
        most = std::max(most, colour);
        vertex = part.end;
      }
      highest[block] = std::max(most, catchUp(postponed));
    });
    return std::ranges::max(highest) + 1;
  }

 private:
  static constexpr Index kShortestStencil = 8;
  static constexpr Index kLongestStencil = 256;
  static constexpr Index kIrregularStretch = 32;
  static constexpr Index kLanes = 16;

  // Vertices that must wait for a neighbour or need a high colour, put off so that the others go on.
  struct Postponed {
    std::array<int, 16> vertices;
    Index count = 0;
  };

  std::span<const int> neighbours(Index vertex) const {
    return {indices_ + offsets_[vertex], indices_ + offsets_[vertex + 1]};
  }
  unsigned markOf(Index vertex) const { return __atomic_load_n(&marks_[vertex], __ATOMIC_ACQUIRE); }
  void awaitColour(Index vertex) const {
    team_.await([&] { return markOf(vertex) != kUncoloured; });
  }

  bool mayStartStencil(Index vertex, Index end) const {
    if (vertex + kShortestStencil > end) return false;
    const int* at = offsets_ + vertex;
    return at[kShortestStencil] - at[0] == kShortestStencil * (at[1] - at[0]) && at[1] > at[0];
  }

  // Looks only a row ahead, which finds the inside of a mesh's line after its ends, and costs other graphs
  // little.
  Index endOfIrregular(Index vertex, Index end) const {
    if (mayStartStencil(vertex + 1, end) && !mayStartStencil(vertex, end)) return vertex + 1;
    if (mayStartStencil(vertex + 2, end)) return vertex + 2;
    return std::min(end, vertex + kIrregularStretch);
  }

  // For how many vertices from `first` the neighbours are those of the one before, plus 1, as along a mesh's
  // line. They all lie before the stretch, but for that one vertex.
  Index stencilLength(Index first, Index end) const {
    if (!mayStartStencil(first, end)) return 0;
    const std::span<const int> row = neighbours(first);
    const Index degree = std::ssize(row);
    Index limit = std::min(end - first, kLongestStencil);
    for (const int& index : row) {
      const Index other = graph_.columnOf(&index - indices_ - graph_.base);
      limit = std::min(limit, other < first - 1 ? first - other : graph_.rows - other);
    }
    Index length = 1;
    while (length < limit && offsets_[first + length + 1] - offsets_[first + length] == degree) ++length;
    const auto* flat = reinterpret_cast<const unsigned*>(row.data());
    const auto differs = [&](Index entry) { return flat[entry + degree] - flat[entry] - 1; };
    unsigned any = 0;
    for (Index entry = 0; entry < (length - 1) * degree; ++entry) any |= differs(entry);
    if (any == 0) return length;
    Index entry = 0;
    while (differs(entry) == 0) ++entry;
    return (entry / degree) + 1;
  }

  // The neighbours' marks lie side by side here, so they are gathered in SIMD, with some past the end.
  // Returns the highest colour, or -1 if a high one is needed.
  int colourStencil(Range vertices) const {
    const Index length = vertices.size();
    std::array<Mark, kLongestStencil> marks;
    bool chained = false;
    team_.await([&] {
      std::fill_n(marks.begin(), piecesOf(length, kLanes) * kLanes, 0);
      for (const int index : neighbours(vertices.begin)) {
        const Index other = index - graph_.base;
        chained = chained || other == vertices.begin - 1;
        if (other >= vertices.begin - 1) continue;
        awaitColour(other + length - 1);
        const Mark* theirs = &marks_[other];
#pragma clang loop unroll(disable) vectorize(disable)
        for (Index first = 0; first < length; first += kLanes) {
          std::array<Mark, kLanes> group;
          std::memcpy(group.data(), theirs + first, sizeof(group));
          for (Index i = 0; i < kLanes; ++i) marks[first + i] |= group[i];
        }
      }
      return (std::reduce(marks.begin(), marks.begin() + length, Mark{0}, std::bit_or<Mark>()) &
              kUncoloured) == 0;
    });
    if (chained) awaitColour(vertices.begin - 1);
    unsigned previous = chained ? markOf(vertices.begin - 1) : 0;
    unsigned used = 0;
    int* colours = colours_ + vertices.begin;
    for (Index i = 0; i < length; ++i) {
      const unsigned mark = lowestFreeMark(marks[i] | previous);
      if (chained) previous = mark;
      used |= mark;
      marks[i] = mark;
      colours[i] = colourOf(mark);
    }
    if (used >= kHighColour) return -1;
    std::copy_n(marks.begin(), length, &marks_[vertices.begin]);
    return colourOf(std::bit_floor(used));
  }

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
      bad |= indices_[entry] - base >= size ? -1 : 0;
      falls += indices_[entry] < indices_[entry - 1] ? 1 : 0;
    }
    for (Index entry = begin; bad != 0 && entry < end; ++entry) graph_.columnOf(entry - base);
    for (Index vertex = vertices.begin + 1; vertex < vertices.end; ++vertex) {
      const int start = offsets_[vertex];
      if (start > offsets_[vertex - 1] && start < end) falls -= indices_[start] < indices_[start - 1] ? 1 : 0;
    }
    return falls == 0;
  }

  // Returns the highest colour.
  template <bool kSorted>
  int colourEach(Range vertices, Postponed& postponed) const {
    const Index base = graph_.base;
    Mark* marks = marks_.data();
    const Mark* markOfIndex = marks - base;
    int highest = -1;
    for (Index vertex = vertices.begin; vertex < vertices.end; ++vertex) {
      unsigned taken = 0;
      for (const int index : neighbours(vertex)) {
        if (index < vertex + base) {
          taken |= __atomic_load_n(markOfIndex + index, __ATOMIC_RELAXED);
        } else if (kSorted) {
          break;
        }
      }
      const unsigned mark = lowestFreeMark(taken);
      const int colour = colourOf(mark);
      if ((taken & kUncoloured) != 0 || mark >= kHighColour) [[unlikely]] {
        postponed.vertices[postponed.count++] = vertex;
        if (postponed.count == std::ssize(postponed.vertices))
          highest = std::max(highest, catchUp(postponed));
        continue;
      }
      colours_[vertex] = colour;
      __atomic_store_n(marks + vertex, mark, __ATOMIC_RELEASE);
      highest = std::max(highest, colour);
    }
    return highest;
  }

  // Returns the highest colour.
  int catchUp(Postponed& postponed) const {
    int highest = -1;
    for (const int vertex : std::span(postponed.vertices.data(), postponed.count)) {
      const int colour = colours_[vertex] = colourWithCare(vertex);
      __atomic_store_n(&marks_[vertex], 2U << std::min(colour, colourOf(kHighColour)), __ATOMIC_RELEASE);
      highest = std::max(highest, colour);
    }
    postponed.count = 0;
    return highest;
  }

  [[gnu::noinline]] int colourWithCare(Index vertex) const {
    thread_local std::vector<char> taken;
    taken.assign(neighbours(vertex).size() + 1, 0);
    const Range entries = graph_.entriesOf(vertex);
    for (Index entry = entries.begin; entry < entries.end; ++entry) {
      const Index other = graph_.columnOf(entry);
      if (other >= vertex) continue;
      awaitColour(other);
      const Index colour = markOf(other) < kHighColour ? colourOf(markOf(other)) : colours_[other];
      if (colour < std::ssize(taken)) taken[colour] = 1;
    }
    return std::ranges::find(taken, 0) - taken.begin();
  }

  Team& team_;
  const Sparse& graph_;
  const int* offsets_;
  const int* indices_;  // indexed by an offset as given
  int* colours_;
  ScratchArray<Mark> marks_;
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
