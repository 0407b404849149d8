extern __device__ int offset;
__device__ int twice(int value);

__device__ int polynomial(int value) { return twice(value * value) + offset; }
