#include "image/elf_file.hpp"

#include <algorithm>

#include "image/bytes.hpp"

namespace nogpu::image {
namespace {

// Sections that take no room in the file have types of their own in a cubin, so only these count.
bool isStored(const Elf64_Shdr& section) {
  return section.sh_type < SHT_LOOS && section.sh_type != SHT_NOBITS;
}

}  // namespace

bool ElfFile::isElf(std::string_view bytes) { return bytes.starts_with(ELFMAG "\x02"); }

std::string_view ElfFile::measure(const void* start) {
  const auto header = readAt<Elf64_Ehdr>(readableBytes(start, sizeof(Elf64_Ehdr)), 0);
  std::uint64_t size = std::max(header.e_shoff + (header.e_shnum * sizeof(Elf64_Shdr)),
                                header.e_phoff + (header.e_phnum * sizeof(Elf64_Phdr)));
  const ElfFile tables(readableBytes(start, size));
  for (const Elf64_Shdr& section : tables.sections()) {
    if (isStored(section)) size = std::max(size, section.sh_offset + section.sh_size);
  }
  return readableBytes(start, size);
}

ElfFile::ElfFile(std::string_view bytes)
    : bytes_(bytes), header_(readAt<Elf64_Ehdr>(bytes, 0)), namesTable_(header_.e_shstrndx) {
  slice(bytes, header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr));  // only to notice truncation
  std::uint64_t count = header_.e_shnum;
  if (count == 0 && header_.e_shoff != 0 &&
      header_.e_machine != EM_CUDA) {  // too many for the header's fields
    const auto first = readAt<Elf64_Shdr>(bytes, header_.e_shoff);
    count = static_cast<std::uint32_t>(first.sh_size);
    if (namesTable_ == SHN_XINDEX) namesTable_ = first.sh_link;
  }
  const std::string_view table = slice(bytes, header_.e_shoff, count * sizeof(Elf64_Shdr));
  for (std::size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Shdr)) {
    sections_.push_back(readAt<Elf64_Shdr>(table, offset));
  }
}

std::string_view ElfFile::contents(const Elf64_Shdr& section) const {
  return slice(bytes_, section.sh_offset, section.sh_size);
}

std::string_view ElfFile::string(std::size_t table, std::size_t offset) const {
  if (table >= sections_.size()) failDamaged("an ELF string table is missing");
  const std::string_view strings = contents(sections_[table]);
  if (offset >= strings.size()) failDamaged("an ELF name lies outside its table");
  return beforeNull(strings.substr(offset));
}

std::vector<ElfSymbol> ElfFile::symbols(Elf64_Word table) const {
  const auto section = std::ranges::find(sections_, table, &Elf64_Shdr::sh_type);
  if (section == sections_.end()) return {};
  const std::string_view stored = contents(*section);
  std::vector<ElfSymbol> symbols(stored.size() / sizeof(Elf64_Sym));
  for (std::size_t index = 0; index < symbols.size(); ++index) {
    const auto symbol = readAt<Elf64_Sym>(stored, index * sizeof(Elf64_Sym));
    symbols[index] = {symbol, string(section->sh_link, symbol.st_name)};
  }
  return symbols;
}

}  // namespace nogpu::image
