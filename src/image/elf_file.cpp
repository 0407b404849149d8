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

ElfFile::ElfFile(std::string_view bytes) : bytes_(bytes), header_(readAt<Elf64_Ehdr>(bytes, 0)) {
  slice(bytes, header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr));  // only to notice truncation
  const std::string_view table = slice(bytes, header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr));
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

}  // namespace nogpu::image
