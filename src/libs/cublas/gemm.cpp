// The general matrix product in all its forms.

#include <cublasXt.h>

#include <span>

#include "libs/cublas/handle.hpp"

struct cublasXtContext {  // NOLINT(readability-identifier-naming)
  bool hasDevices = false;
  int blockDim = 1024;
};

namespace nogpu::libs::api {
using namespace blas;
namespace {

struct Product {
  Index m, n, k;
  const void* alpha;
  Matrices a, b;
  const void* beta;
  Matrices c;
  Index batchCount = 1;
};

void queueProduct(const Session& context, const Arithmetic& arithmetic, const Product& p,
                  bool acceptsHost = false) {
  requireSizes(p.m, p.n, p.k);
  requireAtLeast("the batch count", p.batchCount, 0);
  p.a.requireLd(p.m, p.k);
  p.b.requireLd(p.k, p.n);
  p.c.requireLd(p.m, p.n);
  const Tiling tiling(p.m, p.n, p.k, p.batchCount);
  if (tiling.count() == 0) return;
  launch(context.stream, tiling.count(),
         [=, alpha = context.scalar(arithmetic.scale, p.alpha, "alpha"),
          beta = context.scalar(arithmetic.scale, p.beta, "beta")](const Memory& device, Index chunk) {
           const Memory memory = acceptsHost ? device.withHost() : device;
           const Range rows = tiling.rowsOf(chunk);
           const Range columns = tiling.columnsOf(chunk);
           const Index k = alpha(memory) == 0.0 ? 0 : p.k;
           for (Index batch = tiling.batchesOf(chunk).begin; batch < tiling.batchesOf(chunk).end; ++batch) {
             multiply(arithmetic, rows.size(), columns.size(), k, alpha(memory),
                      p.a.reach(memory, p.m, k, batch).from(rows.begin, 0),
                      p.b.reach(memory, k, p.n, batch).from(0, columns.begin), beta(memory),
                      p.c.reach(memory, p.m, p.n, batch).from(rows.begin, columns.begin));
           }
         });
}

Arithmetic arithmeticOf(Handle handle, cublasComputeType_t compute, Type a, Type b, Type c) {
  const cublasContext& context = session(handle);
  requireSupport(a == b, "A is {} and B is {}, and they must be alike", nameOf(a), nameOf(b));
  constexpr int kModeBits = 3;
  if (compute == CUBLAS_COMPUTE_32F && (context.mathMode & kModeBits) == CUBLAS_TF32_TENSOR_OP_MATH) {
    compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  }
  return arithmeticFor(compute, a, c, context.capability);
}

void run(Handle handle, cublasComputeType_t compute, const Product& p) {
  const Arithmetic arithmetic = arithmeticOf(handle, compute, p.a.type, p.b.type, p.c.type);
  if (arithmetic.scale == CUDA_R_32I) {
    const auto isAligned = [](const Matrices& each) {
      return each.ld % 4 == 0 && reinterpret_cast<std::uintptr_t>(each.data) % 4 == 0;
    };
    requireSupport(isAligned(p.a) && isAligned(p.b),
                   "8-bit A and B need addresses and leading dimensions that are multiples of 4");
  }
  queueProduct(session(handle), arithmetic, p);
}

cublasComputeType_t computeTypeFor(Type type) {
  if (type == CUDA_R_16F) return CUBLAS_COMPUTE_16F;
  return realOf(type) == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
}

}  // namespace

void gemmStridedBatchedEx(Handle handle, Operation transa, Operation transb, Index m, Index n, Index k,
                          const void* alpha, const void* a, Type aType, Index lda, Index strideA,
                          const void* b, Type bType, Index ldb, Index strideB, const void* beta, void* c,
                          Type cType, Index ldc, Index strideC, Index batchCount, cublasComputeType_t compute,
                          cublasGemmAlgo_t /*algorithm*/) {
  run(handle, compute,
      {m,
       n,
       k,
       alpha,
       {"A", aType, a, lda, operationLetter(transa), strideA},
       {"B", bType, b, ldb, operationLetter(transb), strideB},
       beta,
       {"C", cType, c, ldc, 'N', strideC},
       batchCount});
}

void gemmBatchedEx(Handle handle, Operation transa, Operation transb, Index m, Index n, Index k,
                   const void* alpha, const void* a, Type aType, Index lda, const void* b, Type bType,
                   Index ldb, const void* beta, const void* c, Type cType, Index ldc, Index batchCount,
                   cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  run(handle, compute,
      {m,
       n,
       k,
       alpha,
       {"A", aType, a, lda, operationLetter(transa), 0, true},
       {"B", bType, b, ldb, operationLetter(transb), 0, true},
       beta,
       {"C", cType, c, ldc, 'N', 0, true},
       batchCount});
}

void gemmEx(Handle handle, Operation transa, Operation transb, Index m, Index n, Index k, const void* alpha,
            const void* a, Type aType, Index lda, const void* b, Type bType, Index ldb, const void* beta,
            void* c, Type cType, Index ldc, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  gemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, aType, lda, 0, b, bType, ldb, 0, beta, c,
                       cType, ldc, 0, 1, compute, algorithm);
}

