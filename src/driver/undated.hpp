#pragma once

#include <cuda.h>

extern "C" {

// cuGraphNodeGetParams under a name that every driver profile has, for the older runtime functions built on
// it.
CUresult nogpuGraphNodeGetParams(CUgraphNode node, CUgraphNodeParams* parameters);

// The version of CUDA that brought a symbol of the Driver API, or 0 if there is no such symbol.
int nogpuFirstCudaFor(const char* symbol);
}
