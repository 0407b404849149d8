#include "device/texture/bptc.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

namespace nogpu::device {
namespace {

// For each partition: the subset of each texel, in one bit or two, and a mask of the subsets' anchors.
constexpr std::array<std::uint16_t, 64> kTwoSubsets{
    0xCCCC, 0x8888, 0xEEEE, 0xECC8, 0xC880, 0xFEEC, 0xFEC8, 0xEC80, 0xC800, 0xFFEC, 0xFE80, 0xE800, 0xFFE8,
    0xFF00, 0xFFF0, 0xF000, 0xF710, 0x008E, 0x7100, 0x08CE, 0x008C, 0x7310, 0x3100, 0x8CCE, 0x088C, 0x3110,
    0x6666, 0x366C, 0x17E8, 0x0FF0, 0x718E, 0x399C, 0xAAAA, 0xF0F0, 0x5A5A, 0x33CC, 0x3C3C, 0x55AA, 0x9696,
    0xA55A, 0x73CE, 0x13C8, 0x324C, 0x3BDC, 0x6996, 0xC33C, 0x9966, 0x0660, 0x0272, 0x04E4, 0x4E40, 0x2720,
    0xC936, 0x936C, 0x39C6, 0x639C, 0x9336, 0x9CC6, 0x817E, 0xE718, 0xCCF0, 0x0FCC, 0x7744, 0xEE22};
constexpr std::array<std::uint16_t, 64> kTwoAnchors{
    0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001,
    0x8001, 0x8001, 0x8001, 0x8001, 0x0005, 0x0101, 0x0005, 0x0005, 0x0101, 0x0101, 0x8001, 0x0005, 0x0101,
    0x0005, 0x0005, 0x0101, 0x0101, 0x0005, 0x0005, 0x8001, 0x8001, 0x0041, 0x0101, 0x0005, 0x0101, 0x8001,
    0x8001, 0x0005, 0x0101, 0x0005, 0x0005, 0x0005, 0x8001, 0x8001, 0x0041, 0x0041, 0x0005, 0x0041, 0x0101,
    0x8001, 0x8001, 0x0005, 0x0005, 0x8001, 0x8001, 0x8001, 0x8001, 0x8001, 0x0005, 0x0005, 0x8001};
constexpr std::array<std::uint32_t, 64> kThreeSubsets{
    0xAA685050, 0x6A5A5040, 0x5A5A4200, 0x5450A0A8, 0xA5A50000, 0xA0A05050, 0x5555A0A0, 0x5A5A5050,
    0xAA550000, 0xAA555500, 0xAAAA5500, 0x90909090, 0x94949494, 0xA4A4A4A4, 0xA9A59450, 0x2A0A4250,
    0xA5945040, 0x0A425054, 0xA5A5A500, 0x55A0A0A0, 0xA8A85454, 0x6A6A4040, 0xA4A45000, 0x1A1A0500,
    0x0050A4A4, 0xAAA59090, 0x14696914, 0x69691400, 0xA08585A0, 0xAA821414, 0x50A4A450, 0x6A5A0200,
    0xA9A58000, 0x5090A0A8, 0xA8A09050, 0x24242424, 0x00AA5500, 0x24924924, 0x24499224, 0x50A50A50,
    0x500AA550, 0xAAAA4444, 0x66660000, 0xA5A0A5A0, 0x50A050A0, 0x69286928, 0x44AAAA44, 0x66666600,
    0xAA444444, 0x54A854A8, 0x95809580, 0x96969600, 0xA85454A8, 0x80959580, 0xAA141414, 0x96960000,
    0xAAAA1414, 0xA05050A0, 0xA0A5A5A0, 0x96000000, 0x40804080, 0xA9A8A9A8, 0xAAAAAA44, 0x2A4A5254};
constexpr std::array<std::uint16_t, 64> kThreeAnchors{
    0x8009, 0x0109, 0x8101, 0x8009, 0x8101, 0x8009, 0x8009, 0x8101, 0x8101, 0x8101, 0x8041, 0x8041, 0x8041,
    0x8021, 0x8009, 0x0109, 0x8009, 0x0109, 0x8101, 0x8009, 0x8009, 0x0109, 0x8041, 0x0501, 0x0029, 0x8101,
    0x0141, 0x0441, 0x8101, 0x8021, 0x8401, 0x8101, 0x8101, 0x8009, 0x8009, 0x0421, 0x0441, 0x0501, 0x0301,
    0x8401, 0x8041, 0x8009, 0x8101, 0x8021, 0x8009, 0x8041, 0x8041, 0x8101, 0x8009, 0x8009, 0x8021, 0x8021,
    0x8021, 0x8101, 0x8021, 0x8401, 0x8021, 0x8401, 0x8101, 0xA001, 0x8009, 0x9001, 0x8009, 0x0109};

class BitReader {
 public:
  explicit BitReader(const std::byte* block) { std::memcpy(&bits_, block, sizeof bits_); }

