#include "image/inventory.hpp"

#include <ar.h>
#include <fmt/core.h>

#include <algorithm>

#include "image/archive.hpp"
#include "image/bytes.hpp"
#include "image/cubin.hpp"
#include "image/link_inputs.hpp"
#include "image/origins.hpp"
#include "image/ptx_header.hpp"
#include "image/tile_bytecode.hpp"
#include "support/error.hpp"

namespace nogpu::image {
namespace {

using Kind = FatbinEntry::Kind;

FatbinEntry bareEntry(Kind kind, machine::Target target, std::string_view bytes, int version = 0) {
  return {.kind = kind,
          .target = target,
          .payload = {.stored = bytes, .size = bytes.size()},
          .size = bytes.size(),
          .version = version};
}

// Empty if it is none of the three.
std::optional<FatbinEntry> readBare(std::string_view bytes) {
  if (isTileBytecode(bytes)) return bareEntry(Kind::Tile, {}, bytes, tileVersion(bytes));
  const auto kind = inputKind(bytes);
  if (kind == InputKind::Cubin) {
    const auto source = attachedSource(bytes);
    return bareEntry(Kind::Cubin, source ? source->target : cubinTarget(bytes), bytes);
  }
  const auto target = kind == InputKind::Ptx ? ptxTarget(bytes) : std::nullopt;
  if (!target) return std::nullopt;
  return bareEntry(Kind::Ptx, *target, bytes, ptxVersion(bytes).value_or(0));
}

void visitFatbins(std::string_view bytes, std::string_view member, bool isRelocatable,
                  const InventoryVisitor& visitor) {
  while (!bytes.empty()) {
    const std::string_view fatbin = takeFatbin(bytes);
    if (!fatbin.empty()) visitor.unit({member, fatbin, isRelocatable, readFatbin(fatbin)});
  }
}

// False if it is of no kind that can hold device code.
bool visitFile(std::string_view bytes, std::string_view member, const InventoryVisitor& visitor) {
  const auto kind = inputKind(bytes);
  if (kind == InputKind::Fatbin) {
    visitFatbins(bytes, member, false, visitor);
  } else if (kind == InputKind::HostObject) {
    const ElfFile file(bytes);
    if (visitor.hostFile) visitor.hostFile(file);
    for (const Elf64_Shdr& section : file.sections()) {
      const std::string_view name = file.name(section);
      if (section.sh_type != SHT_NOBITS && (name == kFatbinSection || name == kRelocatableSection))
        visitFatbins(file.contents(section), member, name == kRelocatableSection, visitor);
    }
  } else if (const auto entry = readBare(bytes)) {
    visitor.unit({member, bytes, false, {*entry}});
  } else {
    return false;
  }
  return true;
}

}  // namespace

void takeInventory(std::string_view file, const InventoryVisitor& visitor) {
  if (file.starts_with(ARMAG)) {
    for (const ArchiveMember& member : readArchive(file)) {
      if (!member.name.empty()) visitFile(member.bytes, member.name, visitor);
    }
  } else if (!visitFile(file, "", visitor)) {
    const char* what = "it is not a 64-bit ELF file, an archive, a fatbin, a cubin, PTX or Tile bytecode";
    if (file.empty()) what = "it is empty";
    if (file.starts_with("!<thin>"))
      what = "it is a thin archive, which holds no objects; name the objects themselves";
    if (file.starts_with("MZ"))
      what = "it is a Windows binary, which nogpu does not read; name a fatbin of its device code";
    fail(CUDA_ERROR_INVALID_IMAGE, "{}", what);
  }
}

std::string_view takeFatbin(std::string_view& bytes) {
  bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_not_of('\0')));
  if (bytes.empty()) return bytes;
  if (!isFatbin(bytes)) failDamaged("a fatbin does not start with its magic number");
  const std::string_view fatbin = firstFatbin(bytes);
  bytes.remove_prefix(fatbin.size());
  return fatbin;
}

std::string codeName(const FatbinEntry& entry) {
  switch (entry.kind) {
    case Kind::Ptx:
    case Kind::Tile:
      return virtualName(entry.target);
    case Kind::LtoIr:
      return "lto" + targetName(entry.target).substr(2);
    default:
      return targetName(entry.target);
  }
}

std::vector<std::string> targetsOf(std::string_view file) {
  std::vector<std::string> targets;
  visitFile(file, "", {[&](const Unit& unit) {
              for (const FatbinEntry& entry : unit.entries) {
                if (entry.kind != Kind::Native && entry.kind != Kind::Other && !isAdded(entry))
                  targets.push_back(entry.kind == Kind::Tile
                                        ? fmt::format("tile_{}.{}", entry.version / 10, entry.version % 10)
                                        : codeName(entry));
              }
            }});
  return targets;
}

std::vector<std::string> kernelsOf(Kind kind, std::string_view contents) {
  if (kind == Kind::Ptx) return ptxKernels(contents);
  std::vector<std::string> kernels;
  if (kind != Kind::Cubin) return kernels;
  for (const CubinSymbol& symbol : cubinSymbols(contents)) {
    if (symbol.isKernel()) kernels.emplace_back(symbol.name);
  }
  return kernels;
}

}  // namespace nogpu::image
