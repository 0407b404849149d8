// The benchmark kernels as ordinary CUDA. kernels.cl holds the same algorithms for the OpenCL runtimes.
#pragma once

extern "C" {

__global__ void empty(float* /*x*/) {}

__global__ void saxpy(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2.5f * x[i] + y[i];
}

__global__ void stencil(const float* a, float* o, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x > 0 && x < n - 1 && y > 0 && y < n - 1) {
    int i = y * n + x;
    o[i] = 0.2f * (a[i] + a[i - 1] + a[i + 1] + a[i - n] + a[i + n]);
  }
}

__global__ void sgemm(const float* a, const float* b, float* o, int n) {
  __shared__ float as[16][16], bs[16][16];
  int tx = threadIdx.x, ty = threadIdx.y, r = blockIdx.y * 16 + ty, c = blockIdx.x * 16 + tx;
  float acc = 0;
  for (int t = 0; t < n; t += 16) {
    as[ty][tx] = a[r * n + t + tx];
    bs[ty][tx] = b[(t + ty) * n + c];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++) acc += as[ty][k] * bs[k][tx];
    __syncthreads();
  }
  o[r * n + c] = acc;
}

__global__ void reduce(const float* a, float* o, int n) {
  __shared__ float s[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  s[t] = i < n ? a[i] : 0;
  __syncthreads();
  for (int d = blockDim.x / 2; d > 0; d >>= 1) {
    if (t < d) s[t] += s[t + d];
    __syncthreads();
  }
  if (t == 0) o[blockIdx.x] = s[0];
}

__global__ void transpose(const float* a, float* o, int n) {
  __shared__ float s[16][17];
  int tx = threadIdx.x, ty = threadIdx.y, bx = blockIdx.x * 16, by = blockIdx.y * 16;
  s[ty][tx] = a[(by + ty) * n + bx + tx];
  __syncthreads();
  o[(bx + ty) * n + by + tx] = s[tx][ty];
}

__global__ void nbody(const float4* p, float4* o, int n) {
  __shared__ float4 s[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  float4 m = p[i];
  float ax = 0, ay = 0, az = 0;
  for (int b = 0; b < n; b += 256) {
    s[t] = p[b + t];
    __syncthreads();
    for (int j = 0; j < 256; j++) {  // NOLINT(modernize-loop-convert): as kernels.cl has it
      float4 q = s[j];
      float dx = q.x - m.x, dy = q.y - m.y, dz = q.z - m.z;
      float r = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
      float f = q.w * r * r * r;
      ax += dx * f;
      ay += dy * f;
      az += dz * f;
    }
    __syncthreads();
  }
  o[i] = make_float4(ax, ay, az, 0);
}

__global__ void mandel(int* o, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float cr = -2.f + x * (3.f / 1024), ci = -1.5f + y * (3.f / 1024), a = 0, b = 0;
  int it = 0;
  while (it < 256 && a * a + b * b < 4.f) {
    float t = a * a - b * b + cr;
    b = 2.f * a * b + ci;
    a = t;
    it++;
  }
  o[y * n + x] = it;
}

__global__ void spmv(const int* rp, const int* ci, const float* v, const float* x, float* y, int n) {
  int r = blockIdx.x * blockDim.x + threadIdx.x;
  if (r < n) {
    float s = 0;
    for (int j = rp[r]; j < rp[r + 1]; j++) s += v[j] * x[ci[j]];
    y[r] = s;
  }
}

__global__ void hist(const int* a, int* o, int n) {
  __shared__ int h[256];
  int t = threadIdx.x;
  h[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x) atomicAdd(&h[a[i] & 255], 1);
  __syncthreads();
  atomicAdd(&o[t], h[t]);
}

// A warp for each row.
__global__ void softmax(const float* a, float* o, int n) {
  int lane = threadIdx.x & 31, row = (blockIdx.x * blockDim.x + threadIdx.x) >> 5;
  const float* in = a + row * n;
  float most = -1e30f, sum = 0;
  for (int j = lane; j < n; j += 32) most = fmaxf(most, in[j]);
  for (int d = 16; d > 0; d >>= 1) most = fmaxf(most, __shfl_xor_sync(~0U, most, d));
  for (int j = lane; j < n; j += 32) sum += expf(in[j] - most);
  for (int d = 16; d > 0; d >>= 1) sum += __shfl_xor_sync(~0U, sum, d);
  for (int j = lane; j < n; j += 32) o[row * n + j] = expf(in[j] - most) / sum;
}

// A block for each row.
__global__ void layernorm(const float* a, const float* gain, const float* bias, float* o, int n) {
  __shared__ float sums[256], squares[256];
  int t = threadIdx.x, start = blockIdx.x * n;
  float sum = 0, square = 0;
  for (int j = t; j < n; j += 256) {
    float v = a[start + j];
    sum += v;
    square += v * v;
  }
  sums[t] = sum;
  squares[t] = square;
  __syncthreads();
  for (int d = 128; d > 0; d >>= 1) {
    if (t < d) {
      sums[t] += sums[t + d];
      squares[t] += squares[t + d];
    }
    __syncthreads();
  }
  float mean = sums[0] / n, scale = rsqrtf(squares[0] / n - mean * mean + 1e-5f);
  for (int j = t; j < n; j += 256) o[start + j] = (a[start + j] - mean) * scale * gain[j] + bias[j];
}

// Each thread holds 4 x 4 results of a 64 x 64 tile.
__global__ void tiledgemm(const float* a, const float* b, float* o, int n) {
  __shared__ float as[64][16], bs[16][64];
  int tx = threadIdx.x, ty = threadIdx.y, r = blockIdx.y * 64, c = blockIdx.x * 64;
  float acc[4][4] = {};
  for (int t = 0; t < n; t += 16) {
    for (int i = 0; i < 4; i++) {
      as[ty + 16 * i][tx] = a[(r + ty + 16 * i) * n + t + tx];
      bs[ty][tx + 16 * i] = b[(t + ty) * n + c + tx + 16 * i];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++) {
      for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) acc[i][j] += as[ty + 16 * i][k] * bs[k][tx + 16 * j];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; i++) {
    for (int j = 0; j < 4; j++) o[(r + ty + 16 * i) * n + c + tx + 16 * j] = acc[i][j];
  }
}

// Each block sorts its 256 keys.
__global__ void bitonic(const int* a, int* o) {
  __shared__ int s[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  s[t] = a[i];
  __syncthreads();
  for (int k = 2; k <= 256; k <<= 1) {
    for (int j = k >> 1; j > 0; j >>= 1) {
      int other = t ^ j;
      if (other > t) {
        int x = s[t], y = s[other];
        if ((x > y) == ((t & k) == 0)) {
          s[t] = y;
          s[other] = x;
        }
      }
      __syncthreads();
    }
  }
  o[i] = s[t];
}

// 5 x 5 weights, with zeros beyond the edges.
__global__ void convolve(const float* a, const float* weights, float* o, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int dy = -2; dy <= 2; dy++) {
    for (int dx = -2; dx <= 2; dx++) {
      int u = x + dx, v = y + dy;
      if (u >= 0 && u < n && v >= 0 && v < n) sum += a[v * n + u] * weights[(dy + 2) * 5 + dx + 2];
    }
  }
  o[y * n + x] = sum;
}

// Marks the unvisited neighbours of the vertices at depth 1.
__global__ void bfs(const int* rp, const int* ci, const int* depth, int* next, int n) {
  int v = blockIdx.x * blockDim.x + threadIdx.x;
  if (v < n && depth[v] == 1) {
    for (int j = rp[v]; j < rp[v + 1]; j++) {
      if (depth[ci[j]] < 0) next[ci[j]] = 1;
    }
  }
}
}
