#pragma once

#include <cstddef>

#include "runtime/entry.hpp"

// The device code that the program's binaries registered, by the host addresses that stand for it.
// An image is loaded when it is first used, and its errors show then. Thread-safe.
namespace nogpu::runtime {

struct Binary;

Binary* registerBinary(const void* image);
void unregisterBinary(Binary* binary);
void registerKernel(Binary& binary, const void* hostFunction, const char* name);
void registerVariable(Binary& binary, const void* hostVariable, const char* name);
// Host code reaches a managed variable through `*pointer`, which is set when the image is loaded.
void registerManagedVariable(Binary& binary, void** pointer, const char* name);
void loadBinary(Binary& binary);

// `function` is a registered host function, or a handle of the driver's. Throws error 98 for anything else.
CUfunction findFunction(const void* function);
// Null unless the kernel was registered.
const void* hostFunctionOf(CUkernel kernel);

struct Symbol {
  CUdeviceptr address = 0;
  std::size_t size = 0;
};

// The variable in the current context. Throws error 13.
Symbol findSymbol(const void* symbol);

}  // namespace nogpu::runtime
