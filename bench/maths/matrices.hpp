#pragma once

#include <string>
#include <vector>

// The pattern of a symmetric matrix in CSR, sorted and with its diagonal.
struct Pattern {
  std::string name;
  std::vector<int> offsets, columns;

  int rows() const { return static_cast<int>(offsets.size()) - 1; }
  int entries() const { return offsets.back(); }
  Pattern lower() const;
  // Seeded, with a dominant diagonal.
  std::vector<double> values() const;
};

// Meshes, the pattern of an incomplete factor, and power-law graphs.
std::vector<Pattern> benchmarkPatterns();
// Their lower triangles have few levels of many rows.
std::vector<Pattern> widePatterns();
