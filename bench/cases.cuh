// Each benchmark kernel's data and launch, and the same job as a plain OpenMP loop, whose result checks the
// others.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "kernels.cuh"

namespace bench {

// Holds ints or floats.
using Buffer = std::vector<std::uint32_t>;

struct Case {
  std::string name;
  const void* kernel;
  dim3 grid;
  dim3 block;
  std::vector<Buffer> buffers;  // the kernel's pointer arguments; the last is its output
  int n;                        // its last argument, unless 0
  bool givesFloats;
  void (*loop)(std::vector<Buffer>& buffers, int n);
  double wrongShareAllowed = 0;
};

inline float* floats(Buffer& buffer) { return reinterpret_cast<float*>(buffer.data()); }
inline int* ints(Buffer& buffer) { return reinterpret_cast<int*>(buffer.data()); }

inline std::mt19937& generator() {
  static std::mt19937 random(1);
  return random;
}

inline Buffer randomInts(std::size_t count, unsigned bound) {
  Buffer buffer(count);
  for (auto& word : buffer) word = generator()() % bound;
  return buffer;
}

inline Buffer randomFloats(std::size_t count) {
  Buffer buffer(count);
  for (auto& word : buffer)
    word = __builtin_bit_cast(std::uint32_t, std::uniform_real_distribution<float>()(generator()));
  return buffer;
}

// Rows of 4 to 28 entries.
inline Buffer rowStarts(int rows) {
  Buffer starts{0};
  for (const auto extra : randomInts(rows, 25)) starts.push_back(starts.back() + 4 + extra);
  return starts;
}

namespace loops {

using Buffers = std::vector<Buffer>;

inline void saxpy(Buffers& b, int n) {
  const float* x = floats(b[0]);
  float* y = floats(b[1]);
#pragma omp parallel for
  for (int i = 0; i < n; i++) y[i] = 2.5f * x[i] + y[i];
}

inline void stencil(Buffers& b, int n) {
  const float* a = floats(b[0]);
  float* o = floats(b[1]);
#pragma omp parallel for
  for (int y = 1; y < n - 1; y++) {
    for (int i = y * n + 1; i < (y + 1) * n - 1; i++)
      o[i] = 0.2f * (a[i] + a[i - 1] + a[i + 1] + a[i - n] + a[i + n]);
  }
}

inline void gemm(Buffers& b, int n) {
  const float *left = floats(b[0]), *right = floats(b[1]);
#pragma omp parallel for
  for (int r = 0; r < n; r++) {
    float* o = floats(b[2]) + r * n;
    std::fill_n(o, n, 0.f);
    for (int k = 0; k < n; k++) {
      for (int c = 0; c < n; c++) o[c] += left[r * n + k] * right[k * n + c];
    }
  }
}

inline void reduce(Buffers& b, int n) {
  const float* a = floats(b[0]);
#pragma omp parallel for
  for (int start = 0; start < n; start += 256) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = start; i < start + 256; i++) sum += a[i];
    floats(b[1])[start / 256] = sum;
  }
}

inline void transpose(Buffers& b, int n) {
  const float* a = floats(b[0]);
  float* o = floats(b[1]);
#pragma omp parallel for
  for (int y = 0; y < n; y++) {
    for (int x = 0; x < n; x++) o[y * n + x] = a[x * n + y];
  }
}

inline void nbody(Buffers& b, int n) {
  const float* p = floats(b[0]);
#pragma omp parallel for
  for (int i = 0; i < 4 * n; i += 4) {
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < 4 * n; j += 4) {
      const float dx = p[j] - p[i], dy = p[j + 1] - p[i + 1], dz = p[j + 2] - p[i + 2];
      const float r = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + 0.01f), f = p[j + 3] * r * r * r;
      ax += dx * f;
      ay += dy * f;
      az += dz * f;
    }
    const float result[] = {ax, ay, az, 0};
    std::memcpy(floats(b[1]) + i, result, sizeof result);
  }
}

