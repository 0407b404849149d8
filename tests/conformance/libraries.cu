// nvcc: -lcublas -lcusparse -Xcompiler=-Wno-deprecated-declarations
// The maths libraries among streams, graphs and kernels. Their numbers are checked in tests/system.
#include <cublas_v2.h>
#include <cusparse.h>

#include "harness.cuh"

namespace {

using Doubles = std::vector<double>;

__global__ void setLate(double* target, double value) {
  for (int i = 0; i < 100; ++i) __nanosleep(100'000);
  *target = value;
}

// The matrix [2 0; 1 4], and a vector for it to work on.
struct System {
  explicit System(int lastColumn = 1) : columns({0, 0, lastColumn}) {
    CHECK(cusparseCreate(&handle) == 0);
    CHECK(cusparseCreateCsr(&a, 2, 2, 3, offsets.get(), columns.get(), values.get(), CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F) == 0);
    CHECK(cusparseCreateDnVec(&input, 2, x.get(), CUDA_R_64F) == 0);
    CHECK(cusparseCreateDnVec(&output, 2, y.get(), CUDA_R_64F) == 0);
  }

  void multiply(const double* alpha, const double* beta) const {
    CHECK(cusparseSpMV(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, alpha, a, input, beta, output, CUDA_R_64F,
                       CUSPARSE_SPMV_ALG_DEFAULT, buffer.get()) == 0);
  }

  DeviceArray<int> offsets{std::vector{0, 1, 3}}, columns;
  DeviceArray<double> values{Doubles{2, 1, 4}}, x{Doubles{1, 2}}, y{2};
  DeviceArray<char> buffer{1 << 20};
  cusparseHandle_t handle = nullptr;
  cusparseSpMatDescr_t a = nullptr;
  cusparseDnVecDescr_t input = nullptr, output = nullptr;
};

cublasHandle_t blasOn(cudaStream_t stream) {
  cublasHandle_t handle = nullptr;
  CHECK(cublasCreate(&handle) == 0);
  CHECK(cublasSetStream(handle, stream) == 0);
  return handle;
}

cudaStream_t newStream() {
  cudaStream_t stream = nullptr;
  CHECK_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

}  // namespace

TEST_CASE(hostScalarsAreReadAtOnceAndDeviceScalarsInStreamOrder) {
  cudaStream_t stream = newStream();
  cublasHandle_t blas = blasOn(stream);
  const DeviceArray<double> x(Doubles{1, 2});
  const DeviceArray<double> factor(1);
  double onHost = 3;
  setLate<<<1, 1, 0, stream>>>(factor.get(), 10);
  CHECK(cublasDscal(blas, 2, &onHost, x.get(), 1) == 0);
  onHost = 0;
  CHECK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE) == 0);
  CHECK(cublasDscal(blas, 2, factor.get(), x.get(), 1) == 0);
  CHECK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_HOST) == 0);
  CHECK(cublasDasum(blas, 2, x.get(), 1, &onHost) == 0);
  CHECK_EQ(onHost, 90.0);
}

TEST_CASE(aGraphReadsDeviceScalarsOnEachReplay) {
  cudaStream_t stream = newStream();
  cublasHandle_t blas = blasOn(stream);
  const System system;
  const int n = 1 << 18;
  const DeviceArray<double> ones(Doubles(n, 1));
  const DeviceArray<double> scalars(Doubles{0, 0});
  CHECK(cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE) == 0);
  CHECK(cusparseSetPointerMode(system.handle, CUSPARSE_POINTER_MODE_DEVICE) == 0);
  CHECK(cusparseSetStream(system.handle, stream) == 0);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cublasDasum(blas, n, ones.get(), 1, scalars.get()) == 0);
  system.multiply(scalars.get(), scalars.get() + 1);
  CHECK_OK(cudaStreamEndCapture(stream, &graph));
  CHECK_OK(cudaGraphInstantiate(&instance, graph));
  CHECK_EQ(system.y.toHost(), Doubles{0, 0});
  for (const double first : {1, 5, 9}) {
    setLate<<<1, 1, 0, stream>>>(ones.get(), first);
    CHECK_OK(cudaGraphLaunch(instance, stream));
    CHECK_OK(cudaStreamSynchronize(stream));
    CHECK_EQ(system.y.toHost(), Doubles{2 * (n - 1 + first), 9 * (n - 1 + first)});
  }
}

TEST_CASE(aResultForTheHostCannotBeCaptured) {
  cudaStream_t stream = newStream();
  cublasHandle_t blas = blasOn(stream);
  const DeviceArray<double> x(4);
  double result = 0;
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(cublasDnrm2(blas, 4, x.get(), 1, &result) != 0);
  CHECK_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
}

TEST_CASE(aWildPointerInABatchIsADeviceFault) {
  const DeviceArray<double*> list(std::vector{reinterpret_cast<double*>(64)});
  const double one = 1;
  CHECK(cublasDgemmBatched(blasOn(nullptr), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, list.get(), 2,
                           list.get(), 2, &one, list.get(), 2, 1) == 0);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(anIndexFarOutOfRangeIsADeviceFault) {
  const System system(2'000'000'000);
  const double one = 1;
  system.multiply(&one, &one);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
