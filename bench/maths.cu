// nvcc: bench/maths/matrices.cpp bench/maths/rivals.cpp --options-file bench/maths/flags.txt

// Times cuBLAS, cuSPARSE and nvJPEG beside the host's libraries, and checks that they agree. Prints a line of
// JSON per case, with each contender's best time, and then the geometric means. Arguments, if any, name the
// groups to run: syrk, spmm, spsv, wide, colouring, jpeg.
#include <cublas_v2.h>
#include <cusparse.h>
#include <nvjpeg.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <map>
#include <thread>

#include "maths/rivals.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using Contenders = std::vector<std::pair<const char*, Action>>;

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(EXIT_FAILURE);
}

#define CHECK(call) require((call) == 0, #call)

template <typename T>
class OnDevice {
 public:
  explicit OnDevice(const std::vector<T>& values) : size_(values.size()) {
    CHECK(cudaMalloc(&data_, size_ * sizeof(T)));
    CHECK(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyDefault));
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { cudaFree(data_); }
  operator T*() const { return data_; }

  void requireNear(const std::vector<T>& expected, double tolerance) const {
    std::vector<T> values(size_);
    CHECK(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDefault));
    require(std::ranges::equal(
                values, expected,
                [&](double a, double b) { return std::abs(a - b) <= tolerance * (1 + std::abs(b)); }),
            "the results differ");
  }

 private:
  T* data_ = nullptr;
  std::size_t size_;
};

double bestMilliseconds(const Action& action) {
  // Lets the threads of the contender before stop spinning.
  std::this_thread::sleep_for(std::chrono::milliseconds(40));
  double best = HUGE_VAL;
  const auto until = Clock::now() + std::chrono::milliseconds(100);
  for (int round = 0; round < (best < 200 ? 4 : 2) || Clock::now() < until; ++round) {
    const auto start = Clock::now();
    action();
    CHECK(cudaDeviceSynchronize());
    best = std::min(best, std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return best;
}

// The logarithms of how many times faster nogpu was, by group and rival.
std::map<std::pair<std::string, std::string>, std::vector<double>> gains;

// nogpu comes first.
void compare(const std::string& group, const std::string& name, const Contenders& contenders) {
  std::printf(R"({"name": "%s %s")", group.c_str(), name.c_str());
  double ours = 0;
  for (const auto& [contender, action] : contenders) {
    if (!action) continue;
    const double time = bestMilliseconds(action);
    std::printf(R"(, "%s_ms": %.4f)", contender, time);
    if (ours != 0) gains[{group, contender}].push_back(std::log(time / ours));
    if (ours == 0) ours = time;
  }
  std::printf("}\n");
  std::fflush(stdout);
}

template <typename T>
std::vector<T> ramp(std::size_t count, int period) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<T>(i % period) / period;
  return values;
}

void symmetricUpdates() {
  cublasHandle_t handle = nullptr;
  CHECK(cublasCreate(&handle));
  const double one = 1;
  const double zero = 0;
  for (int n = 256; n <= 4096; n *= 2) {
    const auto hostA = ramp<double>(n * n, 61);
    const auto hostB = ramp<double>(n * n, 61);
    std::vector<double> hostC(n * n);
    const OnDevice a(hostA), b(hostB), c(hostC), full(hostC);
    const auto gemm = [&](const double* left, const double* right, const double* beta) {
      CHECK(cublasDgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, n, n, n, &one, left, n, right, n, beta, full, n));
    };
    const auto run = [&](const char* routine, const Action& ours, const Action& throughGemm) {
      const Action rival = openblasUpdate(routine, n, hostA.data(), hostB.data(), hostC.data());
      compare(routine, std::to_string(n), {{"nogpu", ours}, {"dgemm", throughGemm}, {"openblas", rival}});
      if (rival) c.requireNear(hostC, 1e-12);
    };
    constexpr auto kLower = CUBLAS_FILL_MODE_LOWER;
    run(
        "dsyrk", [&] { CHECK(cublasDsyrk(handle, kLower, CUBLAS_OP_N, n, n, &one, a, n, &zero, c, n)); },
        [&] { gemm(a, a, &zero); });
    run(
        "dsyr2k",
        [&] { CHECK(cublasDsyr2k(handle, kLower, CUBLAS_OP_N, n, n, &one, a, n, b, n, &zero, c, n)); },
        [&] {
          gemm(a, b, &zero);
          gemm(b, a, &one);
        });
    run(
        "dsyrkx",
        [&] { CHECK(cublasDsyrkx(handle, kLower, CUBLAS_OP_N, n, n, &one, a, n, b, n, &zero, c, n)); },
        [&] { gemm(a, b, &zero); });
  }
}

