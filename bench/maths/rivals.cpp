#include "rivals.hpp"

#include <dlfcn.h>

#include <Eigen/SparseCore>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/sequential_vertex_coloring.hpp>
#include <cstdio>
#include <memory>
#include <random>
// After <cstdio>, which it needs.
#include <jpeglib.h>

namespace {

// OpenBLAS and MKL are loaded by hand, since they define the same names and read their settings as they load.
template <typename... Args>
int call(void* library, const std::string& name, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(dlsym(library, name.c_str()))(args...);
}

void* openblas() {
  // It would give a processor newer than itself slow kernels.
  if (__builtin_cpu_supports("avx512vl")) setenv("OPENBLAS_CORETYPE", "SkylakeX", 0);
  static void* const library = dlopen("libopenblas.so.0", RTLD_NOW);
  return library;
}

void* mkl() {
  setenv("MKL_THREADING_LAYER", "GNU", 0);
  static void* const library =
      dlopen(std::getenv("MKL_LIBRARY") != nullptr ? std::getenv("MKL_LIBRARY") : "libmkl_rt.so", RTLD_NOW);
  return library;
}

// From mkl_spblas.h.
struct MklKind {
  int type, fill, diagonal;
};
constexpr MklKind kGeneral{20, 40, 50};
constexpr MklKind kLowerTriangle{23, 40, 50};
constexpr int kNoTranspose = 10, kRowMajor = 101, kExpectedCalls = 1000;

template <typename T>
std::string mklName(const char* name) {
  return std::string(sizeof(T) == 4 ? "mkl_sparse_s_" : "mkl_sparse_d_") + name;
}

template <typename T>
std::shared_ptr<void> mklMatrix(const Pattern& a, const T* values) {
  void* matrix = nullptr;
  call(mkl(), mklName<T>("create_csr"), &matrix, 0, a.rows(), a.rows(), a.offsets.data(),
       a.offsets.data() + 1, a.columns.data(), values);
  return {matrix, [](void* last) { call(mkl(), "mkl_sparse_destroy", last); }};
}

}  // namespace

template <typename T>
Action eigenProduct(const Pattern& a, const T* values, const T* b, T* c, int width) {
  using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return [=, &a] {
    const Eigen::Map<const Eigen::SparseMatrix<T, Eigen::RowMajor>> matrix(
        a.rows(), a.rows(), a.entries(), a.offsets.data(), a.columns.data(), values);
    Eigen::Map<Dense>(c, a.rows(), width).noalias() = matrix * Eigen::Map<const Dense>(b, a.rows(), width);
  };
}

template <typename T>
Action mklProduct(const Pattern& a, const T* values, const T* b, T* c, int width) {
  if (mkl() == nullptr) return {};
  const auto matrix = mklMatrix(a, values);
  call(mkl(), "mkl_sparse_set_mm_hint", matrix.get(), kNoTranspose, kGeneral, kRowMajor, width,
       kExpectedCalls);
  call(mkl(), "mkl_sparse_optimize", matrix.get());
  return [=] {
    call(mkl(), mklName<T>("mm"), kNoTranspose, T{1}, matrix.get(), kGeneral, kRowMajor, b, width, width,
         T{0}, c, width);
  };
}

template Action eigenProduct(const Pattern&, const float*, const float*, float*, int);
template Action eigenProduct(const Pattern&, const double*, const double*, double*, int);
template Action mklProduct(const Pattern&, const float*, const float*, float*, int);
template Action mklProduct(const Pattern&, const double*, const double*, double*, int);

Solver mklSolver(const Pattern& lower, const double* values, const double* x, double* y) {
  if (mkl() == nullptr) return {};
  const auto matrix = std::make_shared<std::shared_ptr<void>>();
  return {[=, &lower] {
            *matrix = mklMatrix(lower, values);
            call(mkl(), "mkl_sparse_set_sv_hint", matrix->get(), kNoTranspose, kLowerTriangle,
                 kExpectedCalls);
            call(mkl(), "mkl_sparse_optimize", matrix->get());
          },
          [=] { call(mkl(), "mkl_sparse_d_trsv", kNoTranspose, 1.0, matrix->get(), kLowerTriangle, x, y); }};
}

// OpenBLAS has no syrkx. Its syrk does the same amount of work.
Action openblasUpdate(std::string_view routine, int n, const double* a, const double* b, double* c) {
  if (openblas() == nullptr) return {};
  return [=] {
    const double one = 1;
    const double zero = 0;
    if (routine == "dsyr2k") {
      call(openblas(), "dsyr2k_", "L", "N", &n, &n, &one, a, &n, b, &n, &zero, c, &n);
    } else {
      call(openblas(), "dsyrk_", "L", "N", &n, &n, &one, a, &n, &zero, c, &n);
    }
  };
}

Action boostColouring(const Pattern& graph, int* colourCount) {
  using Graph = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, boost::no_property,
                                                   boost::no_property, unsigned, unsigned>;
  std::vector<std::pair<unsigned, unsigned>> edges;
  for (int row = 0; row < graph.rows(); ++row) {
    for (int entry = graph.offsets[row]; entry < graph.offsets[row + 1]; ++entry) {
      if (graph.columns[entry] != row) edges.emplace_back(row, graph.columns[entry]);
    }
  }
  const auto made =
      std::make_shared<Graph>(boost::edges_are_sorted, edges.begin(), edges.end(), graph.rows());
  return [=, colours = std::vector<unsigned>(graph.rows())]() mutable {
    *colourCount = boost::sequential_vertex_coloring(*made, colours.data());
  };
}

// Smooth shading with some noise, which compresses about as a photograph does.
File encodeJpeg(int width, int height, int seed) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{};
  codec.err = jpeg_std_error(&errors);
  jpeg_create_compress(&codec);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&codec, &bytes, &size);
  codec.image_width = width;
  codec.image_height = height;
  codec.input_components = 3;
  codec.in_color_space = JCS_RGB;
  jpeg_set_defaults(&codec);
  jpeg_set_quality(&codec, 85, TRUE);
  jpeg_start_compress(&codec, TRUE);
  std::minstd_rand random(seed + 1);
  File row(3 * width);
  for (int y = 0; y < height; ++y) {
    for (int i = 0; i < 3 * width; ++i)
      row[i] = std::abs(((i / 3 * (1 + (i % 3)) + y + seed) % 460) - 230) + (random() % 24);
    JSAMPROW pixels = row.data();
    jpeg_write_scanlines(&codec, &pixels, 1);
  }
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  File file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

void decodeJpeg(const File& file, unsigned char* rgb) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct codec{};
  codec.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&codec);
  jpeg_mem_src(&codec, file.data(), file.size());
  jpeg_read_header(&codec, TRUE);
  codec.do_fancy_upsampling = FALSE;  // as nvJPEG
  jpeg_start_decompress(&codec);
  std::vector<JSAMPROW> rows(codec.output_height);
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = rgb + (3 * y * codec.output_width);
  while (codec.output_scanline < rows.size())
    jpeg_read_scanlines(&codec, &rows[codec.output_scanline], rows.size() - codec.output_scanline);
  jpeg_destroy_decompress(&codec);
}
