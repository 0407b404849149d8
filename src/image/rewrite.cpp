#include "image/rewrite.hpp"

#include <ar.h>

#include <algorithm>
#include <map>
#include <utility>

#include "image/archive.hpp"
#include "image/bytes.hpp"
#include "image/link_inputs.hpp"
#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::image {
namespace {

constexpr std::uint64_t kFatbinAlignment = 8;
constexpr std::uint64_t kLargestPage = 65536;
constexpr std::string_view kWrapperSection = ".nvFatBinSegment";  // Tile code's ends in "Alt"

// The new contents of a section.
struct Repacked {
  std::string bytes;
  std::map<std::uint64_t, std::uint64_t> starts;  // of its fatbins, from the old offset to the new
};

Repacked repack(std::string_view section, const Unit& kind, const FatbinReplacer& replace) {
  Repacked result;
  for (std::string_view rest = section; !rest.empty();) {
    const std::string_view fatbin = takeFatbin(rest);
    if (fatbin.empty()) continue;
    result.starts[fatbin.data() - section.data()] = result.bytes.size();
    result.bytes += replace({kind.member, fatbin, kind.isRelocatable, readFatbin(fatbin)});
    result.bytes.resize(alignUp(result.bytes.size(), kFatbinAlignment));
  }
  return result;
}

[[noreturn]] void refuse(std::string_view reason) {
  fail(CUDA_ERROR_NOT_SUPPORTED, "its device code cannot be replaced: {}", reason);
}

class ElfRewriter {
 public:
  ElfRewriter(std::string_view bytes, std::string_view member, const FatbinReplacer& replace)
      : file_(bytes), header_(file_.header()), sections_(file_.sections()), bytes_(bytes) {
    for (std::size_t index = 0; index < sections_.size(); ++index) {
      const std::string_view name = file_.name(sections_[index]);
      if (sections_[index].sh_type == SHT_NOBITS || (name != kFatbinSection && name != kRelocatableSection))
        continue;
      repacked_[index] = repack(file_.contents(sections_[index]),
                                {.member = member, .isRelocatable = name == kRelocatableSection}, replace);
    }
  }

  std::string result() && {
    if (repacked_.empty()) return std::move(bytes_);
    if (header_.e_type == ET_REL) {
      moveReferencesInObject();
      layOutObject();
    } else {
      placeInLinkedFile();
    }
    put(0, header_);
    for (std::size_t index = 0; index < sections_.size(); ++index)
      put(header_.e_shoff + (index * sizeof(Elf64_Shdr)), sections_[index]);
    return std::move(bytes_);
  }

 private:
  template <typename T>
  void put(std::uint64_t offset, const T& value) {
    slice(bytes_, offset, sizeof value);
    bytes_.replace(offset, sizeof value, bytesOf(value));
  }

  template <typename T, typename Change>
  void changeEach(const Elf64_Shdr& table, const Change& change) {
    for (std::uint64_t offset = 0; offset + sizeof(T) <= table.sh_size; offset += sizeof(T)) {
      auto value = readAt<T>(bytes_, table.sh_offset + offset);
      change(value);
      put(table.sh_offset + offset, value);
    }
  }

  std::uint64_t movedOffset(std::size_t section, std::uint64_t offset) const {
    const Repacked& contents = repacked_.at(section);
    if (const auto start = contents.starts.find(offset); start != contents.starts.end()) return start->second;
    if (offset != 0 && offset != sections_[section].sh_size)
      refuse("something refers to the middle of a fatbin");
    return offset == 0 ? 0 : contents.bytes.size();
  }

