// Handles, their settings, and copies between the host and the device.

#include <cuda_runtime_api.h>

#include "libs/blas/status.hpp"
#include "libs/cublas/handle.hpp"

const char* cublasGetStatusName(cublasStatus_t status) {
  return nogpu::libs::blas::describeStatus(status).name;
}
const char* cublasGetStatusString(cublasStatus_t status) {
  return nogpu::libs::blas::describeStatus(status).meaning;
}
size_t cublasGetCudartVersion() { return CUDART_VERSION; }

namespace nogpu::libs::api {
using namespace blas;
namespace {

void copyMatrix(Index rows, Index columns, Index size, const void* from, Index fromLd, void* to, Index toLd,
                cudaStream_t stream, bool waits) {
  requireSizes(rows, columns);
  requireAtLeast("the element size", size, 1);
  requireAtLeast("the source's stride", fromLd, std::max<Index>(1, columns > 1 ? rows : 1));
  requireAtLeast("the destination's stride", toLd, std::max<Index>(1, columns > 1 ? rows : 1));
  if (rows == 0 || columns == 0) return;
  cudaError_t error = columns == 1 || (fromLd == rows && toLd == rows)
                          ? cudaMemcpyAsync(to, from, rows * columns * size, cudaMemcpyDefault, stream)
                          : cudaMemcpy2DAsync(to, toLd * size, from, fromLd * size, rows * size, columns,
                                              cudaMemcpyDefault, stream);
  if (error == cudaSuccess && waits) error = cudaStreamSynchronize(stream);
  if (error != cudaSuccess) refuse(CUBLAS_STATUS_MAPPING_ERROR, "the copy gave {}", cudaGetErrorName(error));
}

}  // namespace

void create(Handle* handle) {
  cublasContext context;
  context.capability = startDevice();
  createObject(handle, context);
}

void destroy(Handle handle) { destroyObject(handle, "the handle", Fault::NotInitialized); }
void getVersion(Handle /*handle*/, int* version) { deref(version) = CUBLAS_VERSION; }

void getProperty(libraryPropertyType part, int* value) {
  deref(value) = versionPart(part, CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH);
}

void setStream(Handle handle, cudaStream_t stream) { session(handle).stream = stream; }
void getStream(Handle handle, cudaStream_t* stream) { deref(stream) = session(handle).stream; }

void setWorkspace(Handle handle, void* workspace, size_t /*bytes*/) {
  session(handle);
  require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0,
          "the workspace is not aligned to 256 bytes");
}

void setPointerMode(Handle handle, cublasPointerMode_t mode) {
  requireWithin("the mode", mode, CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE);
  session(handle).scalarsOnDevice = mode == CUBLAS_POINTER_MODE_DEVICE;
}

void getPointerMode(Handle handle, cublasPointerMode_t* mode) {
  deref(mode) = session(handle).scalarsOnDevice ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST;
}

void setMathMode(Handle handle, cublasMath_t mode) {
  requireWithin("the mode", mode, 0, (2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) - 1);
  session(handle).mathMode = mode;
}

void getMathMode(Handle handle, cublasMath_t* mode) { deref(mode) = session(handle).mathMode; }

void setAtomicsMode(Handle handle, cublasAtomicsMode_t mode) {
  requireWithin("the mode", mode, CUBLAS_ATOMICS_NOT_ALLOWED, CUBLAS_ATOMICS_ALLOWED);
  session(handle).atomicsMode = mode;
}

void getAtomicsMode(Handle handle, cublasAtomicsMode_t* mode) { deref(mode) = session(handle).atomicsMode; }

void setEmulationStrategy(Handle handle, cublasEmulationStrategy_t strategy) {
  requireWithin("the strategy", strategy, CUBLAS_EMULATION_STRATEGY_DEFAULT, CUBLAS_EMULATION_STRATEGY_EAGER);
  session(handle).emulationStrategy = strategy;
}

void getEmulationStrategy(Handle handle, cublasEmulationStrategy_t* strategy) {
  deref(strategy) = session(handle).emulationStrategy;
}

void setSmCountTarget(Handle handle, int count) {
  requireAtLeast("the count", count, 0);
  session(handle).smCountTarget = count;
}

void getSmCountTarget(Handle handle, int* count) { deref(count) = session(handle).smCountTarget; }

// Unified addresses tell the direction, so setting and getting are the same copy.
#define NOGPU_TRANSFERS(verb)                                                                              \
  void verb##Vector(Index n, Index size, const void* x, Index incx, void* y, Index incy) {                 \
    copyMatrix(1, n, size, x, incx, y, incy, nullptr, true);                                               \
  }                                                                                                        \
  void verb##VectorAsync(Index n, Index size, const void* x, Index incx, void* y, Index incy,              \
                         cudaStream_t stream) {                                                            \
    copyMatrix(1, n, size, x, incx, y, incy, stream, false);                                               \
  }                                                                                                        \
  void verb##Matrix(Index rows, Index columns, Index size, const void* a, Index lda, void* b, Index ldb) { \
    copyMatrix(rows, columns, size, a, lda, b, ldb, nullptr, true);                                        \
  }                                                                                                        \
  void verb##MatrixAsync(Index rows, Index columns, Index size, const void* a, Index lda, void* b,         \
                         Index ldb, cudaStream_t stream) {                                                 \
    copyMatrix(rows, columns, size, a, lda, b, ldb, stream, false);                                        \
  }
NOGPU_TRANSFERS(set)
NOGPU_TRANSFERS(get)

}  // namespace nogpu::libs::api
