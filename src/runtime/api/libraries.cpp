// Libraries of device code that the program loads itself.
#include "runtime/entry.hpp"

using namespace nogpu::runtime;

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* jitOptions,
                                void** jitOptionsValues, unsigned numJitOptions,
                                cudaLibraryOption* libraryOptions, void** libraryOptionValues,
                                unsigned numLibraryOptions) {
  return forwardWithoutContext(cuLibraryLoadData, library, code, jitOptions, jitOptionsValues, numJitOptions,
                               libraryOptions, libraryOptionValues, numLibraryOptions);
}

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* fileName, cudaJitOption* jitOptions,
                                    void** jitOptionsValues, unsigned numJitOptions,
                                    cudaLibraryOption* libraryOptions, void** libraryOptionValues,
                                    unsigned numLibraryOptions) {
  return forwardWithoutContext(cuLibraryLoadFromFile, library, fileName, jitOptions, jitOptionsValues,
                               numJitOptions, libraryOptions, libraryOptionValues, numLibraryOptions);
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return forwardWithoutContext(cuLibraryUnload, library);
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return forwardWithoutContext(cuLibraryGetKernel, kernel, library, name);
}

cudaError_t cudaLibraryGetKernelCount(unsigned* count, cudaLibrary_t lib) {
  return forwardWithoutContext(cuLibraryGetKernelCount, count, lib);
}

cudaError_t cudaLibraryEnumerateKernels(cudaKernel_t* kernels, unsigned numKernels, cudaLibrary_t lib) {
  return forwardWithoutContext(cuLibraryEnumerateKernels, kernels, numKernels, lib);
}

cudaError_t cudaLibraryGetGlobal(void** pointer, size_t* bytes, cudaLibrary_t library, const char* name) {
  return forward(cuLibraryGetGlobal, pointer, bytes, library, name);
}

cudaError_t cudaLibraryGetManaged(void** pointer, size_t* bytes, cudaLibrary_t library, const char* name) {
  return forward(cuLibraryGetManaged, pointer, bytes, library, name);
}
