#pragma once

#include <cstdint>
#include <optional>

#include "abi/kernel_context.hpp"
#include "abi/textures.hpp"
#include "device/routines/warp_routines.hpp"
#include "device/texture/texture.hpp"

namespace nogpu::device {

// One instruction's operands, for the lanes that use one object.
struct TextureCall {
  abi::TextureAccess access;
  std::uint32_t lanes;
  std::uint32_t* words;
  unsigned groupSize;

  std::uint32_t* result(unsigned index) const { return words + (index * groupSize); }
  const std::uint32_t* handles() const { return result(abi::kTextureResultWords); }
  // Counts from the word after the handle.
  const std::uint32_t* input(unsigned index) const { return result(abi::kTextureResultWords + 1 + index); }
};

struct TextureFault {
  unsigned lane;
  CUresult code;
  const char* what;
};

// abi::Calls::texture. It runs on the kernel's fiber, so it neither allocates nor throws.
std::optional<TextureFault> accessTexture(abi::KernelContext& context, unsigned site, TextureCall call);

// Its parts.
void sampleTexture(VectorLevel level, const Texture& texture, const TextureCall& call);
std::optional<TextureFault> accessSurface(const Texture& surface, const TextureCall& call);
std::uint32_t queryTexture(const Texture& texture, abi::TextureQuery query, std::int32_t level);

}  // namespace nogpu::device
