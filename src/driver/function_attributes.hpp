#pragma once

#include <cstdint>

#include "driver/library.hpp"

namespace nogpu::driver {

int functionAttribute(Kernel& kernel, const FunctionSettings& settings, CUfunction_attribute attribute);

// Both throw Error 1 for what cannot be set.
void checkAttributeValue(const Kernel& kernel, const FunctionSettings& settings,
                         CUfunction_attribute attribute, int value);
void checkCacheConfig(CUfunc_cache config);

// The largest block that the kernel's registers allow.
int mostThreadsByRegisters(Kernel& kernel);

// The dynamic shared memory that a launch may ask for.
int mostDynamicSharedBytes(const Kernel& kernel, const FunctionSettings& settings);

// How many such blocks one SM holds.
int blocksPerSm(Kernel& kernel, const FunctionSettings& settings, int threads,
                std::uint64_t dynamicSharedBytes);

}  // namespace nogpu::driver
