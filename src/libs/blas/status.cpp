#include "libs/blas/status.hpp"

#include <cublas_api.h>

namespace nogpu::libs::blas {

StatusText describeStatus(int status) {
#define NOGPU_STATUS(name, meaning) \
  case name:                        \
    return { #name, meaning }
  switch (status) {
    NOGPU_STATUS(CUBLAS_STATUS_SUCCESS, "success");
    NOGPU_STATUS(CUBLAS_STATUS_NOT_INITIALIZED, "the library was not initialized");
    NOGPU_STATUS(CUBLAS_STATUS_ALLOC_FAILED, "an allocation failed");
    NOGPU_STATUS(CUBLAS_STATUS_INVALID_VALUE, "an argument is invalid");
    NOGPU_STATUS(CUBLAS_STATUS_ARCH_MISMATCH, "the device lacks a needed feature");
    NOGPU_STATUS(CUBLAS_STATUS_MAPPING_ERROR, "an access to device memory failed");
    NOGPU_STATUS(CUBLAS_STATUS_EXECUTION_FAILED, "the work failed on the device");
    NOGPU_STATUS(CUBLAS_STATUS_INTERNAL_ERROR, "an internal operation failed");
    NOGPU_STATUS(CUBLAS_STATUS_NOT_SUPPORTED, "the request is not supported");
    NOGPU_STATUS(CUBLAS_STATUS_LICENSE_ERROR, "a licence check failed");
    default:
      return {"<unknown>", "<unknown>"};
  }
}

}  // namespace nogpu::libs::blas
