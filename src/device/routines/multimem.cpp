#include "device/routines/multimem.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "abi/block_watch.hpp"
#include "device/async/cluster_memory.hpp"
#include "device/async/reductions.hpp"
#include "device/memory/address_space.hpp"
#include "device/memory/multicast.hpp"
#include "machine/settings.hpp"
#include "ptx/float_formats.hpp"
#include "support/error.hpp"

namespace nogpu::device {
namespace {

using abi::CopyElement;
using abi::CopyReduction;
using abi::MultimemDetail;
using abi::MultimemOperation;
using ptx::FloatFormat;
using Places = std::span<std::byte* const>;

constexpr std::string_view kRole = "the multimem address";
constexpr unsigned kBulkUnit = 16;

struct Element {
  unsigned bytes;
  CopyElement asCopied{};
  const FloatFormat* narrow = nullptr;
};

// In the order of abi::MultimemElement.
constexpr auto kElements = std::to_array<Element>({
    {4, CopyElement::U32},
    {4, CopyElement::S32},
    {8, CopyElement::U64},
    {8, CopyElement::S64},
    {2, CopyElement::F16, &ptx::floatFormat(ptx::Type::F16)},
    {2, CopyElement::Bf16, &ptx::floatFormat(ptx::Type::Bf16)},
    {4, CopyElement::F32},
    {4, CopyElement::F32Ftz},
    {8, CopyElement::F64},
    {1, {}, &ptx::floatFormat(ptx::Type::E4m3)},
    {1, {}, &ptx::floatFormat(ptx::Type::E5m2)},
});

const Element& elementOf(MultimemDetail detail) { return kElements[static_cast<unsigned>(detail.element)]; }

float widen(int bits, const FloatFormat& format) {
  const int code = bits & format.allOnes();
  const int exponent = code >> format.mantissaBits;
  const int one = 1 << format.mantissaBits;
  float size = std::ldexp(static_cast<float>((code % one) + (exponent > 0 ? one : 0)),
                          std::max(exponent, 1) - format.bias() - format.mantissaBits);
  if (code > format.largest) size = format.hasInfinity && code == format.largest + 1 ? INFINITY : NAN;
  return code == bits ? size : -size;
}

// To nearest. A format with no infinity saturates.
int narrow(float value, const FloatFormat& format) {
  if (std::isnan(value)) return format.allOnes();
  const int overflow = format.largest + (format.hasInfinity ? 1 : 0);
  int code = overflow;
  if (std::isfinite(value)) {
    const int exponent = std::max(std::ilogb(value), 1 - format.bias());
    const auto units = std::lrint(std::ldexp(std::abs(value), format.mantissaBits - exponent));
    code =
        std::min(((exponent + format.bias() - 1) << format.mantissaBits) + static_cast<int>(units), overflow);
  }
  return code | (std::signbit(value) ? 1 << format.signPosition() : 0);
}

float extreme(CopyReduction reduction, float a, float b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  const bool isLess = a < b || (a == b && std::signbit(a));
  return isLess == (reduction == CopyReduction::Min) ? a : b;
}

void loadNarrow(MultimemDetail detail, Places places, std::span<std::byte> data) {
  const Element& element = elementOf(detail);
  const FloatFormat* sums = element.narrow;
  if (detail.accumulatesWide) sums = element.bytes == 1 ? &ptx::floatFormat(ptx::Type::F16) : nullptr;
  for (std::size_t offset = 0; offset < data.size(); offset += element.bytes) {
    const auto read = [&](const std::byte* place) {
      const std::byte* at = place + offset;
      return widen(element.bytes == 1 ? static_cast<int>(*at) : *reinterpret_cast<const std::uint16_t*>(at),
                   *element.narrow);
    };
    float total = read(places.front());
    for (const std::byte* place : places.subspan(1)) {
      const float value = read(place);
      total =
          detail.reduction == CopyReduction::Add ? total + value : extreme(detail.reduction, total, value);
      if (sums != nullptr) total = widen(narrow(total, *sums), *sums);
    }
    const int bits = narrow(total, *element.narrow);
    std::memcpy(&data[offset], &bits, element.bytes);
  }
}

Mapping multicastMappingAt(const DeviceView& memory, std::uint64_t address, bool writes) {
  Mapping mapping;
  if (memory.findMulticast(address, writes, mapping)) return mapping;
  if (mapping.multicast) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "cuMemSetAccess has not let this device {} the multicast address {:#x}",
         writes ? "write" : "read", address);
  }
  const machine::Settings& chosen = machine::settings();
  const auto lacking = machine::whyLacking(machine::LinkFeature::Multicast, *chosen.gpu, chosen.link);
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "a multimem operation needs a multicast address, and {:#x} is {}{}",
       address, memory.describe(address), lacking ? "; " + *lacking : "");
}

