#include "image/cubin.hpp"

#include <algorithm>
#include <array>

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
constexpr Signature kSourceSignature{"nogpu source v1"};

// Lies just before the section table. The PTX starts at `originalSize`.
struct SourceFooter {
  std::uint64_t originalSize;
  std::uint64_t originalTableOffset;
  std::uint64_t ptxSize;
  std::int32_t sm;
  std::int32_t targetKind;
  Signature signature;
};

std::optional<SourceFooter> findFooter(std::string_view cubin) {
  const std::uint64_t table = readAt<Elf64_Ehdr>(cubin, 0).e_shoff;
  if (table < sizeof(SourceFooter)) return std::nullopt;
  const auto footer = readAt<SourceFooter>(cubin, table - sizeof(SourceFooter));
  if (footer.signature != kSourceSignature) return std::nullopt;
  return footer;
}

void setTableOffset(std::string& cubin, std::uint64_t offset) {
  cubin.replace(offsetof(Elf64_Ehdr, e_shoff), sizeof offset, bytesOf(offset));
}

std::optional<std::uint32_t> findFunction(const ElfFile& file, std::string_view name) {
  for (const Elf64_Shdr& section : file.sections()) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const std::string_view symbols = file.contents(section);
    for (std::uint32_t index = 0; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
      const auto symbol = readAt<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
          file.string(section.sh_link, symbol.st_name) == name)
        return index;
    }
  }
  return std::nullopt;
}

}  // namespace

machine::Target cubinTarget(std::string_view cubin) {
  const Elf64_Ehdr header = ElfFile(cubin).header();
  if (header.e_machine != EM_CUDA) failDamaged("it is an ELF file, but not a cubin");
  const int shift = header.e_ident[EI_ABIVERSION] >= kAbiWithShiftedFlags ? 8 : 0;
  return {.sm = static_cast<std::uint8_t>(header.e_flags >> shift)};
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
  result += source.ptx;
  result.resize(alignUp(result.size(), alignof(Elf64_Shdr)));
  result += bytesOf(SourceFooter{cubin.size(), header.e_shoff, source.ptx.size(), source.target.sm,
                                 static_cast<std::int32_t>(source.target.kind), kSourceSignature});
  setTableOffset(result, result.size());
  result += slice(cubin, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  return result;
}

std::optional<CubinSource> attachedSource(std::string_view cubin) {
  const auto footer = findFooter(cubin);
  if (!footer) return std::nullopt;
  return CubinSource{slice(cubin, footer->originalSize, footer->ptxSize),
                     {footer->sm, static_cast<machine::Target::Kind>(footer->targetKind)}};
}

std::string detachSource(std::string_view cubin) {
  const auto footer = findFooter(cubin);
  if (!footer) return std::string(cubin);
  std::string original(slice(cubin, 0, footer->originalSize));
  setTableOffset(original, footer->originalTableOffset);
  return original;
}

}  // namespace nogpu::image
