#include "device/async/tensor_box.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "device/async/reductions.hpp"
#include "device/async/tensor_map.hpp"
#include "support/error.hpp"

namespace nogpu::device {
namespace {

using abi::CopyElement;
using abi::TensorKind;
using abi::TensorWalk;

constexpr CUresult kMisuse = CUDA_ERROR_ILLEGAL_INSTRUCTION;
constexpr unsigned kSharedAlignment = 128;
// Repeated, it is a NaN in every format.
constexpr std::uint16_t kNanFill = 0x7FF7;

TensorKind kindFor(TensorWalk walk) {
  if (walk >= TensorWalk::AlongWidth) return TensorKind::WideIm2col;
  return walk == TensorWalk::Im2col ? TensorKind::Im2col : TensorKind::Tiled;
}

Swizzle swizzleOf(const abi::TensorMap& map) {
  if (map.swizzle == 0) return {};
  switch (map.atom) {
    case abi::SwizzleAtom::Bytes16:
      return {3, static_cast<std::uint8_t>(swizzleBytes(map) - 16)};
    case abi::SwizzleAtom::Bytes64:
      return {1, 0x40};
    default:
      return {2, 0x60, map.atom == abi::SwizzleAtom::Bytes32Flip8};
  }
}

}  // namespace

TensorBox::TensorBox(const TensorRequest& request, const ClusterMemory& memory)
    : request_(request), memory_(memory) {
  std::memcpy(
      &map_,
      memory.global(request.mapAddress, abi::kTensorMapBytes, abi::kTensorMapAlignment, "the tensor map"),
      sizeof map_);
  checkMap();
  checkStart();
}

void TensorBox::checkMap() const {
  const abi::AsyncDetail& detail = request_.detail;
  if (const std::string problem = problemWith(map_); !problem.empty())
    fail(kMisuse, "the tensor map is not valid: {}", problem);
  if (map_.rank() != detail.rank)
    fail(kMisuse, "a {}-dimensional copy with a tensor map of rank {}", detail.rank, map_.rank());
  if (map_.kind != kindFor(detail.walk))
    fail(kMisuse, "the tensor map was not encoded for this copy's mode: tiled, im2col or wide im2col");
  if (map_.interleave != 0) fail(CUDA_ERROR_NOT_SUPPORTED, "copies of interleaved tensors are not supported");
  if (detail.walk == TensorWalk::FourRows && map_.box[1] != 1)
    fail(kMisuse, "a copy of four rows needs a box one row high, not {}", map_.box[1]);
  if (!canReduce(detail.reduction, map_.element))
    fail(kMisuse, "the tensor's element type does not have this reduction");
  if (isStore() && map_.element == CopyElement::B4x16P64)
    fail(kMisuse, "a tensor of padded 4-bit elements can only be loaded");
  if (!isStore() && isPadded(map_.element) && map_.atom == abi::SwizzleAtom::Bytes64)
    fail(kMisuse, "a tensor of 6-bit elements with 64-byte swizzle atoms can only be stored");
}

void TensorBox::checkStart() const {
  const auto& start = request_.coordinates;
  const int unit = isPadded(map_.element) ? 128 : 16 * 8 / static_cast<int>(bitsOf(map_.element));
  if (start[0] % unit != 0)
    fail(kMisuse, "the box's first coordinate must be a multiple of {} elements, not {}", unit, start[0]);
  if (const std::int32_t least = std::ranges::min(start); isStore() && least < 0)
    fail(kMisuse, "a store to a tensor cannot start at the negative coordinate {}", least);
  if (map_.kind == TensorKind::WideIm2col) checkStartAlongWidth();
  if (map_.kind != TensorKind::Im2col) return;
  constexpr std::array kOffsetLimitByCount{1 << 16, 1 << 8, 1 << 5};
  for (unsigned index = 0; index < map_.rank() - 2; ++index) {
    const int lower = map_.lowerCorner[index];
    const int upper = map_.upperCorner[index];
    if (isStore() && (lower < 0 || upper > 0))
      fail(kMisuse, "the pixel box of a store must lie within the tensor");
    if (start[index + 1] < lower || start[index + 1] >= std::int64_t{map_.sizes[index + 1]} + upper)
      fail(kMisuse, "coordinate {} is {}, outside the pixel box", index + 1, start[index + 1]);
    if (const int limit = kOffsetLimitByCount[map_.rank() - 3]; request_.offsets[index] >= limit)
      fail(kMisuse, "an im2col offset must be below {}, not {}", limit, request_.offsets[index]);
  }
}

void TensorBox::checkStartAlongWidth() const {
  constexpr unsigned kHaloLimit = 512;
  constexpr unsigned kOffsetLimit = 32;
  if (isStore() && (map_.lowerCorner[0] < 0 || map_.upperCorner[0] > 0))
    fail(kMisuse, "the pixel box of a store must lie within the tensor");
  if (request_.coordinates[1] >= std::int64_t{map_.sizes[1]} + map_.upperCorner[0])
    fail(kMisuse, "coordinate 1 is {}, to the right of the pixel box", request_.coordinates[1]);
  if (halo() >= kHaloLimit) fail(kMisuse, "wHalo must be below {}, not {}", kHaloLimit, halo());
  if (offsetAlong(1) >= kOffsetLimit)
    fail(kMisuse, "wOffset must be below {}, not {}", kOffsetLimit, offsetAlong(1));
  if (halo() != 0 && request_.detail.walk == TensorWalk::AlongWidth128)
    fail(CUDA_ERROR_NOT_SUPPORTED, "a halo in the im2col::w::128 mode is not supported");
}

unsigned TensorBox::offsetAlong(unsigned dimension) const {
  return request_.offsets[map_.kind == TensorKind::WideIm2col ? 1 : dimension - 1];
}

std::uint64_t TensorBox::rowCount() const {
  if (request_.detail.walk == TensorWalk::AlongWidth128) return 128;
  if (request_.detail.walk == TensorWalk::AlongWidth) return map_.box[1] + halo();
  if (request_.detail.walk == TensorWalk::FourRows) return 4;
  if (request_.detail.walk == TensorWalk::Im2col) return map_.box[1];
  std::uint64_t rows = 1;
  for (unsigned dimension = 1; dimension < map_.rank(); ++dimension)
    rows *= divideRoundingUp(map_.box[dimension], map_.steps[dimension]);
  return rows;
}

template <typename Visit>
void TensorBox::forEachRow(const Visit& visit) const {
  const auto& start = request_.coordinates;
  if (request_.detail.walk == TensorWalk::FourRows) {
    for (unsigned row = 1; row <= 4; ++row) visit(Position{start[0], start[row]});
    return;
  }
  // An odometer: a dimension that reaches its end goes back to `restart` and advances the next.
  Position position{};
  std::ranges::copy(start, position.begin());
  Position restart = position;
  Position end{};
  for (unsigned dimension = 1; dimension < map_.rank(); ++dimension) {
    if (request_.detail.walk == TensorWalk::Tile) {
      end[dimension] = position[dimension] + map_.box[dimension];
    } else if (dimension == map_.lastDimension) {
      end[dimension] = std::numeric_limits<std::int64_t>::max();
    } else if (map_.kind == TensorKind::WideIm2col && dimension > 1) {
      end[dimension] = position[dimension] + 1;
    } else {
      const std::int64_t offset = offsetAlong(dimension);
      position[dimension] += offset;
      restart[dimension] = offset + map_.lowerCorner[dimension - 1];
      end[dimension] = offset + map_.sizes[dimension] + map_.upperCorner[dimension - 1];
    }
  }
  for (std::uint64_t rows = rowCount(); rows > 0; --rows) {
    visit(position);
    for (unsigned dimension = 1; dimension < map_.rank(); ++dimension) {
      position[dimension] += map_.steps[dimension];
      if (position[dimension] < end[dimension]) break;
      position[dimension] = restart[dimension];
    }
  }
}

CopyRegion TensorBox::globalRegion() const {
  const std::int64_t bits = bitsOf(map_.element);
  const std::int64_t first = request_.coordinates[0] * bits / 8;
  const std::int64_t rowBytes = map_.box[0] * bits / 8;
  const std::int64_t before = std::clamp<std::int64_t>(-first, 0, rowBytes);
  const std::int64_t inside =
      std::clamp<std::int64_t>((map_.sizes[0] * bits / 8) - first, before, rowBytes) - before;

  CopyRegion region;
  region.runs.reserve(rowCount());
  const auto add = [&](std::uint64_t address, std::int64_t bytes) {
    if (bytes > 0)
      region.runs.push_back({reinterpret_cast<std::byte*>(address), static_cast<std::size_t>(bytes)});
  };
  std::uint64_t lowest = ~std::uint64_t{0};
  std::uint64_t highest = 0;
  forEachRow([&](const Position& position) {
    std::uint64_t address = map_.address + first + before;
    bool isInside = inside > 0;
    for (unsigned dimension = 1; dimension < map_.rank(); ++dimension) {
      isInside = isInside && position[dimension] >= 0 && position[dimension] < map_.sizes[dimension];
      address += position[dimension] * map_.strides[dimension - 1];
    }
    if (!isInside) return add(0, rowBytes);
    if (address == 0) fail(CUDA_ERROR_ILLEGAL_ADDRESS, "the tensor's address is null");
    lowest = std::min(lowest, address);
    highest = std::max(highest, address);
    add(0, before);
    add(address, inside);
    add(0, rowBytes - before - inside);
  });

  // The runs hold device addresses so far. One look-up usually serves them all.
  std::byte* const all = lowest <= highest ? memory_.findGlobal(lowest, highest - lowest + inside) : nullptr;
  for (CopyRegion::Run& run : region.runs) {
    const auto address = reinterpret_cast<std::uint64_t>(run.place);
    if (address == 0) continue;
    run.place = all != nullptr ? all + (address - lowest)
                               : memory_.global(address, run.bytes, 1, "a row of the tensor");
  }
  return region;
}

CopyRegion TensorBox::sharedRegion(SharedPlace place) const {
  const std::uint64_t rows = rowCount();
  const std::uint64_t rowBytes = sharedRowBytes(map_);
  // A row takes up the swizzle's whole span, however little of it is used.
  const std::uint64_t pitch = std::max<std::uint64_t>(rowBytes, swizzleBytes(map_));
  std::byte* const start = memory_.shared(place, rows * pitch, kSharedAlignment, "the box");
  CopyRegion region{.swizzle = swizzleOf(map_)};
  const auto addEach = [&](std::uint64_t step, std::size_t bytes) {
    for (std::uint64_t offset = 0; offset < rows * pitch; offset += step)
      region.runs.push_back({start + offset, bytes});
  };
  if (isPadded(map_.element) && !isStore()) {
    addEach(16, 16 * bitsOf(map_.element) / 8);
  } else if (pitch != rowBytes) {
    addEach(pitch, rowBytes);
  } else {
    region.runs = {{start, rows * pitch}};
  }
  return region;
}

Transfer TensorBox::loadTo(SharedPlace place) const {
  // The shared side comes first, because it bounds the number of rows.
  Transfer transfer{.to = sharedRegion(place), .fill = map_.fillsWithNan != 0 ? kNanFill : std::uint16_t{0}};
  transfer.from = globalRegion();
  if (map_.element == CopyElement::Tf32) transfer.conversion = Conversion::ToTf32;
  if (map_.element == CopyElement::Tf32Ftz) transfer.conversion = Conversion::ToTf32Ftz;
  return transfer;
}

Transfer TensorBox::storeFrom(SharedPlace place) const {
  return {.from = sharedRegion(place),
          .to = globalRegion(),
          .conversion = isPadded(map_.element) ? Conversion::PackSixBits : Conversion::None,
          .reduction = request_.detail.reduction,
          .element = map_.element};
}

}  // namespace nogpu::device
