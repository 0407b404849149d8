// The workers take blocks of vertices in turn. Most of a block's work is done while earlier blocks still run:
// checking its indices, finding its stencils, and collecting the colours of neighbours that are finished.
// Only the choice of colours waits for the block before.

#include "libs/cusparse/greedy_colouring.hpp"

#include <bit>
#include <cstring>
#include <span>

#include "libs/cusparse/simd_targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libs/cusparse/greedy_colouring.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace nogpu::libs::sparse::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Word = std::uint32_t;
using Words = hn::ScalableTag<Word>;
constexpr Index kLanes = hn::MaxLanes(Words());

// A set of colours is a word. This colour and all above it share the last bit.
constexpr int kHighColour = 31;
constexpr Index kShortestStencil = 8;
constexpr Index kLongestStep = 1024;
constexpr Index kLineWords = 16;

// The loops branch on what they load, and so cannot run ahead of memory by themselves.
HWY_INLINE void prefetchAhead(const Word* place) { __builtin_prefetch(place + (64 * kLineWords)); }

HWY_INLINE void prefetchAll(const void* begin, const void* end) {
  for (const auto* line = static_cast<const Word*>(begin); line < end; line += kLineWords)
    __builtin_prefetch(line);
}

// Past the vertices, the lanes that read beyond them, and their cache line.
Index spareVertex(const Sparse& graph) { return graph.rows + 64; }

// A block's edges to earlier vertices, in the order of their owners, which count from the block's start.
struct Edges {
  std::vector<Word> owners;
  std::vector<Word> others;

  void makeRoom(Index count) {
    if (std::ssize(owners) > count + kLanes) return;
    owners.resize(count + kLanes + 1);
    others.resize(owners.size());
  }
};

// Vertices whose neighbours are those of the one before, plus 1, as along a line of a mesh.
struct Stencil {
  Range vertices;
  Index step;  // so many at once need none of each other, except each the one before it
};

// A piece of a stencil that has been coloured. The lines of a mesh repeat, and so need not be coloured again.
struct Precedent {
  Index start = 0;
  Word previous = 0;  // the colour before it, if each vertex needs that
  std::vector<Word> taken;
};

// What one worker keeps from block to block.
class Colourer {
 public:
  // `shades` holds each colour as a byte, up to kHighColour, so that it stays in the cache.
  Colourer(const Sparse& graph, std::uint8_t* shades, int* colours)
      : graph_(graph),
        offsets_(static_cast<const int*>(graph.outer.data)),
        indices_(static_cast<const Word*>(graph.inner.data) - graph.base),
        shades_(shades),
        colours_(colours) {}

  // The vertices before `finished` have their colours.
  void prepare(Range block, Index finished) {
    block_ = block;
    finished_ = finished;
    stencils_.clear();
    taken_.assign(block.size(), 0);
    const Index edgeCount = listEdges();
    setRecentEdgesAside(edgeCount);
    prefetchAll(colours_ + block.begin, colours_ + block.end);
    std::fill(shades_ + block.begin, shades_ + block.end, 0);  // takes these lines from other workers
    const Word* owners = edges_.owners.data();
    const Word* others = edges_.others.data();
    const std::uint8_t* shades = shades_;
    Word* taken = taken_.data();
    // One loop over all the edges: a loop for each vertex would be mispredicted at every end.
    Word set = 0;
    Word previous = 0;
    for (Index edge = 0; edge < edgeCount; ++edge) {
      const Word owner = owners[edge];
      set = (set & -Word{owner == previous}) | (Word{1} << shades[others[edge]]);
      taken[owner] = set;
      previous = owner;
    }
  }

  // Every vertex before the block has its colour.
  void colour() {
    // Other workers have just written these, and fetching them together costs little more than fetching one.
    prefetchAll(shades_ + std::max(finished_, block_.begin - block_.size()), shades_ + block_.begin);
    Index vertex = block_.begin;
    Index edge = 0;
    for (const auto& [vertices, step] : stencils_) {
      colourEach({vertex, vertices.begin}, edge);
      for (vertex = vertices.begin; vertex < vertices.end; vertex = std::min(vertices.end, vertex + step)) {
        colourStencil({vertex, std::min(vertices.end, vertex + step)});
      }
    }
    colourEach({vertex, block_.end}, edge);
  }

