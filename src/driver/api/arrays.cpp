// CUDA arrays, and the copies that only they have.
#include <algorithm>
#include <bit>

#include "driver/array.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

CUDA_ARRAY3D_DESCRIPTOR halved(const Array& array) {
  const auto half = [](std::size_t size) { return size > 1 ? size / 2 : size; };
  CUDA_ARRAY3D_DESCRIPTOR shape = array.description;
  shape.Width = half(shape.Width);
  shape.Height = half(shape.Height);
  if (!array.isStack()) shape.Depth = half(shape.Depth);
  return shape;
}

// One side of a copy along an array's first row.
struct RowSide {
  CUmemorytype type;
  std::uint64_t address = 0;
  CUarray array = nullptr;
  std::size_t offset = 0;
};

RowSide inArray(CUarray array, std::size_t offset) { return {CU_MEMORYTYPE_ARRAY, 0, array, offset}; }
RowSide onHost(const void* pointer) { return {CU_MEMORYTYPE_HOST, device::toAddress(pointer)}; }
RowSide onDevice(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, address}; }

CUresult copyRow(RowSide to, RowSide from, std::size_t bytes, CallForm form = CallForm::Synchronous,
                 CUstream stream = nullptr) {
  const CUDA_MEMCPY3D description{.srcXInBytes = from.offset,
                                  .srcMemoryType = from.type,
                                  .srcHost = device::toPointer(from.address),
                                  .srcDevice = from.address,
                                  .srcArray = from.array,
                                  .dstXInBytes = to.offset,
                                  .dstMemoryType = to.type,
                                  .dstHost = device::toPointer(to.address),
                                  .dstDevice = to.address,
                                  .dstArray = to.array,
                                  .WidthInBytes = bytes,
                                  .Height = 1,
                                  .Depth = 1};
  return entry([&] { copy(healthyStream(stream), description, form); });
}

}  // namespace

CUresult cuArray3DCreate_v2(CUarray* handle, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return entry([&] {
    const auto context = healthyContext();
    require(handle != nullptr);
    checkArrayShape(deref(shape), false, context->device());
    const auto array = std::make_shared<Array>(*context, *shape, false);
    *handle = state().arrays.add(array, array->handle);
  });
}

CUresult cuArrayCreate_v2(CUarray* handle, const CUDA_ARRAY_DESCRIPTOR* shape) {
  return entry([&] {
    const CUDA_ARRAY3D_DESCRIPTOR full{deref(shape).Width, shape->Height, 0, shape->Format,
                                       shape->NumChannels};
    return cuArray3DCreate_v2(handle, &full);
  });
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray array) {
  return entry([&] { deref(shape) = state().arrays.get(array)->description; });
}

CUresult cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR* shape, CUarray array) {
  return entry([&] {
    const CUDA_ARRAY3D_DESCRIPTOR full = state().arrays.get(array)->description;
    require(full.Depth == 0);
    deref(shape) = {full.Width, full.Height, full.Format, full.NumChannels};
  });
}

CUresult cuArrayDestroy(CUarray handle) {
  return entry([&] {
    const auto array = state().arrays.get(handle);
    if (array->isLevel)
      fail(CUDA_ERROR_INVALID_VALUE, "a level of a mipmapped array is freed only with the rest");
    array->owner.context()->synchronize();
    state().arrays.remove(handle);
  });
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* handle, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                unsigned levels) {
  return entry([&] {
    const auto context = healthyContext();
    require(handle != nullptr);
    checkArrayShape(deref(shape), true, context->device());
    const auto mipmap = std::make_shared<MipmappedArray>(Owner(*context));
    levels = std::clamp<unsigned>(levels, 1,
                                  std::bit_width(std::max({shape->Width, shape->Height, shape->Depth})));
    while (mipmap->levels.size() < levels) {
      mipmap->levels.push_back(std::make_shared<Array>(
          *context, mipmap->levels.empty() ? *shape : halved(*mipmap->levels.back()), true));
    }
    for (const auto& level : mipmap->levels) state().arrays.add(level, level->handle);
    *handle = state().mipmappedArrays.add(mipmap);
  });
}

CUresult cuMipmappedArrayGetLevel(CUarray* array, CUmipmappedArray handle, unsigned level) {
  return entry([&] {
    const auto mipmap = state().mipmappedArrays.get(handle);
    require(level < mipmap->levels.size());
    deref(array) = mipmap->levels[level]->handle;
  });
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray handle) {
  return entry([&] {
    state().mipmappedArrays.get(handle)->owner.context()->synchronize();
    const auto mipmap = state().mipmappedArrays.remove(handle);
    for (const auto& level : mipmap->levels) state().arrays.discard(level->handle);
  });
}

CUresult cuMemcpyHtoA_v2(CUarray to, std::size_t offset, const void* from, std::size_t bytes) {
  return copyRow(inArray(to, offset), onHost(from), bytes);
}

CUresult cuMemcpyHtoAAsync_v2(CUarray to, std::size_t offset, const void* from, std::size_t bytes,
                              CUstream stream) {
  return copyRow(inArray(to, offset), onHost(from), bytes, CallForm::Asynchronous, stream);
}

CUresult cuMemcpyAtoH_v2(void* to, CUarray from, std::size_t offset, std::size_t bytes) {
  return copyRow(onHost(to), inArray(from, offset), bytes);
}

CUresult cuMemcpyAtoHAsync_v2(void* to, CUarray from, std::size_t offset, std::size_t bytes,
                              CUstream stream) {
  return copyRow(onHost(to), inArray(from, offset), bytes, CallForm::Asynchronous, stream);
}

CUresult cuMemcpyDtoA_v2(CUarray to, std::size_t offset, CUdeviceptr from, std::size_t bytes) {
  return copyRow(inArray(to, offset), onDevice(from), bytes);
}

CUresult cuMemcpyAtoD_v2(CUdeviceptr to, CUarray from, std::size_t offset, std::size_t bytes) {
  return copyRow(onDevice(to), inArray(from, offset), bytes);
}

CUresult cuMemcpyAtoA_v2(CUarray to, std::size_t toOffset, CUarray from, std::size_t fromOffset,
                         std::size_t bytes) {
  return copyRow(inArray(to, toOffset), inArray(from, fromOffset), bytes);
}