  unsigned peek(unsigned skipped, unsigned count) const { return (bits_ >> skipped) & ((1U << count) - 1); }
  void skip(unsigned count) { bits_ >>= count; }
  unsigned take(unsigned count) {
    const unsigned value = peek(0, count);
    skip(count);
    return value;
  }

 private:
  unsigned __int128 bits_ = 0;
};

struct Partition {
  unsigned subset = 0;  // of the texel being decoded
  unsigned anchors = 1;
};

Partition partitionOf(unsigned subsets, unsigned number, unsigned texel) {
  if (subsets == 1) return {};
  if (subsets == 2) return {(kTwoSubsets[number] >> texel) & 1U, kTwoAnchors[number]};
  return {(kThreeSubsets[number] >> (2 * texel)) & 3U, kThreeAnchors[number]};
}

// Takes a whole table of indexes, in which an anchor's has one bit fewer. Gives the texel's weight in 64ths.
int takeWeight(BitReader& reader, unsigned bits, unsigned anchors, unsigned texel) {
  const unsigned before = (texel * bits) - std::popcount(anchors & ((1U << texel) - 1));
  const unsigned index = reader.peek(before, bits - ((anchors >> texel) & 1));
  reader.skip((16 * bits) - std::popcount(anchors));
  const unsigned last = (1U << bits) - 1;
  return static_cast<int>(((64 * index) + (last / 2)) / last);
}

int interpolate(int from, int to, int weight) { return ((from * (64 - weight)) + (to * weight) + 32) >> 6; }

struct Bc7Mode {
  unsigned subsets, partitionBits, rotationBits, selectionBits, colorBits, alphaBits;
  unsigned endsPerLowBit;  // how many ends share one further, lowest bit, or 0
  unsigned indexBits, secondIndexBits;
};

// clang-format off
constexpr auto kBc7Modes = std::to_array<Bc7Mode>({
  {3, 4, 0, 0, 4, 0, 1, 3, 0},
  {2, 6, 0, 0, 6, 0, 2, 3, 0},
  {3, 6, 0, 0, 5, 0, 0, 2, 0},
  {2, 6, 0, 0, 7, 0, 1, 2, 0},
  {1, 0, 2, 1, 5, 6, 0, 2, 3},
  {1, 0, 2, 0, 7, 8, 0, 2, 2},
  {1, 0, 0, 0, 7, 7, 1, 4, 0},
  {2, 6, 0, 0, 5, 5, 1, 2, 0},
});

struct Bc6Mode {
  unsigned code;
  unsigned endBits;
  std::array<unsigned, 3> laterBits;  // of the ends after the first; if fewer, they are differences from it
  // The fields in the order of their bits. Each is a channel, an end, and its first and last bit in hexadecimal.
  std::string_view fields;
};

constexpr auto kBc6Modes = std::to_array<Bc6Mode>({
  {0b00,    10, {5, 5, 5},    "g244 b244 b344 r009 g009 b009 r104 g344 g203 g104 b300 g303 b104 b311 b203 r204 b322 r304 b333"},
  {0b01,    7,  {6, 6, 6},    "g255 g345 r006 b301 b244 g006 b255 b322 g244 b006 b333 b354 r105 g203 g105 g303 b105 b203 r205 r305"},
  {0b00010, 11, {5, 4, 4},    "r009 g009 b009 r104 r0aa g203 g103 g0aa b300 g303 b103 b0aa b311 b203 r204 b322 r304 b333"},
  {0b00110, 11, {4, 5, 4},    "r009 g009 b009 r103 r0aa g344 g203 g104 g0aa g303 b103 b0aa b311 b203 r203 b300 b322 r303 g244 b333"},
  {0b01010, 11, {4, 4, 5},    "r009 g009 b009 r103 r0aa b244 g203 g103 g0aa b300 g303 b104 b0aa b203 r203 b312 r303 b343"},
  {0b01110, 9,  {5, 5, 5},    "r008 b244 g008 g244 b008 b344 r104 g344 g203 g104 b300 g303 b104 b311 b203 r204 b322 r304 b333"},
  {0b10010, 8,  {6, 5, 5},    "r007 g344 b244 g007 b322 g244 b007 b334 r105 g203 g104 b300 g303 b104 b311 b203 r205 r305"},
  {0b10110, 8,  {5, 6, 5},    "r007 b300 b244 g007 g254 b007 g355 b344 r104 g344 g203 g105 g303 b104 b311 b203 r204 b322 r304 b333"},
  {0b11010, 8,  {5, 5, 6},    "r007 b311 b244 g007 b255 g244 b007 b354 r104 g344 g203 g104 b300 g303 b105 b203 r204 b322 r304 b333"},
  {0b11110, 6,  {6, 6, 6},    "r005 g344 b301 b244 g005 g255 b255 b322 g244 b005 g355 b333 b354 r105 g203 g105 g303 b105 b203 r205 r305"},
  {0b00011, 10, {10, 10, 10}, "r009 g009 b009 r109 g109 b109"},
  {0b00111, 11, {9, 9, 9},    "r009 g009 b009 r108 r0aa g108 g0aa b108 b0aa"},
  {0b01011, 12, {8, 8, 8},    "r009 g009 b009 r107 r0ba g107 g0ba b107 b0ba"},
  {0b01111, 16, {4, 4, 4},    "r009 g009 b009 r103 r0fa g103 g0fa b103 b0fa"},
});
// clang-format on

using Bc6Ends = std::array<std::array<int, 4>, 3>;  // by channel

Bc6Ends takeEnds(BitReader& reader, std::string_view fields) {
  const auto digit = [](char hex) { return hex <= '9' ? hex - '0' : hex - 'a' + 10; };
  Bc6Ends ends{};
  for (std::size_t at = 0; at < fields.size(); at += 5) {
    int& end = ends[std::string_view("rgb").find(fields[at])][digit(fields[at + 1])];
    const int first = digit(fields[at + 2]);
    const int last = digit(fields[at + 3]);
    if (first <= last) end |= static_cast<int>(reader.take(last - first + 1) << first);
    for (int bit = first; first > last && bit >= last; --bit) end |= static_cast<int>(reader.take(1) << bit);
  }
  return ends;
}

int signExtended(int value, unsigned bits) { return (value << (32 - bits)) >> (32 - bits); }

// To 16 bits, of which one may be the sign.
int unquantize(int value, unsigned bits, bool isSigned) {
  if (isSigned) value = signExtended(value, bits);
  if (bits == 16 || value == 0) return value;
  const unsigned sign = isSigned ? 1 : 0;
  const int magnitude = std::abs(value) >= (1 << (bits - sign)) - 1
                            ? 0xFFFF >> sign
                            : ((2 * std::abs(value)) + 1) << (15 - bits);
  return value < 0 ? -magnitude : magnitude;
}

}  // namespace

std::array<std::uint16_t, 3> halvesOfBc6(const std::byte* block, unsigned index, bool isSigned) {
  BitReader reader(block);
  const unsigned code = reader.take(reader.peek(0, 2) < 2 ? 2 : 5);
  const auto* mode = std::ranges::find(kBc6Modes, code, &Bc6Mode::code);
  if (mode == kBc6Modes.end()) return {};
  const bool hasOneSubset = code % 4 == 3;
  const Bc6Ends ends = takeEnds(reader, mode->fields);
  const Partition partition = hasOneSubset ? Partition{} : partitionOf(2, reader.take(5), index);
  const int weight = takeWeight(reader, hasOneSubset ? 4 : 3, partition.anchors, index);
  std::array<std::uint16_t, 3> halves{};
  for (unsigned channel = 0; channel < 3; ++channel) {
    const auto end = [&](unsigned which) {
      int value = ends[channel][which];
      if (which != 0 && mode->laterBits[channel] < mode->endBits)
        value =
            (ends[channel][0] + signExtended(value, mode->laterBits[channel])) & ((1 << mode->endBits) - 1);
      return unquantize(value, mode->endBits, isSigned);
    };
    const int value = interpolate(end(2 * partition.subset), end((2 * partition.subset) + 1), weight);
    const int magnitude = (std::abs(value) * 31) >> (isSigned ? 5 : 6);
    halves[channel] = magnitude | (value < 0 && magnitude != 0 ? 0x8000 : 0);
  }
  return halves;
}

std::array<std::uint8_t, 4> bytesOfBc7(const std::byte* block, unsigned index) {
  BitReader reader(block);
  const unsigned number = std::countr_zero(reader.peek(0, 8));
  if (number >= kBc7Modes.size()) return {};
  reader.skip(number + 1);
  const Bc7Mode& mode = kBc7Modes[number];
  const Partition partition = partitionOf(mode.subsets, reader.take(mode.partitionBits), index);
  const unsigned rotation = reader.take(mode.rotationBits);
  const bool swapsIndexes = reader.take(mode.selectionBits) != 0;

  const unsigned endCount = 2 * mode.subsets;
  const BitReader ends = reader;
  reader.skip(endCount * ((3 * mode.colorBits) + mode.alphaBits));
  const BitReader lowBits = reader;
  if (mode.endsPerLowBit != 0) reader.skip(endCount / mode.endsPerLowBit);
  int colorWeight = takeWeight(reader, mode.indexBits, partition.anchors, index);
  int alphaWeight =
      mode.secondIndexBits == 0 ? colorWeight : takeWeight(reader, mode.secondIndexBits, 1, index);
  if (swapsIndexes) std::swap(colorWeight, alphaWeight);

  const auto end = [&](unsigned channel, unsigned which) -> int {
    unsigned bits = channel < 3 ? mode.colorBits : mode.alphaBits;
    if (bits == 0) return 0xFF;
    unsigned value = ends.peek((channel * endCount * mode.colorBits) + (which * bits), bits);
    if (mode.endsPerLowBit != 0) {
      value = (value << 1) | lowBits.peek(which / mode.endsPerLowBit, 1);
      ++bits;
    }
    return static_cast<int>((value << (8 - bits)) | (value >> ((2 * bits) - 8)));
  };
  std::array<std::uint8_t, 4> color{};
  for (unsigned channel = 0; channel < 4; ++channel) {
    color[channel] = interpolate(end(channel, 2 * partition.subset), end(channel, (2 * partition.subset) + 1),
                                 channel < 3 ? colorWeight : alphaWeight);
  }
  if (rotation != 0) std::swap(color[rotation - 1], color[3]);
  return color;
}

}  // namespace nogpu::device
