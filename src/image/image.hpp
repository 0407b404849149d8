#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "machine/profiles.hpp"
#include "machine/target.hpp"

namespace nogpu::image {

// The code that one image offers to one GPU.
struct Selection {
  // One text per file. There are several after separate compilation, and none for an empty link stub.
  std::vector<std::string> ptx;
  // The cubin that a real GPU would run and that `ptx` stands for. Empty if the GPU would compile the PTX.
  std::string cubin;
  machine::Target cubinTarget;
  // The -maxrregcount that the fatbin records for compiling the PTX; 0 if there is none.
  int registerLimit = 0;
  // What `nogpu prune --host` stored beside it.
  std::vector<std::string> nativeCode;
  // Tile bytecode, in the place of `ptx`.
  std::string tile;
};

// `image` is what cuModuleLoadData takes: PTX text, Tile bytecode, a fatbin, a fatbin wrapper (linked ones
// too) or a cubin. `size` is given where it is known. Reads never leave mapped memory, even for a truncated
// image. Throws Error with the cause and the remedy: 200 damaged, 209 nothing that runs here, 222 PTX too
// new.
Selection select(const void* image, std::optional<std::size_t> size, const machine::GpuProfile& gpu,
                 const machine::DriverProfile& driver);

// A private copy of `image` that select() accepts, for callers that load it later than they receive it.
std::string copyImage(const void* image);

// The bytes of such an image. For a wrapper, those of its own fatbin.
std::string_view imageBytes(const void* image, std::optional<std::size_t> size);

// What NVIDIA's assembler gave a kernel.
struct KernelResources {
  int registers = 0;
  std::uint32_t stackBytes = 0;
};

// From the cubin's published attributes or else from the toolkit's ptxas, whose answer is kept in the cache.
// Empty if neither can tell.
std::optional<KernelResources> kernelResources(const Selection& code, std::string_view kernel,
                                               const machine::GpuProfile& gpu);

}  // namespace nogpu::image
