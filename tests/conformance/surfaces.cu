// Surface loads, stores and reductions.
#include <array>

#include "array_support.cuh"

namespace {

// Adds 100 to each element of a surface, by the call for its kind.
__global__ void addHundred(cudaSurfaceObject_t s, int kind) {
  const int x = threadIdx.x * sizeof(float);
  const int y = threadIdx.y;
  const int z = threadIdx.z;
  if (kind == 0) surf1Dwrite(surf1Dread<float>(s, x) + 100, s, x);
  if (kind == 1) surf2Dwrite(surf2Dread<float>(s, x, y) + 100, s, x, y);
  if (kind == 2) surf3Dwrite(surf3Dread<float>(s, x, y, z) + 100, s, x, y, z);
  if (kind == 3) surf1DLayeredwrite(surf1DLayeredread<float>(s, x, z) + 100, s, x, z);
  if (kind == 4) surf2DLayeredwrite(surf2DLayeredread<float>(s, x, y, z) + 100, s, x, y, z);
  if (kind == 5) surfCubemapwrite(surfCubemapread<float>(s, x, y, z) + 100, s, x, y, z);
}

template <typename T>
__global__ void swapRows(cudaSurfaceObject_t s) {
  const int x = threadIdx.x * sizeof(T);
  const T first = surf2Dread<T>(s, x, 0);
  surf2Dwrite(surf2Dread<T>(s, x, 1), s, x, 0);
  surf2Dwrite(first, s, x, 1);
}

template <typename T>
void checkSwapRows() {
  std::vector<unsigned char> bytes(2 * 3 * sizeof(T));
  std::iota(bytes.begin(), bytes.end(), 120);
  std::vector<T> texels(6);
  std::memcpy(texels.data(), bytes.data(), bytes.size());
  cudaArray_t array = makeArray(texels, {3, 2}, cudaArraySurfaceLoadStore);
  swapRows<T><<<1, 3>>>(makeSurface(array));
  std::rotate(bytes.begin(), bytes.begin() + (3 * sizeof(T)), bytes.end());
  CHECK_EQ(rowsOf<unsigned char>(array, 3 * sizeof(T), 2), bytes);
}

__global__ void passEdges(cudaSurfaceObject_t s, int* out) {
  out[0] = surf2Dread<int>(s, -4, 0, cudaBoundaryModeClamp);
  out[1] = surf2Dread<int>(s, 8, 5, cudaBoundaryModeClamp);
  out[2] = surf2Dread<int>(s, 8, 0, cudaBoundaryModeZero);
  surf2Dwrite(-1, s, 0, 2, cudaBoundaryModeZero);
  surf2Dwrite(-2, s, 400, 0, cudaBoundaryModeClamp);
}

__global__ void writeAt(cudaSurfaceObject_t s, int x) { surf2Dwrite(1, s, x, 0); }

__global__ void reduceInto(cudaSurfaceObject_t s) {
  const int value = static_cast<int>(threadIdx.x) - 10;
  asm volatile("sured.b.add.1d.s32.trap [%0, {0}], %1;" ::"l"(s), "r"(value));
  asm volatile("sured.b.min.1d.s32.trap [%0, {4}], %1;" ::"l"(s), "r"(value));
  asm volatile("sured.b.max.1d.u32.trap [%0, {8}], %1;" ::"l"(s), "r"(value));
  asm volatile("sured.p.max.1d.b32.trap [%0, {3}], %1;" ::"l"(s), "r"(value));
  asm volatile("sured.b.or.1d.b32.trap [%0, {16}], %1;" ::"l"(s), "r"(threadIdx.x));
}

__global__ void storeFormatted(cudaSurfaceObject_t s) {
  asm volatile("sust.p.1d.v4.b32.trap [%0, {1}], {%1, %2, %3, %4};" ::"l"(s), "r"(__float_as_uint(0.2F)),
               "r"(__float_as_uint(-1)), "r"(__float_as_uint(7)), "r"(__float_as_uint(0.6F)));
}

}  // namespace

TEST_CASE(surfaceGeometries) {
  const std::array<std::pair<cudaExtent, unsigned>, 6> kinds{{{{3, 0, 0}, 0},
                                                              {{3, 3, 0}, 0},
                                                              {{3, 3, 6}, 0},
                                                              {{3, 0, 6}, cudaArrayLayered},
                                                              {{3, 3, 6}, cudaArrayLayered},
                                                              {{3, 3, 6}, cudaArrayCubemap}}};
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    const auto [size, flags] = kinds[kind];
    const dim3 block(size.width, std::max<size_t>(size.height, 1), std::max<size_t>(size.depth, 1));
    Floats values = counting(block.x * block.y * block.z);
    cudaMemcpy3DParms copy{};
    copy.srcArray = makeArray(values, size, flags | cudaArraySurfaceLoadStore);
    addHundred<<<1, block>>>(makeSurface(copy.srcArray), kind);
    copy.dstPtr = {values.data(), block.x * sizeof(float), block.x, block.y};
    copy.extent = {block.x, block.y, block.z};
    copy.kind = cudaMemcpyDeviceToHost;
    CHECK_OK(cudaMemcpy3D(&copy));
    CHECK_EQ(values, counting(values.size(), 100));
  }
}

TEST_CASE(surfaceDataSizes) {
  checkSwapRows<signed char>();
  checkSwapRows<uchar2>();
  checkSwapRows<char4>();
  checkSwapRows<short>();
  checkSwapRows<ushort4>();
  checkSwapRows<int2>();
  checkSwapRows<uint4>();
}

TEST_CASE(surfaceEdges) {
  cudaArray_t array = makeArray<int>({1, 2, 3, 4}, {2, 2}, cudaArraySurfaceLoadStore);
  const DeviceArray<int> out(3);
  passEdges<<<1, 1>>>(makeSurface(array), out.get());
  CHECK_EQ(out.toHost(), (std::vector{1, 4, 0}));
  CHECK_EQ(rowsOf<int>(array, 2, 2), (std::vector{1, -2, 3, 4}));
  writeAt<<<1, 1>>>(makeSurface(array), 8);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

TEST_CASE(misalignedSurfaceAccess) {
  writeAt<<<1, 1>>>(makeSurface(makeArray<int>({1, 2}, {2, 1}, cudaArraySurfaceLoadStore)), 1);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
}

TEST_CASE(surfaceReductionsAndFormattedStores) {
  cudaArray_t sums = makeArray(std::vector<int>(5), {5}, cudaArraySurfaceLoadStore);
  reduceInto<<<3, 40>>>(makeSurface(sums));
  CHECK_EQ(rowsOf<int>(sums, 5, 1), (std::vector{3 * 380, -10, -1, 29, 63}));
  cudaArray_t colors = makeArray(std::vector<unsigned>(2), {2}, cudaArraySurfaceLoadStore,
                                 cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized8X4>());
  storeFormatted<<<1, 1>>>(makeSurface(colors));
  CHECK_EQ(rowsOf<unsigned char>(colors, 8, 1), (std::vector<unsigned char>{0, 0, 0, 0, 51, 0, 255, 153}));
}