  void moveReferencesInObject() {
    const std::vector<ElfSymbol> symbols = file_.symbols(SHT_SYMTAB);
    if (sections_.size() >= SHN_LORESERVE &&
        std::ranges::any_of(repacked_, [](const auto& each) { return each.second.starts.size() > 1; }))
      refuse("it has several fatbins and too many sections; prune the objects that it was made from");
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) {
        changeEach<Elf64_Rela>(section, [&](Elf64_Rela& reference) {
          const std::size_t number = ELF64_R_SYM(reference.r_info);
          if (number >= symbols.size() || !repacked_.contains(symbols[number].st_shndx) ||
              reference.r_addend <= 0)
            return;
          const ElfSymbol& symbol = symbols[number];
          reference.r_addend = movedOffset(symbol.st_shndx, symbol.st_value + reference.r_addend) -
                               movedOffset(symbol.st_shndx, symbol.st_value);
        });
      } else if (section.sh_type == SHT_SYMTAB) {
        changeEach<Elf64_Sym>(section, [&](Elf64_Sym& symbol) {
          if (!repacked_.contains(symbol.st_shndx)) return;
          symbol.st_value = movedOffset(symbol.st_shndx, symbol.st_value);
          const std::string_view rest =
              std::string_view(repacked_[symbol.st_shndx].bytes).substr(symbol.st_value);
          if (symbol.st_size != 0) symbol.st_size = isFatbin(rest) ? firstFatbin(rest).size() : 0;
        });
      }
    }
  }

  void layOutObject() {
    std::string laidOut(bytesOf(header_));
    for (std::size_t index = 1; index < sections_.size(); ++index) {
      Elf64_Shdr& section = sections_[index];
      laidOut.resize(
          alignUp(laidOut.size(), std::clamp<std::uint64_t>(section.sh_addralign, 1, kLargestPage)));
      const std::uint64_t oldOffset = std::exchange(section.sh_offset, laidOut.size());
      if (section.sh_type == SHT_NOBITS) continue;
      laidOut +=
          repacked_.contains(index) ? repacked_[index].bytes : slice(bytes_, oldOffset, section.sh_size);
      section.sh_size = laidOut.size() - section.sh_offset;
    }
    header_.e_shoff = alignUp(laidOut.size(), alignof(Elf64_Shdr));
    laidOut.resize(header_.e_shoff + (sections_.size() * sizeof(Elf64_Shdr)));
    bytes_ = std::move(laidOut);
  }

  // Nothing else in a linked file can move. So a section stays if it fits, or else goes to a new segment.
  void placeInLinkedFile() {
    std::vector<Elf64_Phdr> segments(header_.e_phnum);
    std::uint64_t freeAddress = 0;
    for (std::size_t index = 0; index < segments.size(); ++index) {
      segments[index] = readAt<Elf64_Phdr>(bytes_, header_.e_phoff + (index * sizeof(Elf64_Phdr)));
      if (segments[index].p_type == PT_LOAD)
        freeAddress = std::max(freeAddress, segments[index].p_vaddr + segments[index].p_memsz);
    }
    Elf64_Phdr added{.p_type = PT_LOAD,
                     .p_flags = PF_R,
                     .p_offset = alignUp(bytes_.size(), kLargestPage),
                     .p_vaddr = alignUp(freeAddress, kLargestPage),
                     .p_paddr = alignUp(freeAddress, kLargestPage),
                     .p_align = kLargestPage};
    std::map<std::uint64_t, std::uint64_t> addresses;
    for (const auto& [index, contents] : repacked_) {
      Elf64_Shdr& section = sections_[index];
      const std::uint64_t oldAddress = section.sh_addr;
      std::fill_n(&bytes_[section.sh_offset], section.sh_size, '\0');
      if (contents.bytes.size() > section.sh_size) {
        section.sh_offset = added.p_offset + added.p_filesz;
        section.sh_addr = added.p_vaddr + added.p_filesz;
        section.sh_size = contents.bytes.size();
        added.p_memsz = added.p_filesz += section.sh_size;
        bytes_.resize(added.p_offset + added.p_filesz);
      }
      bytes_.replace(section.sh_offset, contents.bytes.size(), contents.bytes);
      for (const auto& [before, after] : contents.starts)
        addresses[oldAddress + before] = section.sh_addr + after;
    }
    moveAddresses(addresses);
    if (added.p_filesz != 0) addSegment(std::move(segments), added);
  }

  // A wrapper holds its fatbin's address, or else a relocation does.
  void moveAddresses(const std::map<std::uint64_t, std::uint64_t>& addresses) {
    std::map<std::uint64_t, std::uint64_t> unreferenced = addresses;
    const auto move = [&](auto& address) {
      const auto found = addresses.find(address);
      if (found == addresses.end()) return;
      unreferenced.erase(found->first);
      address = found->second;
    };
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) {
        changeEach<Elf64_Rela>(section, [&](Elf64_Rela& reference) {
          if (ELF64_R_SYM(reference.r_info) == STN_UNDEF) move(reference.r_addend);
        });
      } else if (file_.name(section).starts_with(kWrapperSection)) {
        changeEach<std::uint64_t>(section, move);
      }
    }
    if (std::ranges::any_of(unreferenced, [](const auto& each) { return each.first != each.second; }))
      refuse("it reaches a fatbin in a way that nvcc's code does not; prune its objects before linking them");
  }

  // The table cannot grow. The last note gives way: the loader reads none, and its section stays.
  void addSegment(std::vector<Elf64_Phdr> segments, const Elf64_Phdr& added) {
    const auto lastOf = [&](Elf64_Word type) {
      return std::ranges::find(segments.rbegin(), segments.rend(), type, &Elf64_Phdr::p_type).base();
    };
    if (lastOf(PT_NOTE) == segments.begin())
      refuse("it has no room for more code; precompile its objects before linking them");
    segments.erase(lastOf(PT_NOTE) - 1);
    segments.insert(lastOf(PT_LOAD), added);
    for (std::size_t index = 0; index < segments.size(); ++index)
      put(header_.e_phoff + (index * sizeof(Elf64_Phdr)), segments[index]);
  }

  const ElfFile file_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Shdr> sections_;
  std::string bytes_;
  std::map<std::size_t, Repacked> repacked_;  // by section
};

}  // namespace

std::string rewriteFatbins(std::string_view file, const FatbinReplacer& replace) {
  if (file.starts_with(ARMAG)) {
    return rewriteArchive(file, [&](const ArchiveMember& member) {
      if (inputKind(member.bytes) != InputKind::HostObject) return std::string(member.bytes);
      return ElfRewriter(member.bytes, member.name, replace).result();
    });
  }
  if (isFatbin(file)) return repack(file, {}, replace).bytes;
  if (inputKind(file) == InputKind::HostObject) return ElfRewriter(file, "", replace).result();
  fail(CUDA_ERROR_NOT_SUPPORTED, "it is not an object, an archive, a program, a shared library or a fatbin");
}

}  // namespace nogpu::image
