#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "image/elf_file.hpp"
#include "image/fatbin.hpp"

// What a file holds, for the tools. These read only the buffer that they are given. Damage throws Error 200.
namespace nogpu::image {

inline constexpr std::string_view kFatbinSection = ".nv_fatbin";
inline constexpr std::string_view kRelocatableSection = "__nv_relfatbin";

// One fatbin, or a bare cubin, PTX text or Tile bytecode as its only entry.
struct Unit {
  std::string_view member;  // of an archive
  std::string_view bytes;
  bool isRelocatable = false;  // it is input to a device link
  std::vector<FatbinEntry> entries;
};

struct InventoryVisitor {
  std::function<void(const Unit&)> unit;
  std::function<void(const ElfFile&)> hostFile;  // before its units; may be empty
};

// Takes a program, a library, an object, an archive, fatbins, a cubin, PTX or Tile bytecode.
void takeInventory(std::string_view file, const InventoryVisitor& visitor);

// Removes the next of the fatbins that follow each other in a section or a file. Empty if only padding was
// left.
std::string_view takeFatbin(std::string_view& bytes);

// As nvcc's `code=` names it: sm_90a, compute_90, lto_90.
std::string codeName(const FatbinEntry& entry);

// The code names in a file, less what only stands for a cubin. Tile bytecode goes by its version: tile_13.4.
// Empty for a file of no known kind.
std::vector<std::string> targetsOf(std::string_view file);

// Empty unless it is PTX or a cubin.
std::vector<std::string> kernelsOf(FatbinEntry::Kind kind, std::string_view contents);

}  // namespace nogpu::image
