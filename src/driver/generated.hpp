#pragma once

#include <span>

// What scripts/generate_api.py defines from the toolkit's headers, and what its code calls.
// This header must not include cuda.h: the unsupported entries are defined without their parameters.
namespace nogpu::driver {

struct EntryPoint {
  const char* name;    // cuMemcpyHtoD
  const char* symbol;  // cuMemcpyHtoD_v2
  int since;
  void (*address)();
  void (*perThreadAddress)();  // null if there is no such twin
  int perThreadSince;
};

// Sorted by name, then by version.
std::span<const EntryPoint> entryPoints();

// Null for an unknown code.
const char* errorName(int code);
const char* runtimeErrorName(int code);

int refuseUnsupported(const char* symbol) noexcept;

}  // namespace nogpu::driver