void copyBulk(const DeviceView& memory, MultimemDetail detail, std::uint64_t address, std::uint64_t source,
              std::uint64_t size, std::uint16_t byteMask) {
  requireAligned(address, kBulkUnit, kRole);
  requireAligned(source, kBulkUnit, "the copy's source");
  if (size % kBulkUnit != 0) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a bulk operation's size must be a multiple of 16 bytes, not {}",
         size);
  }
  if (size == 0) return;
  std::byte* from = memory.translate(source, size);
  if (from == nullptr) fail(CUDA_ERROR_ILLEGAL_ADDRESS, "the copy's source lies outside shared memory");
  if (byteMask == UINT16_MAX) return runMultimem(memory, detail, address, {from, size});
  for (std::uint64_t offset = 0; offset < size; ++offset) {
    if (((byteMask >> (offset % kBulkUnit)) & 1) != 0)
      runMultimem(memory, detail, address + offset, {from + offset, 1});
  }
}

}  // namespace

void applyMultimem(MultimemDetail detail, Places places, std::span<std::byte> data) {
  const Element& element = elementOf(detail);
  if (detail.operation == MultimemOperation::Store) {
    for (std::byte* place : places) std::memcpy(place, data.data(), data.size());
  } else if (detail.operation == MultimemOperation::Reduce) {
    for (std::byte* place : places) reduceInto(place, data, detail.reduction, element.asCopied);
  } else if (element.narrow != nullptr) {
    loadNarrow(detail, places, data);
  } else {
    std::memcpy(data.data(), places.front(), data.size());
    for (const std::byte* place : places.subspan(1))
      reduceInto(data.data(), {place, data.size()}, detail.reduction, element.asCopied);
  }
}

void runMultimem(const DeviceView& memory, MultimemDetail detail, std::uint64_t address,
                 std::span<std::byte> data) {
  requireAligned(address, std::min<std::size_t>(elementOf(detail).bytes, std::bit_floor(data.size() | 1)),
                 kRole);
  std::array<std::byte*, machine::kMostGpus> places;
  // Each round takes the bytes up to the next end of a mapping or a binding.
  while (!data.empty()) {
    const Mapping mapping =
        multicastMappingAt(memory, address, detail.operation != MultimemOperation::LoadReduce);
    const auto copies = mapping.multicast->copies();
    std::size_t size = std::min(data.size(), mapping.range.end() - address);
    for (std::size_t member = 0; member < copies->memberCount(); ++member) {
      const auto bytes = copies->from(member, mapping.fileOffset + (address - mapping.range.address));
      places[member] = bytes.data();
      size = std::min(size, bytes.size());
    }
    const bool writes = detail.operation != MultimemOperation::LoadReduce;
    const auto report = [&] {
      for (std::size_t member = 0; abi::eventSink != nullptr && member < copies->memberCount(); ++member) {
        abi::eventSink->callingBlock()->touchMember(
            copies->placeOf(member, mapping.fileOffset + (address - mapping.range.address)), size, writes);
      }
    };
    if (writes) report();
    applyMultimem(detail, std::span(places).first(copies->memberCount()), data.first(size));
    if (!writes) report();
    address += size;
    data = data.subspan(size);
  }
}

std::uint64_t runMultimem(const DeviceView& memory, const abi::RoutineArguments& arguments) {
  const auto detail = std::bit_cast<MultimemDetail>(arguments[0]);
  const std::uint64_t address = arguments[1];
  if (detail.bytes == 0) {
    copyBulk(memory, detail, address, arguments[2], arguments[3], arguments[4]);
    return 0;
  }
  requireAligned(address, detail.bytes, kRole);
  const bool loads = detail.operation == MultimemOperation::LoadReduce;
  std::array words{loads ? 0 : arguments[2], arguments[3]};
  const auto data = std::as_writable_bytes(std::span(words));
  if (loads) {
    runMultimem(memory, detail, address + (8 * arguments[2]), data.first(std::min(detail.bytes, 8U)));
  } else {
    runMultimem(memory, detail, address, data.first(detail.bytes));
  }
  return words[0];
}

}  // namespace nogpu::device
