#include <cublas_v2.h>

#include <array>
#include <vector>

#include "bugs.cuh"

__global__ void fillUpTo(char* out, int last) {
  if (threadIdx.x <= last) out[threadIdx.x] = 1;  // <-
}
BUG(oneBytePast, "memory/out-of-bounds") { fillUpTo<<<1, 128>>>(Buffer<char>(101), bug ? 101 : 100); }

__global__ void readLeft(const int* in, int* out, int first) {
  const int i = static_cast<int>(threadIdx.x);
  if (i >= first) out[i] = in[i - 1];  // <-
}
BUG(beforeStart, "memory/out-of-bounds") {
  const Buffer out(128);
  readLeft<<<1, 128>>>(Buffer(128), out, bug ? 0 : 1);
}

__global__ void storeWide(int4* out) { out[threadIdx.x] = {1, 2, 3, 4}; }  // <-
BUG(vectorStraddlesEnd, "memory/out-of-bounds") {
  storeWide<<<1, 4>>>(reinterpret_cast<int4*>(Buffer(bug ? 15 : 16).data));
}

__global__ void storeAt(int* out, std::size_t index) { out[index] = 1; }  // <-
BUG(intoNeighbour, "memory/out-of-bounds") {
  const Buffer first(128);
  const Buffer second(128);
  storeAt<<<1, 1>>>(first, bug ? 128 : 127);
}

__global__ void storeFar(int* out, std::size_t index) { out[index] = 1; }  // <-
BUG(farPastEnd, "memory/out-of-bounds") { storeFar<<<1, 1>>>(Buffer(16), bug ? 1 << 22 : 0); }

__global__ void countInBins(int* bins, int binCount) { atomicAdd(&bins[threadIdx.x % binCount], 1); }  // <-
BUG(atomicPastEnd, "memory/out-of-bounds") { countInBins<<<2, 64>>>(Buffer(10), bug ? 11 : 10); }

__global__ void twoTiles(int* out, int shift) {
  __shared__ char first[32];
  __shared__ char second[32];
  second[threadIdx.x] = 2;
  first[threadIdx.x + shift] = 1;  // <-
  __syncthreads();
  out[threadIdx.x] = first[31] + second[31 - threadIdx.x];
}
BUG(sharedIntoNeighbour, "memory/out-of-bounds") { twoTiles<<<1, 32>>>(Buffer(32), bug ? 1 : 0); }

__global__ void dynamicTile(int* out) {
  extern __shared__ int tile[];
  tile[threadIdx.x] = 1;  // <-
  __syncthreads();
  out[threadIdx.x] = tile[0];
}
BUG(dynamicSharedTooSmall, "memory/out-of-bounds") {
  dynamicTile<<<1, 32, bug ? 32 : 32 * sizeof(int)>>>(Buffer(32));
}

__global__ void haloTile(int* out, int index) {
  __shared__ int tile[32];
  tile[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = tile[index];  // <-
}
BUG(sharedNegativeIndex, "memory/out-of-bounds") { haloTile<<<1, 32>>>(Buffer(32), bug ? -1 : 0); }

__global__ void localArray(int* out, int index, int other) {
  int values[16] = {};
  values[index] = 1;  // <-
  out[threadIdx.x] = values[other];
}
BUG(localPastEnd, "memory/out-of-bounds") { localArray<<<1, 32>>>(Buffer(32), bug ? 16 : 15, 3); }

__constant__ int weights[8];
__constant__ int biases[8];
__global__ void weigh(int* out, int index) {
  *out = biases[0];
  *out += weights[index];  // <-
}
BUG(constantPastEnd, "memory/out-of-bounds") { weigh<<<1, 1>>>(Buffer(1), bug ? 8 : 7); }

__device__ int table[5];
__device__ int tableSize;
__global__ void enter(int index) {
  table[index] = 1;  // <-
  ++tableSize;
}
BUG(variablePastEnd, "memory/out-of-bounds") { enter<<<1, 1>>>(bug ? 5 : 4); }

__global__ void storeManaged(int* out) { out[threadIdx.x] = 1; }  // <-
BUG(managedPastEnd, "memory/out-of-bounds") {
  int* data = nullptr;
  cudaMallocManaged(&data, 10 * sizeof(int));
  storeManaged<<<1, bug ? 11 : 10>>>(data);
  cudaFree(data);
}

__global__ void overrunHeap(int index) {
  auto* data = static_cast<volatile char*>(malloc(10));
  data[index] = 1;  // <-
  free(const_cast<char*>(data));
}
BUG(deviceMallocPastEnd, "memory/out-of-bounds") { overrunHeap<<<2, 8>>>(bug ? 10 : 9); }

BUG(copyTooLong, "memory/out-of-bounds") {
  const std::vector<char> host(101);
  cudaMemcpy(Buffer<char>(100), host.data(), bug ? 101 : 100, cudaMemcpyHostToDevice);  // <-
}

BUG(fillTooLong, "memory/out-of-bounds") {
  cudaMemset(Buffer(100), 0, (bug ? 101 : 100) * sizeof(int));  // <-
}

BUG(libraryOperandTooSmall, "memory/out-of-bounds") {
  const Buffer<float> x(100);
  const Buffer<float> y(bug ? 99 : 100);
  const float alpha = 2;
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  cublasSaxpy(handle, 100, &alpha, x, 1, y, 1);  // <-
  cublasDestroy(handle);
}

__global__ void storeWord(char* out, int offset) { *reinterpret_cast<int*>(out + offset) = 1; }  // <-
BUG(misalignedGlobal, "memory/misaligned") { storeWord<<<1, 1>>>(Buffer<char>(16), bug ? 2 : 4); }

__global__ void sharedDouble(double* out, int offset) {
  __shared__ alignas(8) int words[8];
  words[threadIdx.x] = 0;
  __syncthreads();
  out[threadIdx.x] = *reinterpret_cast<double*>(words + offset);  // <-
}
BUG(misalignedShared, "memory/misaligned") { sharedDouble<<<1, 8>>>(Buffer<double>(8), bug ? 1 : 2); }

__global__ void storeStale(int* out) { *out = 1; }  // <-
BUG(afterFree, "memory/use-after-free") {
  int* stale = nullptr;
  cudaMalloc(&stale, 64);  // <-
  cudaFree(stale);         // <-
  const Buffer next(16);
  storeStale<<<1, 1>>>(bug ? stale : next.data);
}

__global__ void storeStaleInPool(int* out) { *out = 1; }  // <-
BUG(afterStreamOrderedFree, "memory/use-after-free") {
  const Stream stream;
  int* stale = nullptr;
  int* next = nullptr;
  cudaMallocAsync(&stale, 64, stream);
  cudaFreeAsync(stale, stream);  // <-
  cudaMallocAsync(&next, 64, stream);
  storeStaleInPool<<<1, 1, 0, stream>>>(bug ? stale : next);
  cudaFreeAsync(next, stream);
}

__global__ void storeStaleInGraph(int* out) { *out = 1; }  // <-
BUG(afterGraphFree, "memory/use-after-free") {
  const Stream stream;
  int* data = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&data, 64, stream);
  if (bug) cudaFreeAsync(data, stream);
  storeStaleInGraph<<<1, 1, 0, stream>>>(data);
  if (!bug) cudaFreeAsync(data, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int run = 0; run < 2; ++run) cudaGraphLaunch(executable, stream);
}

