// What the host code that nvcc and clang generate calls, to register its device code.
#include "runtime/registry.hpp"
#include "support/log.hpp"

using namespace nogpu::runtime;

// Their header can be included only by generated code.
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

extern "C" {

Binary* __cudaRegisterFatBinary(const void* image) { return registerBinary(image); }

// Loading waits for the first use, so nothing is left to do.
void __cudaRegisterFatBinaryEnd(Binary* /*binary*/) {}

void __cudaUnregisterFatBinary(Binary* binary) { unregisterBinary(binary); }

void __cudaRegisterFunction(Binary* binary, const void* hostFunction, char* /*deviceFunction*/,
                            const char* name) {
  registerKernel(*binary, hostFunction, name);
}

void __cudaRegisterVar(Binary* binary, const void* hostVariable, char* /*deviceAddress*/, const char* name) {
  registerVariable(*binary, hostVariable, name);
}

void __cudaRegisterManagedVar(Binary* binary, void** pointer, char* /*deviceAddress*/, const char* name) {
  registerManagedVariable(*binary, pointer, name);
}

// Called before host code first touches a managed variable.
char __cudaInitModule(Binary* binary) {
  const cudaError_t error = entry([&] { loadBinary(*binary); });
  if (error != cudaSuccess) nogpu::log("cannot set up __managed__ variables: {}", cudaGetErrorString(error));
  return error == cudaSuccess ? 1 : 0;
}
}
