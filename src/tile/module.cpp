#include "tile/module.hpp"

#include <algorithm>
#include <array>

#include "support/numbers.hpp"

namespace nogpu::tile {
namespace {

constexpr int kLeastSm = 80;
constexpr std::array kSmsWithMultimem{100, 103, 107};

std::string decodeTruths(std::uint64_t count, std::string_view encoded) {
  const auto bit = [&](std::size_t index) {
    return static_cast<char>((encoded[index / 8] >> (index % 8)) & 1);
  };
  const bool isSplat = encoded.size() == 1 && (count == 1 || count > 8);
  std::string truths;
  if (isSplat || encoded.size() == count) {
    for (const char byte : encoded) truths.push_back(byte != 0 ? 1 : 0);
  } else if (encoded.size() == divideRoundingUp(count, 8)) {
    for (std::size_t index = 0; index < count; ++index) truths.push_back(bit(index));
  }
  return truths;
}

// The encoding keeps a tf32's 19 bits at the low end of three bytes.
std::string widenTf32(std::string_view encoded) {
  constexpr unsigned kUnusedBits = 13;
  std::string words;
  for (; !encoded.empty(); encoded.remove_prefix(3)) {
    std::uint32_t word = 0;
    encoded.copy(reinterpret_cast<char*>(&word), 3);
    word <<= kUnusedBits;
    words.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  return words;
}

}  // namespace

bool Operation::flushesSubnormals() const {
  return info->family == Family::FloatMap &&
         hasFlag(opcode() == Opcode::MaxF || opcode() == Opcode::MinF ? 1 : 0);
}

bool Kernel::usesPointers(PointerKind kind) const {
  return std::ranges::any_of(types, [&](const Type* type) { return type->element.kind == kind; });
}

std::vector<std::uint32_t> Kernel::parameterOffsets() const {
  std::vector<std::uint32_t> offsets{0};
  for (const ValueId parameter : body.arguments) {
    const unsigned bytes = types[parameter]->element.bytes();
    offsets.back() = alignUp(offsets.back(), bytes);
    offsets.push_back(offsets.back() + bytes);
  }
  return offsets;
}

const Global* Module::findGlobal(std::string_view name) const {
  const auto found = std::ranges::find(globals, name, &Global::name);
  return found == globals.end() ? nullptr : &*found;
}

std::string decodeConstant(const Type& type, std::string_view encoded) {
  if (!type.isTile() || type.element.isPointer) return "";
  if (type.element.is(Scalar::I1)) return decodeTruths(type.count(), encoded);
  const bool isTf32 = type.element.is(Scalar::Tf32);
  const std::size_t bytes = isTf32 ? 3 : type.element.bytes();
  if (encoded.size() != bytes && encoded.size() != bytes * type.count()) return "";
  std::string elements = isTf32 ? widenTf32(encoded) : std::string(encoded);
  if (type.element.bits() == 4) {
    for (char& nibble : elements) nibble &= 0xF;
  }
  return elements;
}

std::string describePlace(const Operation& operation) {
  if (operation.location.file.empty())
    return fmt::format("{} at offset {} of the Tile IR", operation.info->name, operation.offset);
  return fmt::format("{}:{}", operation.location.file, operation.location.line);
}

void requireArchitecture(const Module& module, int sm) {
  if (sm < kLeastSm) {
    throw BytecodeError(CUDA_ERROR_NO_BINARY_FOR_GPU,
                        fmt::format("Tile kernels need sm_{} or newer, and this is sm_{}", kLeastSm, sm));
  }
  for (const Kernel& kernel : module.kernels) {
    forEachOperation(kernel.body, [&](const Operation& operation) {
      const auto refuse = [&](std::string_view what, std::string_view needed) {
        throw BytecodeError(
            CUDA_ERROR_NO_BINARY_FOR_GPU,
            fmt::format("{} needs {}, and this is sm_{} ({})", what, needed, sm, describePlace(operation)),
            operation.location);
      };
      for (const ValueId result : operation.results) {
        const Type& type = *kernel.types[result];
        const ScalarInfo& scalar = info(type.element.scalar);
        const bool isAlone = scalar.scalar == Scalar::E5m3;  // later architectures lack it again
        if (type.isTile() && !type.element.isPointer &&
            (isAlone ? sm != scalar.leastSm : sm < scalar.leastSm))
          refuse(scalar.name, fmt::format("sm_{}{}", scalar.leastSm, isAlone ? "" : " or newer"));
        if (type.element.kind != PointerKind::Plain && std::ranges::count(kSmsWithMultimem, sm) == 0)
          refuse("a unicast or multicast pointer", "sm_100, sm_103 or sm_107");
      }
    });
  }
}

}  // namespace nogpu::tile
