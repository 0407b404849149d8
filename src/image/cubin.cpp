#include "image/cubin.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "image/bytes.hpp"
#include "image/elf_file.hpp"
#include "support/numbers.hpp"

namespace nogpu::image {
namespace {

// From this ABI version on, the architecture is the second byte of e_flags and not the first.
constexpr int kAbiWithShiftedFlags = 8;

struct AttributeHeader {
  std::uint8_t format;
  std::uint8_t attribute;
  std::uint16_t size;
};
constexpr std::uint8_t kSizedFormat = 4;
constexpr std::uint8_t kMinimumStackSize = 0x12;
constexpr std::uint8_t kFrameSize = 0x11;
constexpr std::uint8_t kRegisterCount = 0x2f;
constexpr std::uint32_t kUnknownStackSize = 0xffffffff;  // after recursion

struct FunctionAttribute {
  std::uint32_t symbol;
  std::uint32_t value;
};

using Signature = std::array<char, 16>;
constexpr Signature kSourceSignature{"nogpu source v2"};
constexpr Signature kTileSignature{"nogpu tile v1"};  // the source is then Tile bytecode

// Lies just before the section table. The PTX starts at `originalSize`, and a zero ends each file.
struct SourceFooter {
  std::uint64_t originalSize;
  std::uint64_t originalTableOffset;
  std::uint64_t ptxSize;
  std::int32_t sm;
  std::int16_t targetKind;
  std::int16_t registerLimit;
  Signature signature;
};

std::optional<SourceFooter> findFooter(std::string_view cubin) {
  const std::uint64_t table = readAt<Elf64_Ehdr>(cubin, 0).e_shoff;
  if (table < sizeof(SourceFooter)) return std::nullopt;
  const auto footer = readAt<SourceFooter>(cubin, table - sizeof(SourceFooter));
  if (footer.signature != kSourceSignature && footer.signature != kTileSignature) return std::nullopt;
  return footer;
}

void setTableOffset(std::string& cubin, std::uint64_t offset) {
  readAt<Elf64_Ehdr>(cubin, 0);  // refuses what is too short to have the field
  cubin.replace(offsetof(Elf64_Ehdr, e_shoff), sizeof offset, bytesOf(offset));
}

std::optional<std::uint32_t> findFunction(const ElfFile& file, std::string_view name) {
  const std::vector<ElfSymbol> symbols = file.symbols(SHT_SYMTAB);
  const auto found = std::ranges::find_if(symbols, [&](const ElfSymbol& symbol) {
    return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF && symbol.name == name;
  });
  return found != symbols.end() ? std::optional<std::uint32_t>(found - symbols.begin()) : std::nullopt;
}

}  // namespace

machine::Target cubinTarget(std::string_view cubin) {
  const Elf64_Ehdr header = ElfFile(cubin).header();
  if (header.e_machine != EM_CUDA) failDamaged("it is an ELF file, but not a cubin");
  const int shift = header.e_ident[EI_ABIVERSION] >= kAbiWithShiftedFlags ? 8 : 0;
  return {.sm = static_cast<std::uint8_t>(header.e_flags >> shift)};
}

std::string emptyCubin(machine::Target target) {
  constexpr unsigned char kCudaOsAbi = 0x41;
  const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT,
                                      kCudaOsAbi, kAbiWithShiftedFlags},
                          .e_type = ET_EXEC,
                          .e_machine = EM_CUDA,
                          .e_version = EV_CURRENT,
                          .e_shoff = sizeof(Elf64_Ehdr),
                          .e_flags = static_cast<Elf64_Word>(target.sm) << 8,
                          .e_ehsize = sizeof(Elf64_Ehdr),
                          .e_shentsize = sizeof(Elf64_Shdr)};
  return std::string(bytesOf(header));
}

bool CubinSymbol::isKernel() const {
  constexpr std::uint8_t kEntryBit = 0x10;
  return type == STT_FUNC && isDefined && (other & kEntryBit) != 0;
}

std::vector<CubinSymbol> cubinSymbols(std::string_view cubin) {
  std::vector<CubinSymbol> symbols;
  for (const ElfSymbol& symbol : ElfFile(cubin).symbols(SHT_SYMTAB)) {
    symbols.push_back({symbol.name, static_cast<std::uint8_t>(ELF64_ST_TYPE(symbol.st_info)),
                       static_cast<std::uint8_t>(ELF64_ST_BIND(symbol.st_info)), symbol.st_other,
                       symbol.st_shndx != SHN_UNDEF});
  }
  return symbols;
}

bool definesFunction(std::string_view cubin, std::string_view name) {
  return findFunction(ElfFile(cubin), name).has_value();
}

std::optional<KernelResources> cubinResources(std::string_view cubin, std::string_view kernel) {
  const ElfFile file(cubin);
  const auto symbol = findFunction(file, kernel);
  const auto section =
      std::ranges::find(file.sections(), ".nv.info", [&](const auto& each) { return file.name(each); });
  if (!symbol || section == file.sections().end()) return std::nullopt;

  KernelResources resources;
  const std::string_view records = file.contents(*section);
  for (std::size_t offset = 0; offset < records.size();) {
    const auto header = readAt<AttributeHeader>(records, offset);
    const std::string_view payload =
        slice(records, offset + sizeof header, header.format == kSizedFormat ? header.size : 0);
    offset += sizeof header + payload.size();
    if (payload.size() != sizeof(FunctionAttribute)) continue;
    const auto [owner, value] = readAt<FunctionAttribute>(payload, 0);
    if (owner != *symbol) continue;
    if (header.attribute == kRegisterCount) resources.registers = static_cast<int>(value);
    if ((header.attribute == kFrameSize || header.attribute == kMinimumStackSize) &&
        value != kUnknownStackSize) {
      resources.stackBytes = std::max(resources.stackBytes, value);
    }
  }
  if (resources.registers == 0) return std::nullopt;
  return resources;
}

std::string attachSource(std::string_view cubin, const CubinSource& source) {
  const auto header = readAt<Elf64_Ehdr>(cubin, 0);
  std::string result(cubin);
  for (const std::string& file : source.ptx) result.append(file).push_back('\0');
  result += source.tile;
  const std::uint64_t ptxSize = result.size() - cubin.size();
  result.resize(alignUp(result.size(), alignof(Elf64_Shdr)));
  result += bytesOf(SourceFooter{cubin.size(), header.e_shoff, ptxSize, source.target.sm,
                                 static_cast<std::int16_t>(source.target.kind),
                                 static_cast<std::int16_t>(source.registerLimit),
                                 source.tile.empty() ? kSourceSignature : kTileSignature});
  setTableOffset(result, result.size());
  result += slice(cubin, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  return result;
}

std::optional<CubinSource> attachedSource(std::string_view cubin) {
  const auto footer = findFooter(cubin);
  if (!footer) return std::nullopt;
  CubinSource source{.target = {footer->sm, static_cast<machine::Target::Kind>(footer->targetKind)},
                     .registerLimit = footer->registerLimit};
  std::string_view rest = slice(cubin, footer->originalSize, footer->ptxSize);
  if (footer->signature == kTileSignature) source.tile = std::exchange(rest, {});
  while (!rest.empty()) {
    rest.remove_prefix(std::min(rest.size(), source.ptx.emplace_back(beforeNull(rest)).size() + 1));
  }
  return source;
}

std::string detachSource(std::string_view cubin) {
  const auto footer = findFooter(cubin);
  if (!footer) return std::string(cubin);
  std::string original(slice(cubin, 0, footer->originalSize));
  setTableOffset(original, footer->originalTableOffset);
  return original;
}

}  // namespace nogpu::image
