#pragma once

#include "abi/kernel_context.hpp"

namespace nogpu::device {

// abi::Calls::accessLanes. A bad address faults, just as it does in generated code.
void accessLanes(abi::KernelContext* context, std::byte* data, std::uint32_t elementBytes,
                 std::uint32_t groupSize);

inline std::uint64_t addressOf(const abi::AccessRecord& record, unsigned lane) {
  const abi::AccessTag tag = record.tag;
  switch (static_cast<abi::AddressForm>(tag.form)) {
    case abi::AddressForm::Uniform:
      return record.base;
    case abi::AddressForm::Contiguous:
      return record.base + (std::uint64_t{lane} << tag.sizeLog2);
    case abi::AddressForm::SignedIndex:
      return record.base +
             (static_cast<std::uint64_t>(static_cast<std::int32_t>(record.indexes[lane])) << tag.scaleLog2);
    case abi::AddressForm::UnsignedIndex:
      return record.base + (std::uint64_t{record.indexes[lane]} << tag.scaleLog2);
    case abi::AddressForm::PerLane:
      break;
  }
  return record.addresses[lane];
}

}  // namespace nogpu::device