  // In vertices and edges. Short blocks leave few edges to the part that waits, and long ones keep most of a
  // mesh's neighbours with one worker.
  Index bestBlockWork() const { return stencils_.empty() ? 1 << 14 : 1 << 16; }

  int colourCount() const { return std::max<int>(highest_ + 1, std::bit_width(used_)); }

 private:
  std::span<const Word> neighbours(Index vertex) const {
    return {indices_ + offsets_[vertex], indices_ + offsets_[vertex + 1]};
  }

  // For how many of the first `count` places the value `distance` further on is greater by `rise`.
  static Index lengthOfRise(const Word* values, Index count, Index distance, Word rise) {
    const Words d;
    Index at = 0;
    const auto firstBreak = [&](Index first) {
      prefetchAhead(values + first);
      return hn::FindFirstTrue(d, hn::Ne(hn::LoadU(d, values + first + distance),
                                         hn::Add(hn::LoadU(d, values + first), hn::Set(d, rise))));
    };
    for (; count >= kLanes && at < count; at = std::min(at, count - kLanes) + kLanes) {
      const Index first = std::min(at, count - kLanes);
      if (const Index lane = firstBreak(first); lane >= 0) return first + lane;
    }
    while (at < count && values[at + distance] == values[at] + rise) ++at;
    return at;
  }

  // Returns the number of its vertices, or 0 if none starts here.
  Index addStencil(Index first) {
    const Index degree = std::ssize(neighbours(first));
    Index length = block_.end - first;
    Index step = kLongestStep;
    for (Index entry = offsets_[first]; entry < offsets_[first + 1]; ++entry) {
      const Index other =
          checkedIndex(entry - graph_.base, static_cast<int>(indices_[entry]), graph_.base, graph_.rows);
      length = std::min(length, graph_.rows - other);
      if (other < first - 1) step = std::min(step, first - other);
    }
    if (step < kShortestStencil) return 0;
    const auto* offsets = reinterpret_cast<const Word*>(offsets_ + first);
    const auto lengthWithin = [&](Index most) {
      most = lengthOfRise(offsets, most, 1, degree);
      return (lengthOfRise(indices_ + offsets[0], (most - 1) * degree, degree, 1) / degree) + 1;
    };
    // A short look first, since a graph may have equal degrees and no stencil.
    if (length < kShortestStencil || lengthWithin(2) < 2) return 0;
    length = lengthWithin(length);
    stencils_.push_back({{first, first + length}, step});
    return length;
  }

  // Checks every index, and lists the edges of the vertices that lie in no stencil. Returns their number.
  Index listEdges() {
    const Words d;
    const int* offsets = offsets_;
    const Word* indices = indices_;
    const auto [begin, end] = block_;
    const Index arrayEnd = offsets[graph_.rows];
    edges_.makeRoom(offsets[end] - offsets[begin]);
    Word* ownerList = edges_.owners.data();
    Word* otherList = edges_.others.data();
    Index count = 0;
    const auto base = hn::Set(d, graph_.base);
    auto largest = hn::Zero(d);
    for (Index vertex = begin; vertex < end; ++vertex) {
      const Index degree = offsets[vertex + 1] - offsets[vertex];
      if (vertex + kShortestStencil <= end && degree > 0 &&
          offsets[vertex + kShortestStencil] - offsets[vertex] == kShortestStencil * degree) {
        if (const Index length = addStencil(vertex); length > 0) {
          vertex += length - 1;
          continue;
        }
      }
      for (Index entry = offsets[vertex], last = offsets[vertex + 1]; entry < last; entry += kLanes) {
        const Word* source = indices + entry;
        prefetchAhead(source);
        if (entry + kLanes > arrayEnd) [[unlikely]] {
          std::copy(source, indices + last, tail_.begin());
          source = tail_.data();
        }
        const auto inRow = hn::FirstN(d, std::min(kLanes, last - entry));
        const auto others = hn::Sub(hn::LoadU(d, source), base);
        largest = hn::Max(largest, hn::IfThenElseZero(inRow, others));
        const auto isEarlier = hn::And(inRow, hn::Lt(others, hn::Set(d, vertex)));
        hn::StoreU(hn::Compress(others, isEarlier), d, otherList + count);
        hn::StoreU(hn::Set(d, vertex - begin), d, ownerList + count);
        count += hn::CountTrue(d, isEarlier);
      }
    }
    if (hn::GetLane(hn::MaxOfLanes(d, largest)) >= graph_.rows) {
      for (Index entry = offsets[begin]; entry < offsets[end]; ++entry) graph_.columnOf(entry - graph_.base);
    }
    return count;
  }

