// The library's handle, its statuses, and the matrix descriptor of the older functions.

#include "libs/cusparse/descriptors.hpp"

namespace {

std::pair<const char*, const char*> describe(cusparseStatus_t status) {
#define NOGPU_STATUS(name, meaning) \
  case name:                        \
    return { #name, meaning }
  switch (status) {
    NOGPU_STATUS(CUSPARSE_STATUS_SUCCESS, "success");
    NOGPU_STATUS(CUSPARSE_STATUS_NOT_INITIALIZED, "initialization error");
    NOGPU_STATUS(CUSPARSE_STATUS_ALLOC_FAILED, "out of memory");
    NOGPU_STATUS(CUSPARSE_STATUS_INVALID_VALUE, "invalid value");
    NOGPU_STATUS(CUSPARSE_STATUS_ARCH_MISMATCH, "architecture mismatch");
    NOGPU_STATUS(CUSPARSE_STATUS_MAPPING_ERROR, "mapping error");
    NOGPU_STATUS(CUSPARSE_STATUS_EXECUTION_FAILED, "execution failed");
    NOGPU_STATUS(CUSPARSE_STATUS_INTERNAL_ERROR, "internal error");
    NOGPU_STATUS(CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED, "matrix type not supported");
    NOGPU_STATUS(CUSPARSE_STATUS_ZERO_PIVOT, "zero pivot");
    NOGPU_STATUS(CUSPARSE_STATUS_NOT_SUPPORTED, "operation not supported");
    NOGPU_STATUS(CUSPARSE_STATUS_INSUFFICIENT_RESOURCES, "insufficient resources");
  }
  return {"unrecognized error code", "unrecognized error code"};
}

}  // namespace

const char* cusparseGetErrorName(cusparseStatus_t status) { return describe(status).first; }
const char* cusparseGetErrorString(cusparseStatus_t status) { return describe(status).second; }

// These have no way to refuse, so null reads as a new descriptor.
cusparseMatrixType_t cusparseGetMatType(cusparseMatDescr_t a) {
  return a != nullptr ? a->type : cusparseMatDescr{}.type;
}
cusparseFillMode_t cusparseGetMatFillMode(cusparseMatDescr_t a) {
  return a != nullptr ? a->fill : cusparseMatDescr{}.fill;
}
cusparseDiagType_t cusparseGetMatDiagType(cusparseMatDescr_t a) {
  return a != nullptr ? a->diagonal : cusparseMatDescr{}.diagonal;
}
cusparseIndexBase_t cusparseGetMatIndexBase(cusparseMatDescr_t a) {
  return a != nullptr ? a->base : cusparseMatDescr{}.base;
}

namespace nogpu::libs::sparse {

cusparseIndexBase_t baseOfGeneral(cusparseMatDescr_t descriptor) {
  if (live(descriptor, "descrA").type != CUSPARSE_MATRIX_TYPE_GENERAL) {
    refuse(CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED, "the matrix type must be CUSPARSE_MATRIX_TYPE_GENERAL");
  }
  return descriptor->base;
}

void runAnalysis(CUstream stream, Index effort, const std::function<void(const Memory&, Team&)>& work) {
  return isCapturing(stream) ? launchTeam(stream, effort, work) : runTeam(stream, effort, work);
}

}  // namespace nogpu::libs::sparse

namespace nogpu::libs::api {
using namespace sparse;

void create(Handle* handle) {
  startDevice();
  createObject(handle);
}

void destroy(Handle handle) { destroyObject(handle, "the handle", Fault::NotInitialized); }
void getVersion(Handle /*handle*/, int* version) { deref(version) = CUSPARSE_VERSION; }

void getProperty(libraryPropertyType part, int* value) {
  deref(value) = versionPart(part, CUSPARSE_VER_MAJOR, CUSPARSE_VER_MINOR, CUSPARSE_VER_PATCH);
}

void setStream(Handle handle, cudaStream_t stream) { session(handle).stream = stream; }
void getStream(Handle handle, cudaStream_t* stream) { deref(stream) = session(handle).stream; }

void setPointerMode(Handle handle, cusparsePointerMode_t mode) {
  requireWithin("the mode", mode, CUSPARSE_POINTER_MODE_HOST, CUSPARSE_POINTER_MODE_DEVICE);
  session(handle).scalarsOnDevice = mode == CUSPARSE_POINTER_MODE_DEVICE;
}

void getPointerMode(Handle handle, cusparsePointerMode_t* mode) {
  deref(mode) = session(handle).scalarsOnDevice ? CUSPARSE_POINTER_MODE_DEVICE : CUSPARSE_POINTER_MODE_HOST;
}

void createMatDescr(cusparseMatDescr_t* descriptor) { createObject(descriptor); }
void destroyMatDescr(cusparseMatDescr_t descriptor) { destroyUnlessNull(descriptor); }

void setMatType(cusparseMatDescr_t descriptor, cusparseMatrixType_t type) {
  requireWithin("the type", type, 0, CUSPARSE_MATRIX_TYPE_TRIANGULAR);
  live(descriptor, "the descriptor").type = type;
}

void setMatFillMode(cusparseMatDescr_t descriptor, cusparseFillMode_t fill) {
  requireWithin("the fill mode", fill, 0, 1);
  live(descriptor, "the descriptor").fill = fill;
}

void setMatDiagType(cusparseMatDescr_t descriptor, cusparseDiagType_t diagonal) {
  requireWithin("the diagonal type", diagonal, 0, 1);
  live(descriptor, "the descriptor").diagonal = diagonal;
}

void setMatIndexBase(cusparseMatDescr_t descriptor, cusparseIndexBase_t base) {
  requireWithin("the base", base, 0, 1);
  live(descriptor, "the descriptor").base = base;
}

}  // namespace nogpu::libs::api