void gemmEx(Type scalars, Handle handle, Operation transa, Operation transb, Index m, Index n, Index k,
            const void* alpha, const void* a, Type aType, Index lda, const void* b, Type bType, Index ldb,
            const void* beta, void* c, Type cType, Index ldc) {
  requireSupport(workTypeOf(cType) == scalars, "C cannot be {}", nameOf(cType));
  gemmEx(handle, transa, transb, m, n, k, alpha, a, aType, lda, b, bType, ldb, beta, c, cType, ldc,
         CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

void gemmStridedBatched(Type type, Handle handle, Operation transa, Operation transb, Index m, Index n,
                        Index k, const void* alpha, const void* a, Index lda, Index strideA, const void* b,
                        Index ldb, Index strideB, const void* beta, void* c, Index ldc, Index strideC,
                        Index batchCount) {
  gemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, type, lda, strideA, b, type, ldb, strideB,
                       beta, c, type, ldc, strideC, batchCount, computeTypeFor(type), CUBLAS_GEMM_DEFAULT);
}

void gemmBatched(Type type, Handle handle, Operation transa, Operation transb, Index m, Index n, Index k,
                 const void* alpha, const void* a, Index lda, const void* b, Index ldb, const void* beta,
                 const void* c, Index ldc, Index batchCount) {
  gemmBatchedEx(handle, transa, transb, m, n, k, alpha, a, type, lda, b, type, ldb, beta, c, type, ldc,
                batchCount, computeTypeFor(type), CUBLAS_GEMM_DEFAULT);
}

void gemm(Type type, Handle handle, Operation transa, Operation transb, Index m, Index n, Index k,
          const void* alpha, const void* a, Index lda, const void* b, Index ldb, const void* beta, void* c,
          Index ldc) {
  gemmStridedBatched(type, handle, transa, transb, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

#define NOGPU_GROUPED(Size)                                                                                 \
  void gemmGroupedBatchedEx(Handle handle, const Operation* transa, const Operation* transb, const Size* m, \
                            const Size* n, const Size* k, const void* alpha, const void* a, Type aType,     \
                            const Size* lda, const void* b, Type bType, const Size* ldb, const void* beta,  \
                            const void* c, Type cType, const Size* ldc, Index groupCount,                   \
                            const Size* groupSize, cublasComputeType_t compute) {                           \
    const Type scale = arithmeticOf(handle, compute, aType, bType, cType).scale;                            \
    requireAtLeast("the group count", groupCount, 0);                                                       \
    require(groupCount == 0 ||                                                                              \
                (transa && transb && m && n && k && alpha && lda && ldb && beta && ldc && groupSize),       \
            "an array is null");                                                                            \
    for (Index g = 0, first = 0; g < groupCount; first += groupSize[g++]) {                                 \
      const auto from = [&](const void* list) { return static_cast<const void* const*>(list) + first; };    \
      gemmBatchedEx(handle, transa[g], transb[g], m[g], n[g], k[g], advance(alpha, scale, g), from(a),      \
                    aType, lda[g], from(b), bType, ldb[g], advance(beta, scale, g), from(c), cType, ldc[g], \
                    groupSize[g], compute, CUBLAS_GEMM_DEFAULT);                                            \
    }                                                                                                       \
  }                                                                                                         \
  void gemmGroupedBatched(Type type, Handle handle, const Operation* transa, const Operation* transb,       \
                          const Size* m, const Size* n, const Size* k, const void* alpha, const void* a,    \
                          const Size* lda, const void* b, const Size* ldb, const void* beta, const void* c, \
                          const Size* ldc, Index groupCount, const Size* groupSize) {                       \
    gemmGroupedBatchedEx(handle, transa, transb, m, n, k, alpha, a, type, lda, b, type, ldb, beta, c, type, \
                         ldc, groupCount, groupSize, computeTypeFor(type));                                 \
  }
NOGPU_GROUPED(int)
NOGPU_GROUPED(Index)

// cuBLASXt spreads a product over devices. They all share the one pool of workers here, so the current one
// runs it.

void xtCreate(cublasXtHandle_t* handle) {
  startDevice();
  createObject(handle);
}

void xtDestroy(cublasXtHandle_t handle) { destroyObject(handle, "the handle", Fault::NotInitialized); }

void xtDeviceSelect(cublasXtHandle_t handle, int count, int* devices) {
  int available = 0;
  check(cuDeviceGetCount(&available));
  requireAtLeast("the number of devices", count, 1);
  for (const int device : std::span(&deref(devices, "the list"), count))
    requireWithin("a device", device, 0, available - 1);
  live(handle, "the handle", Fault::NotInitialized).hasDevices = true;
}

void xtSetBlockDim(cublasXtHandle_t handle, int size) {
  requireAtLeast("the size", size, 1);
  live(handle, "the handle", Fault::NotInitialized).blockDim = size;
}

void xtGetBlockDim(cublasXtHandle_t handle, int* size) {
  deref(size) = live(handle, "the handle", Fault::NotInitialized).blockDim;
}

void xtGemm(Type type, cublasXtHandle_t handle, Operation transa, Operation transb, Index m, Index n, Index k,
            const void* alpha, const void* a, Index lda, const void* b, Index ldb, const void* beta, void* c,
            Index ldc) {
  if (!live(handle, "the handle", Fault::NotInitialized).hasDevices)
    refuse(Fault::NotInitialized, "cublasXtDeviceSelect must come first");
  queueProduct({}, {type, type},
               {m,
                n,
                k,
                alpha,
                {"A", type, a, lda, operationLetter(transa)},
                {"B", type, b, ldb, operationLetter(transb)},
                beta,
                {"C", type, c, ldc}},
               true);
  check(cuStreamSynchronize(nullptr));
}

}  // namespace nogpu::libs::api
