// Which matmuls cuBLASLt takes, and the queries about the one algorithm that runs them all.

#include "libs/cublaslt/matmul.hpp"

namespace nogpu::libs::lt {
namespace {

bool isFp8(Type type) { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }

blas::Arithmetic checkedArithmetic(cublasComputeType_t compute, Type scale, Type a, Type b, Type c, Type d) {
  const int capability = startDevice();
  if (isFp8(a) && isFp8(b)) {
    requireSupport(capability >= 89, "FP8 needs compute capability 8.9");
    requireSupport(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F &&
                       (a == CUDA_R_8F_E4M3 || b == CUDA_R_8F_E4M3) && workTypeOf(c) == CUDA_R_32F &&
                       sizeOf(c) > 1 && (d == c || (isFp8(d) && sizeOf(c) == 2)),
                   "FP8 has no product of {} and {} into {} and {}", nameOf(a), nameOf(b), nameOf(c),
                   nameOf(d));
    return {CUDA_R_32F, scale};
  }
  requireSupport(a == b && c == d, "A and B must have one type, and so must C and D");
  const bool narrowsIntegers = a == CUDA_R_8I && d == CUDA_R_8I;
  blas::Arithmetic arithmetic = blas::arithmeticFor(compute, a, narrowsIntegers ? CUDA_R_32I : d, capability);
  if (narrowsIntegers) arithmetic.scale = CUDA_R_32F;
  requireSupport(scale == arithmetic.scale, "the scale type is {}, and must be {}", nameOf(scale),
                 nameOf(arithmetic.scale));
  return arithmetic;
}

void checkEpilogue(const Problem& problem) {
  const Matmul& settings = problem.settings;
  constexpr std::array kKnown{
      CUBLASLT_EPILOGUE_DEFAULT,  CUBLASLT_EPILOGUE_RELU,        CUBLASLT_EPILOGUE_RELU_AUX,
      CUBLASLT_EPILOGUE_BIAS,     CUBLASLT_EPILOGUE_RELU_BIAS,   CUBLASLT_EPILOGUE_RELU_AUX_BIAS,
      CUBLASLT_EPILOGUE_DRELU,    CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_GELU,
      CUBLASLT_EPILOGUE_GELU_AUX, CUBLASLT_EPILOGUE_GELU_BIAS,   CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
      CUBLASLT_EPILOGUE_DGELU,    CUBLASLT_EPILOGUE_DGELU_BGRAD, CUBLASLT_EPILOGUE_BGRADA,
      CUBLASLT_EPILOGUE_BGRADB};
  require(std::ranges::count(kKnown, settings.epilogue) != 0, "there is no epilogue {}",
          static_cast<int>(settings.epilogue));
  if (settings.epilogue == CUBLASLT_EPILOGUE_DEFAULT) return;
  requireSupport(!isComplex(problem.d.matrices.type), "complex products have no epilogues");
  requireSupport(problem.d.matrices.op == 'N', "epilogues need a column-major D");
  if (!problem.has(kAuxiliary)) return;
  const Index multiple = problem.has(CUBLASLT_EPILOGUE_RELU | kReluGradient) ? 128 : 8;
  require(settings.auxLd >= problem.d.rows && settings.auxLd % multiple == 0 &&
              settings.auxStride % multiple == 0,
          "the auxiliary leading dimension ({}) and stride must be multiples of {}, and cover D's rows",
          settings.auxLd, multiple);
}

}  // namespace

Operand::Operand(const char* name, const void* data, cublasLtMatrixLayout_t opaque,
                 cublasOperation_t operation) {
  const Layout& layout = open<Layout>(opaque, "a layout");
  const bool rowMajor = layout.order == CUBLASLT_ORDER_ROW;
  char op = blas::operationLetter(operation);
  if (op == 'C' && !isComplex(layout.type)) op = 'T';
  requireSupport(rowMajor || layout.order == CUBLASLT_ORDER_COL, "{} is in a tiled order", name);
  requireSupport(layout.planeOffset == 0, "{} is planar", name);
  requireSupport(layout.batchMode <= CUBLASLT_BATCH_MODE_POINTER_ARRAY, "{} is a grouped batch", name);
  requireSupport(!rowMajor || op != 'C', "{} is both row-major and conjugated", name);
  rows = op == 'N' ? layout.rows : layout.columns;
  columns = op == 'N' ? layout.columns : layout.rows;
  batchCount = layout.batchCount;
  if (rowMajor) op = op == 'N' ? 'T' : 'N';
  matrices = {name,
              layout.type,
              data,
              layout.ld,
              op,
              layout.batchStride,
              layout.batchMode == CUBLASLT_BATCH_MODE_POINTER_ARRAY};
  require(rows >= 0 && columns >= 0 && batchCount >= 0, "{} has a negative size", name);
  matrices.requireLd(rows, columns);
}

Problem checkedProblem(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul, const Operand& a,
                       const Operand& b, const Operand& c, const Operand& d) {
  requireHandle(handle);
  Problem problem{open<Matmul>(matmul), a, b, c, d};
  const Matmul& settings = problem.settings;
  requireEqual("the rows of op(A)", a.rows, "those of D", d.rows);
  requireEqual("the columns of op(A)", a.columns, "the rows of op(B)", b.rows);
  requireEqual("the columns of op(B)", b.columns, "those of D", d.columns);
  require(c.rows == d.rows && c.columns == d.columns, "C and D differ in shape");
  for (const Operand& each : {a, b, c})
    requireEqual("an input's batch count", each.batchCount, "D's", d.batchCount);
  requireWithin("the pointer mode", settings.pointerMode, 0,
                CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST);
  requireSupport(settings.transC == CUBLAS_OP_N && settings.fill == CUBLAS_FILL_MODE_FULL,
                 "C must be full and not transposed");
  requireSupport((settings.aScaleMode | settings.bScaleMode | settings.cScaleMode | settings.dScaleMode) == 0,
                 "only scalar scales are supported");
  const Type output = d.matrices.type;
  problem.arithmetic = checkedArithmetic(settings.compute, settings.scale, a.matrices.type, b.matrices.type,
                                         c.matrices.type, output);
  const bool fp8 = isFp8(a.matrices.type);
  const bool scales = settings.aScale != nullptr || settings.bScale != nullptr ||
                      settings.cScale != nullptr || settings.dScale != nullptr || settings.dAmax != nullptr;
  require(fp8 || !scales, "only FP8 products take scales and give a maximum");
  const Type usualBias = fp8 ? (c.matrices.type == CUDA_R_16F ? CUDA_R_16F : CUDA_R_16BF)
                             : (output == CUDA_R_8I ? CUDA_R_32F : output);
  problem.biasType = settings.biasType < 0 ? usualBias : static_cast<Type>(settings.biasType);
  problem.auxType = settings.auxType < 0 ? c.matrices.type : static_cast<Type>(settings.auxType);
  requireSupport(sizeOf(problem.auxType) > 1 || !problem.has(kAuxiliary), "the auxiliary matrix cannot be {}",
                 nameOf(problem.auxType));
  checkEpilogue(problem);
  return problem;
}

}  // namespace nogpu::libs::lt

