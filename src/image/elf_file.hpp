#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

namespace nogpu::image {

struct ElfSymbol : Elf64_Sym {
  std::string_view name;
};

// A checked view of a 64-bit ELF file: a cubin or a host program. Damage throws Error 200.
class ElfFile {
 public:
  static bool isElf(std::string_view bytes);
  // The bytes of a file in memory whose size only its headers give.
  static std::string_view measure(const void* start);

  explicit ElfFile(std::string_view bytes);

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Shdr>& sections() const { return sections_; }
  std::string_view contents(const Elf64_Shdr& section) const;
  std::string_view name(const Elf64_Shdr& section) const { return string(namesTable_, section.sh_name); }
  // From the string table in section number `table`.
  std::string_view string(std::size_t table, std::size_t offset) const;
  // `table` is SHT_SYMTAB or SHT_DYNSYM.
  std::vector<ElfSymbol> symbols(Elf64_Word table) const;

 private:
  std::string_view bytes_;
  Elf64_Ehdr header_;
  std::size_t namesTable_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace nogpu::image
