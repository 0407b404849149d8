#pragma once

#include "machine/texel_formats.hpp"
#include "runtime/entry.hpp"

// The runtime's channel descriptors, as the driver's formats.
namespace nogpu::runtime {

struct DriverFormat {
  CUarray_format name;
  unsigned channels;

  machine::TexelFormat texel() const { return *machine::findTexelFormat(name, channels); }
};

// Throws cudaErrorInvalidChannelDescriptor.
DriverFormat driverFormat(const cudaChannelFormatDesc& channels);
cudaChannelFormatDesc channelsOf(DriverFormat format);

CUDA_ARRAY3D_DESCRIPTOR shapeOf(cudaArray_const_t array);
DriverFormat formatOf(cudaArray_const_t array);

}  // namespace nogpu::runtime
