// nvcc: -G
// Unoptimised PTX has generic addresses, a call for each small function, and debug sections.

#include "device_code.cu"
