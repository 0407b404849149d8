#include "matrices.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

namespace {

using Edges = std::vector<std::pair<int, int>>;
using Point = std::array<int, 3>;

Pattern fromEdges(const char* name, int rows, const Edges& edges) {
  std::vector<std::vector<int>> neighbours(rows);
  for (const auto& [from, to] : edges) {
    neighbours[from].push_back(to);
    neighbours[to].push_back(from);
  }
  Pattern pattern{name, {0}, {}};
  for (int row = 0; row < rows; ++row) {
    std::vector<int>& list = neighbours[row];
    list.push_back(row);
    std::sort(list.begin(), list.end());
    pattern.columns.insert(pattern.columns.end(), list.begin(), std::unique(list.begin(), list.end()));
    pattern.offsets.push_back(static_cast<int>(pattern.columns.size()));
  }
  return pattern;
}

// Each step joins a point to a neighbour, and so also the other way.
Pattern mesh(const char* name, Point size, const std::vector<Point>& steps) {
  Edges edges;
  const int rows = size[0] * size[1] * size[2];
  for (int row = 0; row < rows; ++row) {
    for (const Point& step : steps) {
      const Point at{(row % size[0]) + step[0], (row / size[0] % size[1]) + step[1],
                     (row / size[0] / size[1]) + step[2]};
      if (std::equal(at.begin(), at.end(), size.begin(), [](int i, int n) { return i >= 0 && i < n; })) {
        edges.emplace_back(row, at[0] + (size[0] * (at[1] + (size[1] * at[2]))));
      }
    }
  }
  return fromEdges(name, rows, edges);
}

// Chung and Lu's model, with the vertices in random order.
Pattern powerLaw(const char* name, int rows, int degree, double skew) {
  std::mt19937 random(rows);
  std::vector<int> label(rows);
  std::iota(label.begin(), label.end(), 0);
  std::shuffle(label.begin(), label.end(), random);
  const auto vertex = [&] { return label[static_cast<int>(std::pow(random() * 0x1p-32, skew) * rows)]; };
  Edges edges(rows * degree / 2);
  for (auto& edge : edges) edge = {vertex(), vertex()};
  return fromEdges(name, rows, edges);
}

// Barabasi and Albert's model, with the vertices in order of arrival.
Pattern preferential(const char* name, int rows, int links) {
  std::mt19937 random(rows);
  Edges edges{{1, 0}};
  for (int row = 2; row < rows; ++row) {
    for (int link = 0; link < links; ++link) {
      const auto [from, to] = edges[random() % edges.size()];
      edges.emplace_back(row, random() % 2 == 0 ? from : to);
    }
  }
  return fromEdges(name, rows, edges);
}

// The even points first, as smoothers order a mesh with odd sides.
Pattern redBlack(const char* name, const Pattern& natural) {
  const auto label = [&](int row) { return (row / 2) + (row % 2 * ((natural.rows() + 1) / 2)); };
  Edges edges;
  for (int row = 0; row < natural.rows(); ++row) {
    for (int entry = natural.offsets[row]; natural.columns[entry] < row; ++entry)
      edges.emplace_back(label(row), label(natural.columns[entry]));
  }
  return fromEdges(name, natural.rows(), edges);
}

// Each row needs random rows of the layer before its own.
Pattern layered(const char* name, int layers, int width, int links) {
  std::mt19937 random(width);
  Edges edges;
  for (int row = width; row < layers * width; ++row) {
    for (int link = 0; link < links; ++link)
      edges.emplace_back(row, (((row / width) - 1) * width) + (random() % width));
  }
  return fromEdges(name, layers * width, edges);
}

}  // namespace

Pattern Pattern::lower() const {
  Pattern part{name, {0}, {}};
  for (int row = 0; row < rows(); ++row) {
    for (int entry = offsets[row]; entry < offsets[row + 1] && columns[entry] <= row; ++entry)
      part.columns.push_back(columns[entry]);
    part.offsets.push_back(static_cast<int>(part.columns.size()));
  }
  return part;
}

std::vector<double> Pattern::values() const {
  std::minstd_rand random;
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<double> result(entries());
  for (int row = 0; row < rows(); ++row) {
    for (int entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      result[entry] = uniform(random) + (columns[entry] == row ? offsets[row + 1] - offsets[row] + 1 : 0);
    }
  }
  return result;
}

std::vector<Pattern> benchmarkPatterns() {
  std::vector<Point> box;
  for (int i = 14; i < 27; ++i) box.push_back({(i % 3) - 1, (i / 3 % 3) - 1, (i / 9) - 1});
  return {
      mesh("mesh2d-5", {700, 700, 1}, {{1, 0, 0}, {0, 1, 0}}),
      mesh("mesh3d-7", {80, 80, 80}, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}), mesh("mesh3d-27", {56, 56, 56}, box),
      // ILU(1) of the 7-point mesh.
      mesh("ilu1-3d", {64, 64, 64}, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {-1, 1, 0}, {-1, 0, 1}, {0, -1, 1}}),
      powerLaw("power-law", 300'000, 14, 2), preferential("preferential", 300'000, 6)};
}

std::vector<Pattern> widePatterns() {
  return {redBlack("red-black", mesh("", {81, 81, 81}, {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}})),
          layered("layered", 10, 50'000, 8), powerLaw("power-law", 300'000, 14, 2)};
}
