#pragma once

#include <memory>
#include <vector>

#include "driver/owner.hpp"
#include "driver/transfer.hpp"
#include "machine/texel_formats.hpp"

namespace nogpu::driver {

// A CUDA array: device memory with packed rows and slices.
struct Array {
  Array(Context& context, const CUDA_ARRAY3D_DESCRIPTOR& shape, bool ofMipmap);
  ~Array();
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  bool has(unsigned flag) const { return (description.Flags & flag) != 0; }
  // Whether the depth counts layers or faces.
  bool isStack() const { return has(CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP); }

  CUarray_st* const handle = newHandle<CUarray>();
  const Owner owner;
  const CUDA_ARRAY3D_DESCRIPTOR description;
  const machine::TexelFormat format;
  const bool isLevel;
  const device::Extent extent;  // in bytes, and rows of elements
  const std::shared_ptr<device::Allocation> memory;
};

struct MipmappedArray {
  const Owner owner;
  std::vector<std::shared_ptr<Array>> levels;
};

// Throws Error 1, or 801 for a format that nogpu lacks.
machine::TexelFormat texelFormat(CUarray_format name, unsigned channels);

// Throws unless the device can hold an array of that shape.
void checkArrayShape(const CUDA_ARRAY3D_DESCRIPTOR& shape, bool mipmapped, CUdevice device);

// Part of an array as one side of a copy. Throws unless the array holds all of it.
Operand arrayOperand(CUarray handle, std::uint64_t xBytes, std::uint64_t y, std::uint64_t z,
                     device::Extent extent);

}  // namespace nogpu::driver
