#include "libs/cublaslt/descriptors.hpp"

#include <cuda_runtime_api.h>

#include <cstring>
#include <span>

#include "libs/blas/status.hpp"

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return nogpu::libs::blas::describeStatus(status).name;
}
const char* cublasLtGetStatusString(cublasStatus_t status) {
  return nogpu::libs::blas::describeStatus(status).meaning;
}
size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
size_t cublasLtGetCudartVersion() { return CUDART_VERSION; }

namespace nogpu::libs::api {
using namespace lt;
namespace {

using Field = std::span<std::byte>;

template <typename T>
Field bytesOf(T& member) {
  return std::as_writable_bytes(std::span(&member, 1));
}

[[noreturn]] void refuseAttribute(int attribute) {
  refuse(Fault::NotSupported, "attribute {} is not supported", attribute);
}

// clang-format off
Field field(Layout& layout, cublasLtMatrixLayoutAttribute_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE: return bytesOf(layout.type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER: return bytesOf(layout.order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS: return bytesOf(layout.rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS: return bytesOf(layout.columns);
    case CUBLASLT_MATRIX_LAYOUT_LD: return bytesOf(layout.ld);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return bytesOf(layout.batchCount);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return bytesOf(layout.batchStride);
    case CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET: return bytesOf(layout.planeOffset);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_MODE: return bytesOf(layout.batchMode);
    default: refuseAttribute(attribute);
  }
}

Field field(Matmul& matmul, cublasLtMatmulDescAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE: return bytesOf(matmul.compute);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE: return bytesOf(matmul.scale);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE: return bytesOf(matmul.pointerMode);
    case CUBLASLT_MATMUL_DESC_TRANSA: return bytesOf(matmul.transA);
    case CUBLASLT_MATMUL_DESC_TRANSB: return bytesOf(matmul.transB);
    case CUBLASLT_MATMUL_DESC_TRANSC: return bytesOf(matmul.transC);
    case CUBLASLT_MATMUL_DESC_FILL_MODE: return bytesOf(matmul.fill);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return bytesOf(matmul.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return bytesOf(matmul.bias);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE: return bytesOf(matmul.biasStride);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE: return bytesOf(matmul.biasType);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER: return bytesOf(matmul.aux);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD: return bytesOf(matmul.auxLd);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE: return bytesOf(matmul.auxStride);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE: return bytesOf(matmul.auxType);
    case CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE: return bytesOf(matmul.alphaVectorStride);
    case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER: return bytesOf(matmul.aScale);
    case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER: return bytesOf(matmul.bScale);
    case CUBLASLT_MATMUL_DESC_C_SCALE_POINTER: return bytesOf(matmul.cScale);
    case CUBLASLT_MATMUL_DESC_D_SCALE_POINTER: return bytesOf(matmul.dScale);
    case CUBLASLT_MATMUL_DESC_A_SCALE_MODE: return bytesOf(matmul.aScaleMode);
    case CUBLASLT_MATMUL_DESC_B_SCALE_MODE: return bytesOf(matmul.bScaleMode);
    case CUBLASLT_MATMUL_DESC_C_SCALE_MODE: return bytesOf(matmul.cScaleMode);
    case CUBLASLT_MATMUL_DESC_D_SCALE_MODE: return bytesOf(matmul.dScaleMode);
    case CUBLASLT_MATMUL_DESC_AMAX_D_POINTER: return bytesOf(matmul.dAmax);
    case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET: return bytesOf(matmul.smCountTarget);
    case CUBLASLT_MATMUL_DESC_FAST_ACCUM: return bytesOf(matmul.fastAccumulation);
    default: refuseAttribute(attribute);
  }
}

Field field(Transform& transform, cublasLtMatrixTransformDescAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE: return bytesOf(transform.scale);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE: return bytesOf(transform.pointerMode);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA: return bytesOf(transform.transA);
    case CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB: return bytesOf(transform.transB);
    default: refuseAttribute(attribute);
  }
}

Field field(Preference& preference, cublasLtMatmulPreferenceAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_SEARCH_MODE: return bytesOf(preference.searchMode);
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return bytesOf(preference.workspace);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return bytesOf(preference.reductionMask);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return bytesOf(preference.alignA);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return bytesOf(preference.alignB);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return bytesOf(preference.alignC);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return bytesOf(preference.alignD);
    case CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT: return bytesOf(preference.waves);
    case CUBLASLT_MATMUL_PREF_IMPL_MASK: return bytesOf(preference.implementationMask);
    default: refuseAttribute(attribute);
  }
}

Field field(Algorithm& algorithm, cublasLtMatmulAlgoConfigAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_ALGO_CONFIG_ID: return bytesOf(algorithm.id);
    case CUBLASLT_ALGO_CONFIG_TILE_ID: return bytesOf(algorithm.tile);
    case CUBLASLT_ALGO_CONFIG_SPLITK_NUM: return bytesOf(algorithm.splitK);
    case CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME: return bytesOf(algorithm.reduction);
    case CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING: return bytesOf(algorithm.swizzling);
    case CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION: return bytesOf(algorithm.custom);
    case CUBLASLT_ALGO_CONFIG_STAGES_ID: return bytesOf(algorithm.stages);
    case CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID: return bytesOf(algorithm.innerShape);
    case CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID: return bytesOf(algorithm.clusterShape);
    default: refuseAttribute(attribute);
  }
}
// clang-format on

void setField(Field target, const void* value, std::size_t size) {
  require(value != nullptr, "the value's pointer is null");
  require(size == target.size(), "the attribute has {} bytes, not {}", target.size(), size);
  std::memcpy(target.data(), value, size);
}

// A size of 0 asks for the size.
void getField(Field source, void* value, std::size_t size, std::size_t* written) {
  if (size == 0 || written != nullptr) deref(written, "sizeWritten") = source.size();
  if (size != 0)
    setField({static_cast<std::byte*>(value), size}, value == nullptr ? nullptr : source.data(),
             source.size());
}

template <typename Descriptor>
void allocate(typename Descriptor::Opaque** result, const Descriptor& value) {
  createObject(result);
  initialise(*result, sizeof(**result), value);
}

}  // namespace