namespace nogpu::libs::api {
using namespace lt;

void matmulAlgoCheck(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul, cublasLtMatrixLayout_t a,
                     cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                     const cublasLtMatmulAlgo_t* algorithm, cublasLtMatmulHeuristicResult_t* result) {
  const Matmul& settings = open<Matmul>(matmul);
  open<Algorithm>(algorithm, "the algorithm");
  checkedProblem(handle, matmul, {"A", nullptr, a, settings.transA}, {"B", nullptr, b, settings.transB},
                 {"C", nullptr, c != nullptr ? c : d}, {"D", nullptr, d});
  deref(result) = {.algo = *algorithm, .workspaceSize = 0, .state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
}

void matmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul, cublasLtMatrixLayout_t a,
                            cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                            cublasLtMatmulPreference_t preference, int requested,
                            cublasLtMatmulHeuristicResult_t* results, int* returned) {
  deref(returned) = 0;
  open<Preference>(preference, "the preference");
  requireAtLeast("the number of algorithms", requested, 1);
  cublasLtMatmulAlgo_t algorithm{};
  initialise(&algorithm, sizeof(algorithm), Algorithm{});
  matmulAlgoCheck(handle, matmul, a, b, c, d, &algorithm, results);
  *returned = 1;
}

void matmulAlgoGetHeuristicForStream(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                                     cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                     cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                     cublasLtMatmulPreference_t preference, int requested,
                                     cublasLtMatmulHeuristicResult_t* results, int* returned,
                                     cudaStream_t /*stream*/) {
  matmulAlgoGetHeuristic(handle, matmul, a, b, c, d, preference, requested, results, returned);
}

// Any of NVIDIA's numbers names the one algorithm, so that programs with a preset choice run.
void matmulAlgoInit(cublasLtHandle_t handle, cublasComputeType_t compute, Type scale, Type a, Type b, Type c,
                    Type d, int id, cublasLtMatmulAlgo_t* algorithm) {
  requireHandle(handle);
  requireAtLeast("the algorithm's number", id, 0);
  checkedArithmetic(compute, scale, a, b, c, d);
  initialise(algorithm, sizeof(*algorithm), Algorithm{.id = id});
}

void matmulAlgoGetIds(cublasLtHandle_t handle, cublasComputeType_t compute, Type scale, Type a, Type b,
                      Type c, Type d, int requested, int* ids, int* returned) {
  requireHandle(handle);
  requireAtLeast("the number of algorithms", requested, 1);
  checkedArithmetic(compute, scale, a, b, c, d);
  deref(ids) = 0;
  deref(returned) = 1;
}

}  // namespace nogpu::libs::api
