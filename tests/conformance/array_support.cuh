// CUDA arrays, as the tests of textures and of surfaces make and read them.
#pragma once

#include <algorithm>
#include <numeric>

#include "harness.cuh"

using Floats = std::vector<float>;

template <typename T>
void fill(cudaArray_t array, const std::vector<T>& texels, cudaExtent size) {
  size = {size.width, std::max<size_t>(size.height, 1), std::max<size_t>(size.depth, 1)};
  cudaMemcpy3DParms copy{};
  copy.srcPtr = {const_cast<T*>(texels.data()), size.width * sizeof(T), size.width, size.height};
  copy.dstArray = array;
  copy.extent = size;
  copy.kind = cudaMemcpyHostToDevice;
  CHECK_OK(cudaMemcpy3D(&copy));
}

template <typename T>
cudaArray_t makeArray(const std::vector<T>& texels, cudaExtent size, unsigned flags = 0,
                      cudaChannelFormatDesc channels = cudaCreateChannelDesc<T>()) {
  cudaArray_t array = nullptr;
  CHECK_OK(cudaMalloc3DArray(&array, &channels, size, flags));
  fill(array, texels, size);
  return array;
}

template <typename T>
std::vector<T> rowsOf(cudaArray_t array, size_t width, size_t height) {
  std::vector<T> texels(width * height);
  const size_t row = width * sizeof(T);
  CHECK_OK(cudaMemcpy2DFromArray(texels.data(), row, array, 0, 0, row, height, cudaMemcpyDeviceToHost));
  return texels;
}

inline cudaResourceDesc resourceOf(cudaArray_t array) {
  cudaResourceDesc resource{cudaResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}

inline cudaSurfaceObject_t makeSurface(cudaArray_t array) {
  const cudaResourceDesc resource = resourceOf(array);
  cudaSurfaceObject_t surface = 0;
  CHECK_OK(cudaCreateSurfaceObject(&surface, &resource));
  return surface;
}

inline std::vector<float> counting(size_t count, float first = 0) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}