__global__ void freeEarly(bool bug) {
  auto* data = static_cast<int*>(malloc(16));
  if (bug) free(data);                    // <-
  *static_cast<volatile int*>(data) = 1;  // <-
  if (!bug) free(data);
}
BUG(afterDeviceFree, "memory/use-after-free") { freeEarly<<<1, 1>>>(bug); }

BUG(copyAfterFree, "memory/use-after-free") {
  int* data = nullptr;
  int value = 0;
  cudaMalloc(&data, sizeof value);
  if (bug) cudaFree(data);                                         // <-
  cudaMemcpy(data, &value, sizeof value, cudaMemcpyHostToDevice);  // <-
  if (!bug) cudaFree(data);
}

BUG(doubleFree, "memory/use-after-free") {
  int* data = nullptr;
  cudaMalloc(&data, 4);
  cudaFree(data);           // <-
  if (bug) cudaFree(data);  // <-
}

BUG(libraryAfterFree, "memory/use-after-free") {
  float* x = nullptr;
  const float alpha = 2;
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  cudaMalloc(&x, 400);
  if (bug) cudaFree(x);                    // <-
  cublasSscal(handle, 100, &alpha, x, 1);  // <-
  cublasDestroy(handle);
  if (!bug) cudaFree(x);
}

__global__ void storeToHost(int* out) { *out = 1; }  // <-
BUG(hostPointer, "memory/no-access") {
  static std::array<int, 16> host;
  if (!bug) cudaHostRegister(host.data(), sizeof host, cudaHostRegisterMapped);
  storeToHost<<<1, 1>>>(host.data());
  cudaDeviceSynchronize();
  if (!bug) cudaHostUnregister(host.data());
}

__global__ void storeToPeer(int* out) { *out = 1; }  // <-
BUG(peerWithoutAccess, "memory/no-access") {
  const Buffer first(1);
  cudaSetDevice(1);
  if (!bug) cudaDeviceEnablePeerAccess(0, 0);
  storeToPeer<<<1, 1>>>(first);
  cudaDeviceSynchronize();
}

BUG(leak, "memory/leak") {
  int* data = nullptr;
  cudaMalloc(&data, 400);  // <-
  if (!bug) cudaFree(data);
}

BUG(pinnedLeakAtReset, "memory/leak") {
  void* data = nullptr;
  cudaMallocHost(&data, 400);  // <-
  if (!bug) cudaFreeHost(data);
  cudaDeviceReset();
}

__global__ void keepMemory(void** out) { *out = malloc(24); }  // <-
__global__ void releaseMemory(void** in) { free(*in); }
BUG(deviceMallocLeak, "memory/leak") {
  const Buffer<void*> pointer(1);
  keepMemory<<<1, 1>>>(pointer);
  if (!bug) releaseMemory<<<1, 1>>>(pointer);
}