inline void mandel(Buffers& b, int n) {
#pragma omp parallel for schedule(dynamic)
  for (int y = 0; y < n; y++) {
    for (int x = 0; x < n; x++) {
      const float cr = -2.f + x * (3.f / 1024), ci = -1.5f + y * (3.f / 1024);
      int it = 0;
      for (float re = 0, im = 0; it < 256 && re * re + im * im < 4.f; it++) {
        const float t = re * re - im * im + cr;
        im = 2.f * re * im + ci;
        re = t;
      }
      ints(b[0])[y * n + x] = it;
    }
  }
}

inline void spmv(Buffers& b, int n) {
  const int *rp = ints(b[0]), *ci = ints(b[1]);
  const float *v = floats(b[2]), *x = floats(b[3]);
#pragma omp parallel for
  for (int r = 0; r < n; r++) {
    float s = 0;
    for (int j = rp[r]; j < rp[r + 1]; j++) s += v[j] * x[ci[j]];
    floats(b[4])[r] = s;
  }
}

inline void hist(Buffers& b, int n) {
  const int* a = ints(b[0]);
  int* o = ints(b[1]);
#pragma omp parallel for reduction(+ : o[ : 256])
  for (int i = 0; i < n; i++) o[a[i] & 255]++;
}

inline void softmax(Buffers& b, int n) {
#pragma omp parallel for
  for (std::size_t start = 0; start < b[0].size(); start += n) {
    const float* in = floats(b[0]) + start;
    float* o = floats(b[1]) + start;
    const float most = *std::max_element(in, in + n);
    float sum = 0;
    for (int j = 0; j < n; j++) sum += o[j] = std::exp(in[j] - most);
    for (int j = 0; j < n; j++) o[j] /= sum;
  }
}

inline void layernorm(Buffers& b, int n) {
  const float *gain = floats(b[1]), *bias = floats(b[2]);
#pragma omp parallel for
  for (std::size_t start = 0; start < b[0].size(); start += n) {
    const float* in = floats(b[0]) + start;
    float* o = floats(b[3]) + start;
    float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum, squares)
    for (int j = 0; j < n; j++) {
      sum += in[j];
      squares += in[j] * in[j];
    }
    const float mean = sum / n, scale = 1 / std::sqrt(squares / n - mean * mean + 1e-5f);
    for (int j = 0; j < n; j++) o[j] = (in[j] - mean) * scale * gain[j] + bias[j];
  }
}

inline void bitonic(Buffers& b, int /*n*/) {
#pragma omp parallel for
  for (std::size_t start = 0; start < b[0].size(); start += 256) {
    int* o = ints(b[1]) + start;
    std::sort(o, std::copy_n(ints(b[0]) + start, 256, o));
  }
}

inline void convolve(Buffers& b, int n) {
  const float *a = floats(b[0]), *weights = floats(b[1]);
#pragma omp parallel for
  for (int y = 0; y < n; y++) {
    float* o = floats(b[2]) + y * n;
    std::fill_n(o, n, 0.f);
    for (int v = std::max(y - 2, 0); v < std::min(y + 3, n); v++) {
      for (int dx = -2; dx <= 2; dx++) {
        const float weight = weights[(v - y + 2) * 5 + dx + 2];
        for (int x = std::max(-dx, 0); x < std::min(n - dx, n); x++) o[x] += a[v * n + x + dx] * weight;
      }
    }
  }
}

inline void bfs(Buffers& b, int n) {
  const int *rp = ints(b[0]), *ci = ints(b[1]), *depth = ints(b[2]);
  int* next = ints(b[3]);
#pragma omp parallel for
  for (int v = 0; v < n; v++) {
    for (int j = rp[v]; depth[v] == 1 && j < rp[v + 1]; j++) {
      if (depth[ci[j]] < 0) next[ci[j]] = 1;
    }
  }
}

}  // namespace loops

template <typename Kernel>
const void* address(Kernel kernel) {
  return reinterpret_cast<const void*>(kernel);
}

