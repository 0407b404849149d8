#include "device/exec/lane_access.hpp"

#include <cstring>

#include "abi/address_layout.hpp"
#include "device/exec/set_bits.hpp"

namespace nogpu::device {
namespace {

template <typename Element>
void transfer(abi::KernelContext& context, std::byte* data, unsigned groupSize) {
  const abi::AccessRecord& record = context.access;
  const auto space = static_cast<abi::Space>(record.tag.space);
  const bool writes = record.tag.writes != 0;
  const std::uint32_t size = 1U << record.tag.sizeLog2;
  const bool isGlobal = space == abi::Space::Global;
  const std::uint64_t origin = isGlobal ? context.unifiedBase : 0;
  const std::uint64_t ownBytes = space == abi::Space::Shared ? context.sharedBytes : context.localBytes;
  const std::uint64_t limit = isGlobal ? abi::kUnifiedRangeBytes : ownBytes;
  std::byte* const ownStart = space == abi::Space::Shared ? context.shared : context.local;
  std::byte* const start = isGlobal ? context.window : ownStart;

  for (const unsigned lane : SetBits(record.lanes)) {
    const std::uint64_t address = addressOf(record, lane);
    const std::uint64_t offset = address - origin;
    std::byte* place = start + offset;
    if (offset > limit - size || limit < size || (offset & (size - 1)) != 0) {
      place = isGlobal ? context.calls->translateHost(&context, address, size) : context.unmapped;
    }
    std::byte* own = data + (lane * sizeof(Element));
    for (const std::byte* end = place + size; place != end; place += sizeof(Element)) {
      std::memcpy(writes ? place : own, writes ? own : place, sizeof(Element));
      own += groupSize * sizeof(Element);
    }
  }
}

}  // namespace

void accessLanes(abi::KernelContext* context, std::byte* data, std::uint32_t elementBytes,
                 std::uint32_t groupSize) {
  switch (elementBytes) {
    case 1:
      return transfer<std::uint8_t>(*context, data, groupSize);
    case 2:
      return transfer<std::uint16_t>(*context, data, groupSize);
    case 4:
      return transfer<std::uint32_t>(*context, data, groupSize);
    default:
      return transfer<std::uint64_t>(*context, data, groupSize);
  }
}

}  // namespace nogpu::device
