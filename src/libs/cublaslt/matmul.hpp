#pragma once

#include "libs/blas/product.hpp"
#include "libs/cublaslt/descriptors.hpp"

namespace nogpu::libs::lt {

// A matrix argument, after its operation. Row-major storage is the column-major storage of the transpose.
struct Operand {
  Operand(const char* name, const void* data, cublasLtMatrixLayout_t layout,
          cublasOperation_t operation = CUBLAS_OP_N);
  blas::View reach(const Memory& memory, Index batch) const {
    return matrices.reach(memory, rows, columns, batch);
  }

  blas::Matrices matrices;
  Index rows, columns, batchCount;
};

// A matmul whose descriptors agree with one another.
struct Problem {
  Matmul settings;
  Operand a, b, c, d;
  blas::Arithmetic arithmetic{};
  Type biasType{}, auxType{};

  bool has(int epilogueBits) const { return (settings.epilogue & epilogueBits) != 0; }
};

// The parts of cublasLtEpilogue_t that the header gives no name.
constexpr int kReluGradient = CUBLASLT_EPILOGUE_DRELU & ~CUBLASLT_EPILOGUE_DGELU;
constexpr int kGeluGradient = CUBLASLT_EPILOGUE_DGELU & ~CUBLASLT_EPILOGUE_DRELU;
constexpr int kAuxiliary = CUBLASLT_EPILOGUE_DRELU & CUBLASLT_EPILOGUE_DGELU;
constexpr int kBiasGradient = CUBLASLT_EPILOGUE_DRELU_BGRAD & ~CUBLASLT_EPILOGUE_DRELU;

Problem checkedProblem(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul, const Operand& a,
                       const Operand& b, const Operand& c, const Operand& d);

}  // namespace nogpu::libs::lt
