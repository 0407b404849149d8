// Solves a Poisson problem by conjugate gradients, with cuSPARSE and cuBLAS.
//   nogpu run examples/conjugate_gradient.cu -lcublas -lcusparse
#include <cublas_v2.h>
#include <cusparse.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

void check(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s gave %d\n", call, status);
  std::exit(EXIT_FAILURE);
}

#define CHECK(call) check(call, #call)

std::vector<void*> allocations;

template <typename T>
T* toDevice(const std::vector<T>& values) {
  T* copy = nullptr;
  CHECK(cudaMalloc(&copy, values.size() * sizeof(T)));
  CHECK(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  allocations.push_back(copy);
  return copy;
}

int main() {
  const int side = 200;
  const int n = side * side;
  std::vector<int> offsets{0};
  std::vector<int> columns;
  std::vector<double> values;
  std::vector<double> rowSums(n);  // as the right-hand side, these make the solution all ones
  for (int row = 0; row < n; ++row) {
    for (const int column : {row - side, row - 1, row, row + 1, row + side}) {
      if (column < 0 || column >= n || (column / side != row / side && column % side != row % side)) continue;
      columns.push_back(column);
      values.push_back(column == row ? 4 : -1);
      rowSums[row] += values.back();
    }
    offsets.push_back(static_cast<int>(columns.size()));
  }

  double* x = toDevice(std::vector<double>(n));
  double* residual = toDevice(rowSums);
  double* direction = toDevice(rowSums);
  double* product = toDevice(rowSums);
  cublasHandle_t blas = nullptr;
  cusparseHandle_t sparse = nullptr;
  cusparseSpMatDescr_t a = nullptr;
  cusparseDnVecDescr_t input = nullptr;
  cusparseDnVecDescr_t output = nullptr;
  CHECK(cublasCreate(&blas));
  CHECK(cusparseCreate(&sparse));
  CHECK(cusparseCreateCsr(&a, n, n, offsets.back(), toDevice(offsets), toDevice(columns), toDevice(values),
                          CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
  CHECK(cusparseCreateDnVec(&input, n, direction, CUDA_R_64F));
  CHECK(cusparseCreateDnVec(&output, n, product, CUDA_R_64F));

  const double one = 1;
  const double zero = 0;
  const auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  size_t bytes = 0;
  CHECK(cusparseSpMV_bufferSize(sparse, plain, &one, a, input, &zero, output, CUDA_R_64F,
                                CUSPARSE_SPMV_ALG_DEFAULT, &bytes));
  char* buffer = toDevice(std::vector<char>(bytes));
  const auto dot = [&](const double* u, const double* v) {
    double result = 0;
    CHECK(cublasDdot(blas, n, u, 1, v, 1, &result));
    return result;
  };

  int steps = 0;
  for (double square = dot(residual, residual); square > 1e-20 && steps < n; ++steps) {
    CHECK(cusparseSpMV(sparse, plain, &one, a, input, &zero, output, CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT,
                       buffer));
    const double forward = square / dot(direction, product);
    const double back = -forward;
    CHECK(cublasDaxpy(blas, n, &forward, direction, 1, x, 1));
    CHECK(cublasDaxpy(blas, n, &back, product, 1, residual, 1));
    const double kept = dot(residual, residual) / square;
    square *= kept;
    CHECK(cublasDscal(blas, n, &kept, direction, 1));
    CHECK(cublasDaxpy(blas, n, &one, residual, 1, direction, 1));
  }

  std::vector<double> solution(n);
  CHECK(cublasGetVector(n, sizeof(double), x, 1, solution.data(), 1));
  double error = 0;
  for (const double value : solution) error = std::fmax(error, std::fabs(value - 1));
  std::printf("%d unknowns, %d steps, largest error %.1e\n", n, steps, error);
  CHECK(cusparseDestroy(sparse));
  CHECK(cublasDestroy(blas));
  for (void* allocation : allocations) CHECK(cudaFree(allocation));
  return error < 1e-8 ? EXIT_SUCCESS : EXIT_FAILURE;
}