template <typename T>
struct DeviceCsr {
  static constexpr cudaDataType kType = sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F;

  DeviceCsr(const Pattern& pattern, const std::vector<double>& given)
      : hostValues(given.begin(), given.end()),
        offsets(pattern.offsets),
        columns(pattern.columns),
        values(hostValues) {
    CHECK(cusparseCreateCsr(&descriptor, pattern.rows(), pattern.rows(), pattern.entries(), offsets, columns,
                            values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, kType));
  }

  std::vector<T> hostValues;
  OnDevice<int> offsets, columns;
  OnDevice<T> values;
  cusparseSpMatDescr_t descriptor = nullptr;
};

constexpr auto kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;

template <typename T>
void sparseProduct(cusparseHandle_t handle, const Pattern& pattern, int width) {
  const DeviceCsr<T> a(pattern, pattern.values());
  const auto hostB = ramp<T>(pattern.rows() * width, 97);
  std::vector<T> hostC(hostB.size());
  const OnDevice b(hostB), c(hostC);
  cusparseDnMatDescr_t input = nullptr;
  cusparseDnMatDescr_t output = nullptr;
  CHECK(cusparseCreateDnMat(&input, pattern.rows(), width, width, b, a.kType, CUSPARSE_ORDER_ROW));
  CHECK(cusparseCreateDnMat(&output, pattern.rows(), width, width, c, a.kType, CUSPARSE_ORDER_ROW));
  const T one = 1;
  const T zero = 0;
  const auto spmm = [&](auto function, auto last) {
    CHECK(function(handle, kPlain, kPlain, &one, a.descriptor, input, &zero, output, a.kType,
                   CUSPARSE_SPMM_CSR_ALG3, last));
  };
  std::size_t bytes = 0;
  spmm(cusparseSpMM_bufferSize, &bytes);
  const OnDevice buffer{std::vector<char>(bytes)};
  compare(sizeof(T) == 4 ? "spmm-fp32" : "spmm-fp64", pattern.name + " x" + std::to_string(width),
          {{"nogpu", [&] { spmm(cusparseSpMM, static_cast<char*>(buffer)); }},
           {"eigen", eigenProduct(pattern, a.hostValues.data(), hostB.data(), hostC.data(), width)},
           {"mkl", mklProduct(pattern, a.hostValues.data(), hostB.data(), hostC.data(), width)}});
  c.requireNear(hostC, sizeof(T) == 4 ? 1e-2 : 1e-10);
}

void triangularSolve(cusparseHandle_t handle, const Pattern& pattern, bool solvesOnly = false) {
  const Pattern lower = pattern.lower();
  const DeviceCsr<double> a(lower, lower.values());
  const auto hostX = ramp<double>(lower.rows(), 97);
  std::vector<double> hostY(hostX.size());
  const OnDevice x(hostX), y(hostY);
  cusparseDnVecDescr_t input = nullptr;
  cusparseDnVecDescr_t output = nullptr;
  CHECK(cusparseCreateDnVec(&input, lower.rows(), x, CUDA_R_64F));
  CHECK(cusparseCreateDnVec(&output, lower.rows(), y, CUDA_R_64F));
  const double one = 1;
  std::vector<Solver> solvers;
  for (const auto algorithm : {CUSPARSE_SPSV_ALG2, CUSPARSE_SPSV_ALG1}) {
    cusparseSpSVDescr_t analysis = nullptr;
    CHECK(cusparseSpSV_createDescr(&analysis));
    const auto spsv = [=, &a, &one](auto function, auto... last) {
      CHECK(function(handle, kPlain, &one, a.descriptor, input, output, CUDA_R_64F, algorithm, analysis,
                     last...));
    };
    std::size_t bytes = 0;
    void* buffer = nullptr;
    spsv(cusparseSpSV_bufferSize, &bytes);
    CHECK(cudaMalloc(&buffer, bytes));
    solvers.push_back({[=] { spsv(cusparseSpSV_analysis, buffer); }, [=] { spsv(cusparseSpSV_solve); }});
  }
  if (solvesOnly) {
    for (const Solver& solver : solvers) solver.analyse();
    compare("wide-alg2", pattern.name, {{"nogpu", solvers[0].solve}});
    return compare("wide-alg1", pattern.name, {{"nogpu", solvers[1].solve}});
  }
  const Solver mkl = mklSolver(lower, a.hostValues.data(), hostX.data(), hostY.data());
  compare("spsv-analysis", pattern.name,
          {{"nogpu", solvers[0].analyse}, {"alg1", solvers[1].analyse}, {"mkl", mkl.analyse}});
  compare("spsv-solve", pattern.name,
          {{"nogpu", solvers[0].solve}, {"alg1", solvers[1].solve}, {"mkl", mkl.solve}});
  for (const Solver& solver : solvers) {
    solver.solve();
    if (mkl.solve) y.requireNear(hostY, 1e-12);
  }
}