  // Moves the edges to unfinished vertices aside. In their place go edges to a spare vertex of a high colour,
  // which no choice of a low one notices.
  void setRecentEdgesAside(Index count) {
    const Words d;
    recent_.makeRoom(count);
    Word* others = edges_.others.data();
    Index moved = 0;
    for (Index edge = 0; edge < count; edge += kLanes) {
      const auto listed = hn::LoadU(d, others + edge);
      const auto isRecent =
          hn::AndNot(hn::Lt(listed, hn::Set(d, finished_)), hn::FirstN(d, std::min(kLanes, count - edge)));
      if (hn::AllFalse(d, isRecent)) continue;
      hn::StoreU(hn::Compress(listed, isRecent), d, &recent_.others[moved]);
      hn::StoreU(hn::Compress(hn::LoadU(d, &edges_.owners[edge]), isRecent), d, &recent_.owners[moved]);
      hn::StoreU(hn::IfThenElse(isRecent, hn::Set(d, spareVertex(graph_)), listed), d, others + edge);
      moved += hn::CountTrue(d, isRecent);
    }
    recent_.owners[moved] = ~Word{0};
  }

  // Gives the colour's bit.
  HWY_INLINE Word choose(Index vertex, Word taken, std::uint8_t* shades, int* colours) {
    const Word bit = ~taken & (taken + 1);
    if (static_cast<int>(bit) <= 0) [[unlikely]]
      return chooseHigh(vertex);
    colours[vertex] = shades[vertex] = std::countr_zero(bit);
    return bit;
  }

  HWY_NOINLINE Word chooseHigh(Index vertex) {
    isTaken_.assign(neighbours(vertex).size() + 1, 0);
    for (const Word index : neighbours(vertex)) {
      const Index other = index - graph_.base;
      if (other < vertex && colours_[other] < std::ssize(isTaken_)) isTaken_[colours_[other]] = 1;
    }
    colours_[vertex] = std::ranges::find(isTaken_, 0) - isTaken_.begin();
    shades_[vertex] = kHighColour;
    highest_ = std::max(highest_, colours_[vertex]);
    return Word{1} << kHighColour;
  }

  HWY_INLINE void colourEach(Range vertices, Index& edge) {
    const Word* owners = recent_.owners.data();
    const Word* others = recent_.others.data();
    const Word* takenOf = taken_.data();
    std::uint8_t* shades = shades_;
    int* colours = colours_;
    Word used = 0;
    for (Index vertex = vertices.begin, own = vertex - block_.begin; vertex < vertices.end; ++vertex, ++own) {
      Word taken = takenOf[own];
      for (; owners[edge] == own; ++edge) taken |= Word{1} << shades[others[edge]];
      used |= choose(vertex, taken, shades, colours);
    }
    used_ |= used;
  }

