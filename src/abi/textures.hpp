#pragma once

// Texture and surface instructions, which the device layer runs for all the active lanes of a group at once.

#include <cstdint>

namespace nogpu::abi {

// The words are [index][lane of the group]. The results come first, and then the inputs: the object's handle,
// and those that each operation lists.
inline constexpr unsigned kTextureResultWords = 4;

// A place is the layer, if there is one, and then the coordinates.
enum class TextureOp : std::uint32_t {
  Fetch,           // place, the level or both gradients, offsets
  Gather,          // place, offsets
  Query,           // level
  QuerySurface,    // level, which is 0
  Load,            // place
  Store,           // place, data
  StoreFormatted,  // place, channels
  Reduce,          // place, data
};

enum class LevelChoice : std::uint32_t { Base, Given, FromGradients };
enum class OutOfRange : std::uint32_t { Trap, Clamp, Zero };
// Min and Max take their sign from TextureAccess::isSigned, or from the format if it is bySample.
enum class SurfaceReduction : std::uint32_t { Add, Min, Max, And, Or };

enum class TextureQuery : std::uint32_t {
  Width,
  Height,
  Depth,
  ChannelType,
  ChannelOrder,
  NormalizedCoordinates,
  ForcesUnnormalized,
  Filter,
  AddressModeX,
  AddressModeY,
  AddressModeZ,
  Layers,
  Levels,
  Samples,
  IsLinear,
  Exists,  // the only one that a wrong handle does not make a fault
};

struct TextureAccess {
  TextureOp op : 3;
  std::uint32_t coordinates : 2;  // 3 for a cubemap
  std::uint32_t layered : 1;
  std::uint32_t cubemap : 1;
  std::uint32_t integerCoordinates : 1;
  LevelChoice level : 2;
  std::uint32_t hasOffsets : 1;
  std::uint32_t channel : 2;  // that Gather reads
  TextureQuery query : 4;
  OutOfRange outOfRange : 2;
  std::uint32_t sizeLog2 : 3;  // of a surface operation's data
  std::uint32_t bySample : 1;  // x does not count bytes
  SurfaceReduction reduction : 3;
  std::uint32_t isSigned : 6;
};

}  // namespace nogpu::abi