void colouring(cusparseHandle_t handle, const Pattern& graph) {
  const DeviceCsr<float> a(graph, graph.values());
  const OnDevice colours{std::vector<int>(graph.rows())};
  cusparseMatDescr_t descriptor = nullptr;
  cusparseColorInfo_t info = nullptr;
  CHECK(cusparseCreateMatDescr(&descriptor));
  CHECK(cusparseCreateColorInfo(&info));
  const float all = 1;
  int ours = 0;
  int theirs = 0;
  const auto colour = [&] {
    CHECK(cusparseScsrcolor(handle, graph.rows(), graph.entries(), descriptor, a.values, a.offsets, a.columns,
                            &all, &ours, colours, nullptr, info));
  };
  compare("colouring", graph.name, {{"nogpu", colour}, {"boost", boostColouring(graph, &theirs)}});
  require(ours == theirs, "the numbers of colours differ");
}

void batchedDecoding(int width, int height, int count) {
  const std::size_t imageBytes = std::size_t{3} * width * height;
  File hostPixels(count * imageBytes);
  const OnDevice pixels(hostPixels);
  std::vector<File> files(count);
  std::vector<const unsigned char*> data(count);
  std::vector<std::size_t> lengths(count);
  std::vector<nvjpegImage_t> images(count);
  for (int i = 0; i < count; ++i) {
    files[i] = encodeJpeg(width, height, i);
    data[i] = files[i].data();
    lengths[i] = files[i].size();
    images[i] = {{pixels + (i * imageBytes)}, {imageBytes / height}};
  }
  nvjpegHandle_t handle = nullptr;
  nvjpegJpegState_t state = nullptr;
  CHECK(nvjpegCreate(NVJPEG_BACKEND_GPU_HYBRID, nullptr, &handle));
  CHECK(nvjpegJpegStateCreate(handle, &state));
  CHECK(nvjpegDecodeBatchedInitialize(handle, state, count, 1, NVJPEG_OUTPUT_RGBI));
  compare("jpeg", std::to_string(width) + "x" + std::to_string(height),
          {{"nogpu",
            [&] {
              CHECK(nvjpegDecodeBatched(handle, state, data.data(), lengths.data(), images.data(), nullptr));
            }},
           {"libjpeg", [&] {
              for (int i = 0; i < count; ++i) decodeJpeg(files[i], &hostPixels[i * imageBytes]);
            }}});
  pixels.requireNear(hostPixels, 0);
}

}  // namespace

int main(int argc, char** argv) {
  const auto wanted = [&](std::string_view group) {
    return argc == 1 || std::find(argv + 1, argv + argc, group) != argv + argc;
  };
  cusparseHandle_t handle = nullptr;
  CHECK(cusparseCreate(&handle));
  for (const Pattern& pattern : benchmarkPatterns()) {
    for (const int width : {16, 64}) {
      if (wanted("spmm")) sparseProduct<float>(handle, pattern, width);
      if (wanted("spmm")) sparseProduct<double>(handle, pattern, width);
    }
    if (wanted("spsv")) triangularSolve(handle, pattern);
    if (wanted("colouring")) colouring(handle, pattern);
  }
  if (wanted("wide")) {
    for (const Pattern& pattern : widePatterns()) triangularSolve(handle, pattern, true);
  }
  if (wanted("jpeg")) {
    batchedDecoding(64, 64, 512);
    batchedDecoding(500, 375, 64);
    batchedDecoding(3840, 2160, 4);
  }
  if (wanted("syrk")) symmetricUpdates();
  for (const auto& [key, logarithms] : gains) {
    double sum = 0;
    for (const double each : logarithms) sum += each;
    std::printf(R"({"name": "%s against %s", "speedup": %.2f})"
                "\n",
                key.first.c_str(), key.second.c_str(), std::exp(sum / logarithms.size()));
  }
}