inline Case saxpyCase(int n) {
  return {"saxpy", address(saxpy), n / 256, 256, {randomFloats(n), randomFloats(n)}, n, true, loops::saxpy};
}

// `tenfold` makes each case about ten times the work.
inline std::vector<Case> allCases(bool tenfold) {
  constexpr int kColumns = 1024;
  const int scale = tenfold ? 10 : 1, length = scale << 22, rows = scale << 17, vertices = scale << 19,
            keys = scale << 20;
  const int side = tenfold ? 6320 : 2000, area = side * side, bodies = tenfold ? 13056 : 4096;
  const int small = tenfold ? 1104 : 512, large = tenfold ? 2176 : 1024;
  const dim3 tile(16, 16), tiles(side / 16, side / 16);
  const Buffer matrixRows = rowStarts(rows), graphRows = rowStarts(vertices);
  Buffer depths = randomInts(vertices, 4);
  for (auto& depth : depths) depth -= 2;  // a quarter is the frontier, and half is unvisited
  const auto square = [](int n) {
    return std::vector{randomFloats(n * n), randomFloats(n * n), Buffer(n * n)};
  };
  return {
      saxpyCase(length),
      {"stencil",
       address(stencil),
       tiles,
       tile,
       {randomFloats(area), Buffer(area)},
       side,
       true,
       loops::stencil},
      {"sgemm", address(sgemm), dim3(small / 16, small / 16), tile, square(small), small, true, loops::gemm},
      {"reduce",
       address(reduce),
       dim3(length / 256),
       256,
       {randomFloats(length), Buffer(length / 256)},
       length,
       true,
       loops::reduce},
      {"transpose",
       address(transpose),
       tiles,
       tile,
       {randomFloats(area), Buffer(area)},
       side,
       true,
       loops::transpose},
      {"nbody",
       address(nbody),
       dim3(bodies / 256),
       256,
       {randomFloats(4 * bodies), Buffer(4 * bodies)},
       bodies,
       true,
       loops::nbody},
      // Compilers fuse different products, which changes the count of some points at the set's edge.
      {"mandel",
       address(mandel),
       dim3(64, 64, scale),
       tile,
       {Buffer(1024 * 1024)},
       1024,
       false,
       loops::mandel,
       0.005},
      {"spmv",
       address(spmv),
       dim3(rows / 256),
       256,
       {matrixRows, randomInts(matrixRows.back(), rows), randomFloats(matrixRows.back()), randomFloats(rows),
        Buffer(rows)},
       rows,
       true,
       loops::spmv},
      {"hist",
       address(hist),
       dim3(1000 * scale),
       256,
       {randomInts(length, 1 << 30), Buffer(256)},
       length,
       false,
       loops::hist},
      {"softmax",
       address(softmax),
       dim3(length / kColumns / 8),
       256,
       {randomFloats(length), Buffer(length)},
       kColumns,
       true,
       loops::softmax},
      {"layernorm",
       address(layernorm),
       dim3(length / kColumns),
       256,
       {randomFloats(length), randomFloats(kColumns), randomFloats(kColumns), Buffer(length)},
       kColumns,
       true,
       loops::layernorm},
      {"tiledgemm", address(tiledgemm), dim3(large / 64, large / 64), tile, square(large), large, true,
       loops::gemm},
      {"bitonic",
       address(bitonic),
       dim3(keys / 256),
       256,
       {randomInts(keys, 1 << 30), Buffer(keys)},
       0,
       false,
       loops::bitonic},
      {"convolve",
       address(convolve),
       tiles,
       tile,
       {randomFloats(area), randomFloats(25), Buffer(area)},
       side,
       true,
       loops::convolve},
      {"bfs",
       address(bfs),
       dim3(vertices / 256),
       256,
       {graphRows, randomInts(graphRows.back(), vertices), depths, Buffer(vertices)},
       vertices,
       false,
       loops::bfs},
  };
}

}  // namespace bench
