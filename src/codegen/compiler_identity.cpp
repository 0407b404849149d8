#include "codegen/compiler_identity.hpp"

#include <elf.h>

#include "codegen/kernel_object.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/host_cpu.hpp"
#include "support/mapped_file.hpp"
#include "tile/library.hpp"

namespace nogpu::codegen {
namespace {

std::string_view from(std::string_view bytes, std::uint64_t offset) {
  return bytes.substr(std::min<std::uint64_t>(offset, bytes.size()));
}

template <typename Header>
Header headerAt(std::string_view bytes, std::uint64_t offset) {
  Header header{};
  from(bytes, offset).copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

// They hold the linker's build ID, which is a hash of the whole file.
std::string notesOf(std::string_view elf) {
  const auto file = headerAt<Elf64_Ehdr>(elf, 0);
  std::string notes;
  for (std::uint64_t index = 0; index < file.e_phnum; ++index) {
    const auto segment = headerAt<Elf64_Phdr>(elf, file.e_phoff + (index * sizeof(Elf64_Phdr)));
    if (segment.p_type == PT_NOTE) notes += from(elf, segment.p_offset).substr(0, segment.p_filesz);
  }
  return notes;
}

}  // namespace

std::filesystem::path compilerPath() { return installRoot() / "lib" / "libnogpu-compiler.so"; }

std::string compilerIdentity() {
  try {
    return contentHash(notesOf(MappedFile(compilerPath()).bytes()) +
                       readFile(compilerPath().parent_path() / tile::kLibraryFile).value_or(""));
  } catch (const Error& error) {
    fail(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "cannot load the compiler: {}", error.what());
  }
}

std::string targetCpu() {
  const std::string cpu = environmentVariable(kCpuVariable);
  return !cpu.empty() ? cpu : hostCpuIdentity();
}

}  // namespace nogpu::codegen
