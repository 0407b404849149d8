// CUDA arrays, and the copies that only they have.
#include <algorithm>
#include <optional>

#include "runtime/channels.hpp"
#include "runtime/copies.hpp"
#include "support/numbers.hpp"

using namespace nogpu::runtime;

namespace {

CUDA_ARRAY3D_DESCRIPTOR describeArray(const cudaChannelFormatDesc* channels, cudaExtent extent,
                                      unsigned flags) {
  const DriverFormat format = driverFormat(deref(channels));
  return {extent.width, extent.height, extent.depth, format.name, format.channels, flags};
}

// One side of a copy: a place in an array, with x in bytes, or else linear memory.
struct Side {
  cudaArray_t array = nullptr;
  size_t x = 0;
  size_t y = 0;
  const void* pointer = nullptr;
  size_t pitch = 0;
};

Side inArray(cudaArray_const_t array, size_t x, size_t y) { return {const_cast<cudaArray_t>(array), x, y}; }
Side inMemory(const void* pointer, size_t pitch = 0) { return {.pointer = pointer, .pitch = pitch}; }

// A copy with no stream is synchronous.
using Stream = std::optional<cudaStream_t>;

void copyRows(const Side& to, const Side& from, size_t width, size_t height, cudaMemcpyKind kind,
              Stream stream) {
  for (const Side* side : {&to, &from})
    require(side->pointer == nullptr || side->pitch >= width || height <= 1, cudaErrorInvalidPitchValue);
  // That description counts elements, so the measures in bytes go in afterwards.
  CUDA_MEMCPY3D copy = describeCopy({from.array,
                                     {0, from.y, 0},
                                     {as<void*>(from.pointer), from.pitch},
                                     to.array,
                                     {0, to.y, 0},
                                     {as<void*>(to.pointer), to.pitch},
                                     {std::min<size_t>(width, 1), height, 1},
                                     kind});
  copy.WidthInBytes = width;
  copy.srcXInBytes = from.x;
  copy.dstXInBytes = to.x;
  check(stream ? cuMemcpy3DAsync(&copy, *stream) : cuMemcpy3D(&copy));
}

cudaError_t copy2D(const Side& to, const Side& from, size_t width, size_t height, cudaMemcpyKind kind,
                   Stream stream = {}) {
  return entry([&] { copyRows(to, from, width, height, kind, stream); });
}

// The length of an array's rows, which must hold `count` bytes from that place on. 0 for linear memory.
size_t rowBytesFor(const Side& side, size_t count) {
  if (side.array == nullptr) return 0;
  const CUDA_ARRAY3D_DESCRIPTOR shape = shapeOf(side.array);
  const auto format = formatOf(side.array).texel();
  const size_t rowBytes = nogpu::divideRoundingUp(shape.Width, format.elementWidth()) * format.elementBytes();
  const size_t rows = nogpu::divideRoundingUp(std::max<size_t>(shape.Height, 1), format.elementWidth());
  require(side.x < rowBytes && side.y < rows && count <= ((rows - side.y) * rowBytes) - side.x);
  return rowBytes;
}

void advance(Side& side, size_t rowBytes, size_t bytes) {
  if (side.array == nullptr) {
    side.pointer = static_cast<const char*>(side.pointer) + bytes;
  } else {
    side.y += (side.x + bytes) / rowBytes;
    side.x = (side.x + bytes) % rowBytes;
  }
}

// The bytes run on from the end of each row to the start of the next.
cudaError_t copyRun(Side to, Side from, size_t count, cudaMemcpyKind kind, Stream stream = {}) {
  return entry([&] {
    const size_t toRow = rowBytesFor(to, count);
    const size_t fromRow = rowBytesFor(from, count);
    while (count > 0) {
      const size_t width =
          std::min({count, toRow != 0 ? toRow - to.x : count, fromRow != 0 ? fromRow - from.x : count});
      const bool wholeRows = (toRow == 0 || toRow == width) && (fromRow == 0 || fromRow == width);
      const size_t height = wholeRows ? count / width : 1;
      to.pitch = from.pitch = width;
      copyRows(to, from, width, height, kind, stream);
      advance(to, toRow, width * height);
      advance(from, fromRow, width * height);
      count -= width * height;
    }
  });
}

}  // namespace

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, cudaExtent extent,
                              unsigned flags) {
  return entry([&] {
    const CUDA_ARRAY3D_DESCRIPTOR shape = describeArray(channels, extent, flags);
    return call(cuArray3DCreate, array, &shape);
  });
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* mipmap, const cudaChannelFormatDesc* channels,
                                     cudaExtent extent, unsigned levels, unsigned flags) {
  return entry([&] {
    const CUDA_ARRAY3D_DESCRIPTOR shape = describeArray(channels, extent, flags);
    return call(cuMipmappedArrayCreate, mipmap, &shape, levels);
  });
}

cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* array, cudaMipmappedArray_const_t mipmap,
                                       unsigned level) {
  return forward(cuMipmappedArrayGetLevel, array, mipmap, level);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return entry([&] { return array == nullptr ? CUDA_SUCCESS : call(cuArrayDestroy, array); });
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t mipmap) {
  return entry([&] { return mipmap == nullptr ? CUDA_SUCCESS : call(cuMipmappedArrayDestroy, mipmap); });
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* channels, cudaExtent* extent, unsigned* flags,
                             cudaArray_t array) {
  return entry([&] {
    const CUDA_ARRAY3D_DESCRIPTOR shape = shapeOf(array);
    if (channels != nullptr) *channels = channelsOf({shape.Format, shape.NumChannels});
    if (extent != nullptr) *extent = {shape.Width, shape.Height, shape.Depth};
    if (flags != nullptr) *flags = shape.Flags;
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  return entry([&] { deref(channels) = channelsOf(formatOf(array)); });
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                size_t width, size_t height, cudaMemcpyKind kind) {
  return copy2D(inArray(to, x, y), inMemory(from, pitch), width, height, kind);
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                     size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy2D(inArray(to, x, y), inMemory(from, pitch), width, height, kind, stream);
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y,
                                  size_t width, size_t height, cudaMemcpyKind kind) {
  return copy2D(inMemory(to, pitch), inArray(from, x, y), width, height, kind);
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y,
                                       size_t width, size_t height, cudaMemcpyKind kind,
                                       cudaStream_t stream) {
  return copy2D(inMemory(to, pitch), inArray(from, x, y), width, height, kind, stream);
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t toX, size_t toY, cudaArray_const_t from,
                                     size_t fromX, size_t fromY, size_t width, size_t height,
                                     cudaMemcpyKind kind) {
  return copy2D(inArray(to, toX, toY), inArray(from, fromX, fromY), width, height, kind);
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t count,
                              cudaMemcpyKind kind) {
  return copyRun(inArray(to, x, y), inMemory(from), count, kind);
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t count,
                                   cudaMemcpyKind kind, cudaStream_t stream) {
  return copyRun(inArray(to, x, y), inMemory(from), count, kind, stream);
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t count,
                                cudaMemcpyKind kind) {
  return copyRun(inMemory(to), inArray(from, x, y), count, kind);
}

cudaError_t cudaMemcpyFromArrayAsync(void* to, cudaArray_const_t from, size_t x, size_t y, size_t count,
                                     cudaMemcpyKind kind, cudaStream_t stream) {
  return copyRun(inMemory(to), inArray(from, x, y), count, kind, stream);
}

cudaError_t cudaMemcpyArrayToArray(cudaArray_t to, size_t toX, size_t toY, cudaArray_const_t from,
                                   size_t fromX, size_t fromY, size_t count, cudaMemcpyKind kind) {
  return copyRun(inArray(to, toX, toY), inArray(from, fromX, fromY), count, kind);
}
