#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "image/image.hpp"

// The container and the attributes of a cubin. Its machine code is never read.
namespace nogpu::image {

// As the ELF header gives it, which does not tell sm_90a from sm_90.
machine::Target cubinTarget(std::string_view cubin);

struct CubinSymbol {
  std::string_view name;
  std::uint8_t type;
  std::uint8_t binding;
  std::uint8_t other;  // the visibility, and CUDA's own bits
  bool isDefined;

  bool isKernel() const;
};
// In the order of the cubin's table.
std::vector<CubinSymbol> cubinSymbols(std::string_view cubin);

bool definesFunction(std::string_view cubin, std::string_view name);
std::optional<KernelResources> cubinResources(std::string_view cubin, std::string_view kernel);

// The PTX files that a cubin was assembled and linked from, and what it was built for.
struct CubinSource {
  std::vector<std::string> ptx;
  machine::Target target;
  int registerLimit = 0;  // for a cubin whose own attributes do not show it; 0 if there is none
  std::string tile;       // bytecode, in the place of `ptx`
};

// A cubin with no code, to carry a source where nothing was assembled.
std::string emptyCubin(machine::Target target);

// Stores the source between the sections and a new copy of their table, where no ELF reader looks.
// A plain trailer would be lost, because a cubin in memory ends where its headers say.
std::string attachSource(std::string_view cubin, const CubinSource& source);
std::optional<CubinSource> attachedSource(std::string_view cubin);
// The cubin as it was before attachSource().
std::string detachSource(std::string_view cubin);

}  // namespace nogpu::image