void create(cublasLtHandle_t* handle) {
  startDevice();
  createObject(handle);
}

void destroy(cublasLtHandle_t handle) { destroyObject(handle, "the handle", Fault::NotInitialized); }

void getProperty(libraryPropertyType part, int* value) {
  deref(value) = versionPart(part, CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH);
}

void matrixLayoutInit(cublasLtMatrixLayout_t layout, size_t size, Type type, Index rows, Index columns,
                      Index ld) {
  initialise(layout, size, Layout{.type = type, .rows = rows, .columns = columns, .ld = ld});
}
void matrixLayoutCreate(cublasLtMatrixLayout_t* layout, Type type, Index rows, Index columns, Index ld) {
  allocate(layout, Layout{.type = type, .rows = rows, .columns = columns, .ld = ld});
}
void matmulDescInit(cublasLtMatmulDesc_t matmul, size_t size, cublasComputeType_t compute, Type scale) {
  initialise(matmul, size, Matmul{.compute = compute, .scale = scale});
}
void matmulDescCreate(cublasLtMatmulDesc_t* matmul, cublasComputeType_t compute, Type scale) {
  allocate(matmul, Matmul{.compute = compute, .scale = scale});
}
void matrixTransformDescInit(cublasLtMatrixTransformDesc_t transform, size_t size, Type scale) {
  initialise(transform, size, Transform{.scale = scale});
}
void matrixTransformDescCreate(cublasLtMatrixTransformDesc_t* transform, Type scale) {
  allocate(transform, Transform{.scale = scale});
}
void matmulPreferenceInit(cublasLtMatmulPreference_t preference, size_t size) {
  initialise(preference, size, Preference{});
}
void matmulPreferenceCreate(cublasLtMatmulPreference_t* preference) { allocate(preference, Preference{}); }

void matrixLayoutDestroy(cublasLtMatrixLayout_t layout) { destroyUnlessNull(layout); }
void matmulDescDestroy(cublasLtMatmulDesc_t matmul) { destroyUnlessNull(matmul); }
void matrixTransformDescDestroy(cublasLtMatrixTransformDesc_t transform) { destroyUnlessNull(transform); }
void matmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { destroyUnlessNull(preference); }

#define NOGPU_ATTRIBUTES(prefix, Descriptor, Attribute)                                                      \
  void prefix##SetAttribute(Descriptor::Opaque* opaque, Attribute attribute, const void* value,              \
                            size_t size) {                                                                   \
    setField(field(open<Descriptor>(opaque), attribute), value, size);                                       \
  }                                                                                                          \
  void prefix##GetAttribute(const Descriptor::Opaque* opaque, Attribute attribute, void* value, size_t size, \
                            size_t* written) {                                                               \
    getField(field(open<Descriptor>(opaque), attribute), value, size, written);                              \
  }
NOGPU_ATTRIBUTES(matrixLayout, Layout, cublasLtMatrixLayoutAttribute_t)
NOGPU_ATTRIBUTES(matmulDesc, Matmul, cublasLtMatmulDescAttributes_t)
NOGPU_ATTRIBUTES(matrixTransformDesc, Transform, cublasLtMatrixTransformDescAttributes_t)
NOGPU_ATTRIBUTES(matmulPreference, Preference, cublasLtMatmulPreferenceAttributes_t)
NOGPU_ATTRIBUTES(matmulAlgoConfig, Algorithm, cublasLtMatmulAlgoConfigAttributes_t)

void matmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                               cublasLtMatmulAlgoCapAttributes_t attribute, void* value, size_t size,
                               size_t* written) {
  open<Algorithm>(algorithm, "the algorithm");
  std::uint32_t answer = 0;
  switch (attribute) {
    case CUBLASLT_ALGO_CAP_TILE_IDS:
    case CUBLASLT_ALGO_CAP_STAGES_IDS:
      deref(written, "sizeWritten") = 0;
      return;
    case CUBLASLT_ALGO_CAP_STRIDED_BATCH_SUPPORT:
    case CUBLASLT_ALGO_CAP_POINTER_ARRAY_BATCH_SUPPORT:
    case CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT:
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES:
      answer = 1;
      break;
    case CUBLASLT_ALGO_CAP_POINTER_MODE_MASK:
      answer = (2 * CUBLASLT_POINTER_MODE_MASK_ALPHA_DEVICE_VECTOR_BETA_HOST) - 1;
      break;
    case CUBLASLT_ALGO_CAP_EPILOGUE_MASK:
      answer = (2 * CUBLASLT_EPILOGUE_BGRADB) - 1;
      break;
    case CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS: {
      std::uint64_t flags = CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA;
      return getField(bytesOf(flags), value, size, written);
    }
    default:
      requireWithin("the attribute", attribute, 0, CUBLASLT_ALGO_CAP_POINTER_ARRAY_GROUPED_SUPPORT);
  }
  getField(bytesOf(answer), value, size, written);
}

}  // namespace nogpu::libs::api
