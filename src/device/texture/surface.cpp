// Loads, stores and reductions on surfaces.

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>

#include "device/exec/set_bits.hpp"
#include "device/texture/access.hpp"

namespace nogpu::device {
namespace {

using abi::TextureOp;
using machine::TexelEncoding;
using Data = std::array<std::uint32_t, abi::kTextureResultWords>;

std::uint32_t encodeChannel(const machine::TexelFormat& format, unsigned bits, std::uint32_t word) {
  const auto number = std::bit_cast<float>(word);
  if (bits == 32) return word;
  if (format.encoding == TexelEncoding::Float)
    return std::bit_cast<std::uint16_t>(static_cast<_Float16>(number));
  const std::int32_t most = (1 << (format.isSigned ? bits - 1 : bits)) - 1;
  if (format.normalized) {
    return std::isnan(number) ? 0
                              : std::lrint(std::clamp(number, format.isSigned ? -1.0F : 0.0F, 1.0F) * most);
  }
  return format.isSigned ? std::clamp<std::int32_t>(word, -most - 1, most)
                         : std::min<std::uint32_t>(word, most);
}

Data encodeTexel(const machine::TexelFormat& format, const Data& channels) {
  Data texel{};
  for (unsigned channel = 0; channel < format.channels; ++channel) {
    const unsigned position = channel * format.channelBits;
    const unsigned bits = std::min(format.channelBits, 32 - (position % 32));
    const std::uint32_t code = encodeChannel(format, bits, channels[channel]) & (~0U >> (32 - bits));
    texel[position / 32] |= code << (position % 32);
  }
  return texel;
}

template <typename Integer>
void reduceAs(abi::SurfaceReduction reduction, std::byte* place, const Data& data) {
  Integer value = 0;
  std::memcpy(&value, data.data(), sizeof value);
  auto* target = reinterpret_cast<Integer*>(place);
  switch (reduction) {
    case abi::SurfaceReduction::Add:
      __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
      break;
    case abi::SurfaceReduction::Min:
      __atomic_fetch_min(target, value, __ATOMIC_RELAXED);
      break;
    case abi::SurfaceReduction::Max:
      __atomic_fetch_max(target, value, __ATOMIC_RELAXED);
      break;
    case abi::SurfaceReduction::And:
      __atomic_fetch_and(target, value, __ATOMIC_RELAXED);
      break;
    case abi::SurfaceReduction::Or:
      __atomic_fetch_or(target, value, __ATOMIC_RELAXED);
      break;
  }
}

void reduce(const Texture& surface, abi::TextureAccess access, std::byte* place, const Data& data) {
  const bool isSigned = access.bySample != 0 ? surface.format.isSigned : access.isSigned != 0;
  const auto narrow = isSigned ? reduceAs<std::int32_t> : reduceAs<std::uint32_t>;
  const auto wide = isSigned ? reduceAs<std::int64_t> : reduceAs<std::uint64_t>;
  (access.sizeLog2 == 2 ? narrow : wide)(access.reduction, place, data);
}

// Null if the place is out of range and cannot be clamped.
std::byte* locate(const Texture& surface, const TextureCall& call, unsigned lane, unsigned sizeLog2) {
  const abi::TextureAccess access = call.access;
  const TextureLevel& level = surface.levels.front();
  std::array<std::int32_t, 3> place{};
  for (unsigned axis = 0; axis < access.coordinates; ++axis)
    place[axis] = call.input(access.layered + axis)[lane];
  if (access.bySample == 0) place[0] >>= sizeLog2;
  if (access.layered != 0) place[2] = std::min<std::uint32_t>(call.input(0)[lane], INT32_MAX);
  const std::uint32_t slices = std::max(surface.layers, 1U) * (surface.cubemap ? kCubeFaces : level.size[2]);
  const std::array<std::uint32_t, 3> size{level.rowPitch >> sizeLog2, level.rowsPerSlice, slices};
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (static_cast<std::uint32_t>(place[axis]) < size[axis]) continue;
    if (access.outOfRange != abi::OutOfRange::Clamp || size[axis] == 0) return nullptr;
    place[axis] = place[axis] < 0 ? 0 : size[axis] - 1;
  }
  const std::uint64_t row = place[1] + (std::uint64_t{level.rowsPerSlice} * place[2]);
  return level.bytes + (row * level.rowPitch) + (place[0] << sizeLog2);
}

template <unsigned SizeLog2>
std::optional<TextureFault> accessBy(const Texture& surface, const TextureCall& call) {
  constexpr unsigned kBytes = 1U << SizeLog2;
  const abi::TextureAccess access = call.access;
  const unsigned dataWords = std::max(1U, (1U << access.sizeLog2) / 4);
  for (const unsigned lane : SetBits(call.lanes)) {
    if (access.bySample == 0 && call.input(access.layered)[lane] % kBytes != 0) {
      return TextureFault{lane, CUDA_ERROR_MISALIGNED_ADDRESS,
                          "a surface's x coordinate counts bytes, and is not a multiple of the data's size"};
    }
    std::byte* place = locate(surface, call, lane, SizeLog2);
    if (place == nullptr && access.outOfRange == abi::OutOfRange::Trap)
      return TextureFault{lane, CUDA_ERROR_ILLEGAL_ADDRESS, "the coordinates are outside the surface"};
    Data data{};
    if (access.op == TextureOp::Load) {
      if (place != nullptr) std::memcpy(data.data(), place, kBytes);
      for (unsigned word = 0; word < dataWords; ++word) call.result(word)[lane] = data[word];
    } else if (place != nullptr) {
      for (unsigned word = 0; word < dataWords; ++word)
        data[word] = call.input(access.layered + access.coordinates + word)[lane];
      if (access.op == TextureOp::StoreFormatted) data = encodeTexel(surface.format, data);
      if (access.op == TextureOp::Reduce) {
        reduce(surface, access, place, data);
      } else {
        std::memcpy(place, data.data(), kBytes);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<TextureFault> accessSurface(const Texture& surface, const TextureCall& call) {
  constexpr std::array kBySize{accessBy<0>, accessBy<1>, accessBy<2>, accessBy<3>, accessBy<4>};
  const bool wholeTexels = call.access.op == TextureOp::StoreFormatted;
  return kBySize[wholeTexels ? std::countr_zero(surface.format.elementBytes()) : call.access.sizeLog2](
      surface, call);
}

}  // namespace nogpu::device
