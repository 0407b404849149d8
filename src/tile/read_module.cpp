#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "support/numbers.hpp"
#include "tile/tables.hpp"

namespace nogpu::tile {
namespace {

using namespace std::string_view_literals;

enum Section : std::uint8_t { End, Strings, Functions, Debug, Constants, Types, Globals, Producer, Count };

constexpr std::uint64_t kMostGlobalBytes = std::uint64_t{1} << 30;

void readHeader(Cursor& file, Module& module) {
  constexpr std::string_view kMagic = "\x7FTileIR\0"sv;
  if (file.take(kMagic.size()).rest() != kMagic) rejectAt(0, "it does not start with Tile IR's magic number");
  const auto major = static_cast<int>(file.fixed(1));
  const auto minor = static_cast<int>(file.fixed(1));
  module.minorVersion = minor;
  module.isPreview = (file.fixed(2) & 1) != 0;
  if (major != kMajorVersion || minor < kOldestMinorVersion || minor > kNewestMinorVersion) {
    throw BytecodeError(
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        fmt::format("unsupported Tile IR bytecode version {0}.{1}: nogpu reads {2}.{3} to {2}.{4}", major,
                    minor, kMajorVersion, kOldestMinorVersion, kNewestMinorVersion));
  }
  if (module.isPreview && minor != kNewestMinorVersion) {
    throw BytecodeError(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                        fmt::format("Tile IR preview features are valid only at version {0}.{1}, not {0}.{2}",
                                    kMajorVersion, kNewestMinorVersion, minor));
  }
}

std::array<Cursor, Count> findSections(Cursor& file) {
  constexpr std::uint64_t kAlignedBit = 0x80;
  std::array<Cursor, Count> sections;
  for (std::uint64_t head = file.fixed(1); head != End; head = file.fixed(1)) {
    const std::uint64_t id = head & ~kAlignedBit;
    if (id == End || id >= Count) file.reject("{} is not a known section", id);
    if (sections[id].offset() != 0) file.reject("section {} comes twice", id);
    const std::uint64_t size = file.varint();
    if ((head & kAlignedBit) != 0) file.align(file.varint(), 0);
    sections[id] = file.take(size);
  }
  return sections;
}

// Two elements of four bits share a byte in memory, the first in its low half.
std::string packNibbles(std::string_view nibbles) {
  std::string bytes(divideRoundingUp(nibbles.size(), 2), 0);
  for (std::size_t i = 0; i < nibbles.size(); ++i) bytes[i / 2] |= nibbles[i] << (4 * (i % 2));
  return bytes;
}

void readGlobal(Cursor& section, const Tables& tables, Module& module) {
  const Cursor start = section;
  Global global{tables.readString(section)};
  const Type& type = tables.readType(section);
  const std::string elements = decodeConstant(type, tables.readConstant(section));
  const std::uint64_t alignment = std::max<std::uint64_t>(section.varint(), type.element.bytes());
  if (tables.minorVersion >= 3) {
    section.varint();  // its visibility
    section.varint();  // whether it is constant
  }
  if (elements.empty()) start.reject("the value of global '{}' is not a {}", global.name, describe(type));
  if (!std::has_single_bit(alignment) || alignment > kMostGlobalBytes)
    start.reject("global '{}' has the alignment {}", global.name, alignment);
  const std::uint64_t size = type.count() * type.element.bytes();
  global.offset = alignUp(module.globalBytes, alignment);
  if (global.offset + size > kMostGlobalBytes)
    start.reject("the globals take more than {} bytes", kMostGlobalBytes);
  for (global.initial = elements; global.initial.size() < size;) global.initial += global.initial;
  if (type.element.bits() == 4) global.initial = packNibbles(global.initial);
  module.globalBytes = global.offset + global.initial.size();
  module.globalAlignment = std::max(module.globalAlignment, alignment);
  module.globals.push_back(std::move(global));
}

}  // namespace

std::shared_ptr<const Module> readModule(std::string bytecode) {
  auto module = std::make_shared<Module>(Module{.bytecode = std::move(bytecode)});
  Cursor file(module->bytecode);
  readHeader(file, *module);
  std::array<Cursor, Count> sections = findSections(file);

  Tables tables{.minorVersion = module->minorVersion};
  tables.strings = sections[Strings].table(4, sections[Strings].offset());
  tables.constants = sections[Constants].table(8, sections[Constants].offset());
  tables.types = module->types = readTypes(sections[Types], module->minorVersion);
  tables.debug = DebugTable(sections[Debug], tables.strings);

  std::set<std::string_view> names;
  const auto readSymbols = [&](Cursor section, const auto& readOne) {
    for (std::size_t left = section.atEnd() ? 0 : section.count(); left > 0; --left) {
      const Cursor start = section;
      const std::string_view name = readOne(section);
      if (!names.insert(name).second) start.reject("'{}' is defined twice", name);
    }
    if (!section.isPadding()) section.reject("a section goes on after its last item");
  };
  readSymbols(sections[Globals], [&](Cursor& section) {
    readGlobal(section, tables, *module);
    return module->globals.back().name;
  });
  readSymbols(sections[Functions], [&](Cursor& section) {
    return module->kernels.emplace_back(readKernel(section, tables, *module)).name;
  });
  return module;
}

}  // namespace nogpu::tile
