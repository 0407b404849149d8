#pragma once

// Goes before Highway's headers. Processors with these instruction sets run the build for the next one down.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL)