  // The neighbours' colours lie side by side. Lanes past the end read any bytes, and are not used.
  HWY_NOINLINE void colourStencil(Range vertices) {
    const Words d;
    const hn::Rebind<std::uint8_t, Words> bytes;
    std::uint8_t* shades = shades_;
    int* colours = colours_;
    const Index length = vertices.size();
    Word* taken = stencilTaken_.data();
    bool isChained = false;
    sources_.clear();
    for (const Word index : neighbours(vertices.begin)) {
      const Index other = index - graph_.base;
      isChained = isChained || other == vertices.begin - 1;
      if (other < vertices.begin - 1) sources_.push_back(shades + other);
    }
    const Word before = isChained ? Word{1} << shades[vertices.begin - 1] : 0;
    for (Index first = 0; first < length; first += kLanes) {
      auto set = hn::Zero(d);
      for (const std::uint8_t* theirs : sources_) {
        set = hn::Or(set, hn::Set(d, 1) << hn::And(hn::PromoteTo(d, hn::LoadU(bytes, theirs + first)),
                                                   hn::Set(d, kHighColour)));
      }
      hn::StoreU(set, d, taken + first);
    }
    for (const Precedent& known : precedents_) {
      if (known.previous != before ||
          !std::equal(taken, taken + length, known.taken.begin(), known.taken.end()))
        continue;
      std::copy_n(shades + known.start, length, shades + vertices.begin);
      std::copy_n(colours + known.start, length, colours + vertices.begin);
      return;
    }
    Word used = 0;
    if (!isChained) {
      for (Index i = 0; i < length; ++i) used |= choose(vertices.begin + i, taken[i], shades, colours);
    } else {
      Word previous = before;
      for (Index i = 0; i < length; ++i)
        used |= previous = choose(vertices.begin + i, taken[i] | previous, shades, colours);
    }
    used_ |= used;
    if (used >> kHighColour != 0) return;
    Precedent& oldest = precedents_[precedentCount_++ % precedents_.size()];
    oldest.start = vertices.begin;
    oldest.previous = before;
    oldest.taken.assign(taken, taken + length);
  }

  const Sparse& graph_;
  const int* offsets_;
  const Word* indices_;  // indexed by an offset as given
  std::uint8_t* shades_;
  int* colours_;
  Word used_ = 0;
  int highest_ = -1;

  Range block_{};
  Index finished_ = 0;
  std::vector<Stencil> stencils_;
  Edges edges_;
  Edges recent_;  // to vertices that had no colour when the block was prepared
  std::vector<Word> taken_;
  std::vector<const std::uint8_t*> sources_;
  std::array<Word, kLongestStep + kLanes> stencilTaken_{};
  std::array<Word, kLanes> tail_{};
  std::array<Precedent, 8> precedents_;
  std::size_t precedentCount_ = 0;
  std::vector<char> isTaken_;
};

int colourAll(Team& team, const Sparse& graph, Index count, int* colours) {
  const auto endOfBlock = [&](Index begin, Index work) {
    return begin + firstWhere(std::min(work, count - begin), [&](Index length) {
             return length + graph.outer[begin + length] - graph.outer[begin] >= work;
           });
  };
  const ScratchArray<std::uint8_t> shades(spareVertex(graph) + 1);
  shades[spareVertex(graph)] = kHighColour;
  std::vector<int> counts(team.size());
  alignas(64) std::atomic<Index> claimed = 0;
  alignas(64) std::atomic<Index> finished = 0;
  team.forEach(team.size(), [&](Index member) {
    Colourer colourer(graph, shades.data(), colours);
    for (Index begin = claimed; begin < count; begin = claimed) {
      const Range vertices{begin, endOfBlock(begin, colourer.bestBlockWork())};
      if (!claimed.compare_exchange_strong(begin, vertices.end)) continue;
      colourer.prepare(vertices, finished);
      team.await([&] { return finished == vertices.begin; });
      colourer.colour();
      finished = vertices.end;
    }
    counts[member] = colourer.colourCount();
  });
  return std::ranges::max(counts);
}

}  // namespace nogpu::libs::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nogpu::libs::sparse {

HWY_EXPORT(colourAll);

int colourGreedily(Team& team, const Sparse& graph, Index count, int* colours) {
  return HWY_DYNAMIC_DISPATCH(colourAll)(team, graph, count, colours);
}

}  // namespace nogpu::libs::sparse
#endif
