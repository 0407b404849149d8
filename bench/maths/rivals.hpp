#pragma once

// What nogpu's libraries are measured against. Each function prepares its work and returns the part to time.

#include <functional>
#include <string_view>

#include "matrices.hpp"

using Action = std::function<void()>;
using File = std::vector<unsigned char>;

// Row-major C = A B, with `width` columns.
template <typename T>
Action eigenProduct(const Pattern& a, const T* values, const T* b, T* c, int width);

// These two are empty unless MKL can be loaded.
template <typename T>
Action mklProduct(const Pattern& a, const T* values, const T* b, T* c, int width);
struct Solver {
  Action analyse, solve;
};
Solver mklSolver(const Pattern& lower, const double* values, const double* x, double* y);

// Updates the lower triangle of an n by n matrix, with k = n.
Action openblasUpdate(std::string_view routine, int n, const double* a, const double* b, double* c);

Action boostColouring(const Pattern& graph, int* colourCount);

File encodeJpeg(int width, int height, int seed);
void decodeJpeg(const File& file, unsigned char* rgb);
