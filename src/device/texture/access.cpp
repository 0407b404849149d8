#include "device/texture/access.hpp"

#include <bit>

#include "device/exec/set_bits.hpp"

namespace nogpu::device {
namespace {

using abi::TextureOp;

const char* misuseOf(const Texture* texture, abi::TextureAccess access, const std::byte* window) {
  const bool wantsSurface = access.op >= TextureOp::QuerySurface;
  if (texture == nullptr || texture->isSurface != wantsSurface) {
    return wantsSurface ? "the handle is not that of a live surface object"
                        : "the handle is not that of a live texture object";
  }
  if (texture->window != window) return "the texture or surface object belongs to another device";
  if (texture->array && texture->array->expired()) return "the array behind the object has been freed";
  if (access.cubemap != 0 && !texture->cubemap) return "a cubemap fetch from a texture that is not a cubemap";
  return nullptr;
}

std::uint32_t lanesWith(std::uint32_t handle, const TextureCall& call) {
  std::uint32_t differences = 0;
  for (unsigned lane = 0; lane < call.groupSize; ++lane) differences |= call.handles()[lane] ^ handle;
  if (differences == 0) return call.lanes;
  std::uint32_t alike = 0;
  for (const unsigned lane : SetBits(call.lanes)) alike |= call.handles()[lane] == handle ? 1U << lane : 0;
  return alike;
}

std::optional<TextureFault> run(const Texture& texture, const TextureCall& call) {
  switch (call.access.op) {
    case TextureOp::Fetch:
    case TextureOp::Gather:
      sampleTexture(hostVectorLevel(), texture, call);
      return std::nullopt;
    case TextureOp::Query:
    case TextureOp::QuerySurface:
      for (const unsigned lane : SetBits(call.lanes))
        call.result(0)[lane] = queryTexture(texture, call.access.query, call.input(0)[lane]);
      return std::nullopt;
    default:
      return accessSurface(texture, call);
  }
}

}  // namespace

std::optional<TextureFault> accessTexture(abi::KernelContext& context, unsigned site, TextureCall call) {
  while (call.lanes != 0) {
    const unsigned first = std::countr_zero(call.lanes);
    const std::uint32_t handle = call.handles()[first];
    const Texture* texture = PublishedTexture::find(handle);
    TextureCall part = call;
    part.lanes = lanesWith(handle, call);
    call.lanes &= ~part.lanes;
    if (const char* misuse = misuseOf(texture, call.access, context.window)) {
      if (call.access.query != abi::TextureQuery::Exists)
        return TextureFault{first, CUDA_ERROR_ILLEGAL_ADDRESS, misuse};
      for (const unsigned lane : SetBits(part.lanes)) call.result(0)[lane] = 0;
      continue;
    }
    // If linear memory has been freed, the fault is then explained like that of a plain load.
    context.access.tag = {.site = site};
    context.access.lanes = part.lanes;
    context.access.base = texture->address;
    if (const auto fault = run(*texture, part)) return fault;
  }
  return std::nullopt;
}

}  // namespace nogpu::device
