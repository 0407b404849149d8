#include "codegen/loaded_code.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <vector>

#include "codegen/kernel_object.hpp"
#include "support/error.hpp"

namespace nogpu::codegen {
namespace {

// jmp *2(%rip), padding, and then the target's address.
constexpr std::array<unsigned char, 8> kStubJump{0xff, 0x25, 0x02, 0, 0, 0, 0xcc, 0xcc};
constexpr std::size_t kStubBytes = 16;

template <typename Row>
std::vector<Row> readRows(std::string_view elf, std::size_t offset, std::size_t bytes) {
  std::vector<Row> rows(bytes / sizeof(Row));
  elf.copy(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(Row), offset);
  return rows;
}

// Each entry is an address and then a LEB128 size.
std::size_t sumStackSizes(std::string_view entries) {
  constexpr std::size_t kCallOverhead = 256;  // the return address, realignment and the red zone
  std::size_t total = 0;
  while (!entries.empty()) {
    entries.remove_prefix(sizeof(std::uint64_t));
    bool more = true;
    for (unsigned shift = 0; more; shift += 7) {
      const auto byte = static_cast<unsigned char>(entries.front());
      total += std::size_t{byte & 0x7fU} << shift;
      more = (byte & 0x80U) != 0;
      entries.remove_prefix(1);
    }
    total += kCallOverhead;
  }
  return total;
}

// LLVM calls the C library for operations that the processor lacks, such as fmaf.
void* libraryFunction(const char* name) {
  for (const char* library : {"libm.so.6", "libgcc_s.so.1"}) {
    void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (void* function = handle != nullptr ? dlsym(handle, name) : nullptr) return function;
  }
  internalError(fmt::format("generated code calls the unknown function {}", name));
}

void relocate(std::byte* place, const std::byte* target, unsigned type) {
  if (type == R_X86_64_PC32 || type == R_X86_64_PLT32) {
    const auto distance = static_cast<std::int32_t>(target - place);
    std::memcpy(place, &distance, sizeof distance);
  } else if (type == R_X86_64_64) {
    std::memcpy(place, static_cast<const void*>(&target), sizeof target);
  } else {
    internalError(fmt::format("generated code has a relocation of type {}", type));
  }
}

}  // namespace

LoadedCode::LoadedCode(std::string_view elf) {
  const auto header = readRows<Elf64_Ehdr>(elf, 0, sizeof(Elf64_Ehdr)).front();
  const auto sections = readRows<Elf64_Shdr>(elf, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto contents = [&](const Elf64_Shdr& section) {
    return elf.substr(section.sh_offset, section.sh_size);
  };
  const auto isLoaded = [](const Elf64_Shdr& section) { return (section.sh_flags & SHF_ALLOC) != 0; };

  std::vector<std::size_t> offsets(sections.size());
  std::vector<Elf64_Sym> symbols;
  const char* names = nullptr;
  for (std::size_t i = 0; i < sections.size(); ++i) {
    const Elf64_Shdr& section = sections[i];
    const std::string_view name = &contents(sections[header.e_shstrndx])[section.sh_name];
    if (name == ".stack_sizes") hostStackBytes_ += sumStackSizes(contents(section));
    if (section.sh_type == SHT_SYMTAB) {
      symbols = readRows<Elf64_Sym>(elf, section.sh_offset, section.sh_size);
      names = &elf[sections[section.sh_link].sh_offset];
    }
    if (!isLoaded(section)) continue;
    offsets[i] = alignUp(size_, std::max<std::size_t>(section.sh_addralign, 1));
    size_ = offsets[i] + section.sh_size;
  }
  std::size_t nextStub = alignUp(size_, kStubBytes);
  size_ = nextStub + symbols.size() * kStubBytes;

  void* mapping = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) fail(CUDA_ERROR_OUT_OF_MEMORY, "no host memory for a kernel's code");
  memory_ = static_cast<std::byte*>(mapping);
  for (std::size_t i = 0; i < sections.size(); ++i) {
    if (isLoaded(sections[i]) && sections[i].sh_type != SHT_NOBITS) {
      std::memcpy(memory_ + offsets[i], contents(sections[i]).data(), sections[i].sh_size);
    }
  }

  std::vector<std::byte*> addresses(symbols.size());
  for (std::size_t i = 1; i < symbols.size(); ++i) {
    const Elf64_Sym& symbol = symbols[i];
    const char* name = names + symbol.st_name;
    if (symbol.st_shndx == SHN_UNDEF) {
      const void* function = libraryFunction(name);
      addresses[i] = memory_ + std::exchange(nextStub, nextStub + kStubBytes);
      std::memcpy(addresses[i], kStubJump.data(), kStubJump.size());
      std::memcpy(addresses[i] + kStubJump.size(), static_cast<const void*>(&function), sizeof function);
    } else if (symbol.st_shndx < sections.size()) {
      addresses[i] = memory_ + offsets[symbol.st_shndx] + symbol.st_value;
    }
    if (std::strcmp(name, kEntrySymbol) == 0) entry_ = reinterpret_cast<abi::KernelEntry>(addresses[i]);
  }

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || !isLoaded(sections[section.sh_info])) continue;
    for (const auto& row : readRows<Elf64_Rela>(elf, section.sh_offset, section.sh_size)) {
      relocate(memory_ + offsets[section.sh_info] + row.r_offset,
               addresses[ELF64_R_SYM(row.r_info)] + row.r_addend, ELF64_R_TYPE(row.r_info));
    }
  }
  if (mprotect(memory_, size_, PROT_READ | PROT_EXEC) != 0) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "the system does not let this process run generated code");
  }
}

LoadedCode::~LoadedCode() { munmap(memory_, size_); }

}  // namespace nogpu::codegen
