#include "image/link_inputs.hpp"

#include <ar.h>

#include <algorithm>

#include "image/archive.hpp"
#include "image/bytes.hpp"
#include "image/choice.hpp"
#include "image/elf_file.hpp"
#include "image/fatbin.hpp"
#include "image/inventory.hpp"
#include "image/ptx_header.hpp"
#include "support/error.hpp"

namespace nogpu::image {
namespace {

constexpr std::uint32_t kLtoIrMagic = 0x7F4E43ED;
constexpr std::string_view kBitcodeMagic = "BC\xC0\xDE";

class InputReader {
 public:
  InputReader(machine::Target target, bool prefersLtoIr) : target_(target), prefersLtoIr_(prefersLtoIr) {}

  LinkCode read(std::string_view bytes) && {
    const auto kind = inputKind(bytes);
    if (!kind) failDamaged("it is not PTX text, LTO-IR, a fatbin, a cubin, a host object or an archive");
    switch (*kind) {
      case InputKind::Ptx:
        addPtx(beforeNull(bytes));
        break;
      case InputKind::Cubin:
        code_.ptx = chooseCubinForLink(bytes, target_);
        break;
      case InputKind::Fatbin:
        addFatbin(bytes);
        break;
      case InputKind::HostObject:
        addHostObject(bytes);
        break;
      case InputKind::HostArchive:
        addArchive(bytes);
        break;
      case InputKind::LtoIr:
        code_.ltoIr.emplace_back(bytes);
        break;
    }
    return std::move(code_);
  }

 private:
  void addPtx(std::string_view ptx) {
    if (const auto built = ptxTarget(ptx); built && !ptxRunsOn(*built, target_.sm)) {
      fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "PTX for {} cannot be linked for {}", targetName(*built),
           targetName(target_));
    }
    code_.ptx.emplace_back(ptx);
  }

  void addFatbin(std::string_view fatbin) {
    const auto isUsableLtoIr = [&](const FatbinEntry& entry) {
      return entry.kind == FatbinEntry::Kind::LtoIr && ptxRunsOn(entry.target, target_.sm);
    };
    if (prefersLtoIr_ && std::ranges::any_of(readFatbin(fatbin), isUsableLtoIr)) {
      code_.ltoIr.emplace_back(fatbin);
    } else {
      std::ranges::move(chooseForLink(fatbin, target_), std::back_inserter(code_.ptx));
    }
  }

  // Only code compiled with -rdc can be linked, and it has a section of its own.
  void addHostObject(std::string_view object) {
    takeInventory(object, {[&](const Unit& unit) {
                    if (unit.isRelocatable) addFatbin(unit.bytes);
                  }});
  }

  void addArchive(std::string_view archive) {
    for (const ArchiveMember& member : readArchive(archive)) {
      if (inputKind(member.bytes) == InputKind::HostObject) addMember(member.bytes);
    }
  }

  // The link may not need a member that offers nothing. If it does, the missing function is named later.
  void addMember(std::string_view object) {
    try {
      addHostObject(object);
    } catch (const Error& error) {
      if (error.code() != CUDA_ERROR_NO_BINARY_FOR_GPU) throw;
    }
  }

  machine::Target target_;
  bool prefersLtoIr_;
  LinkCode code_;
};

}  // namespace

std::optional<InputKind> inputKind(std::string_view bytes) {
  if (isFatbin(bytes)) return InputKind::Fatbin;
  if (bytes.starts_with(ARMAG)) return InputKind::HostArchive;
  if (bytes.starts_with(bytesOf(kLtoIrMagic)) || bytes.starts_with(kBitcodeMagic)) return InputKind::LtoIr;
  if (ElfFile::isElf(bytes)) {
    return readAt<Elf64_Ehdr>(bytes, 0).e_machine == EM_CUDA ? InputKind::Cubin : InputKind::HostObject;
  }
  if (looksLikeText(bytes)) return InputKind::Ptx;
  return std::nullopt;
}

LinkCode readLinkInput(std::string_view bytes, machine::Target target, bool prefersLtoIr) {
  return InputReader(target, prefersLtoIr).read(bytes);
}

}  // namespace nogpu::image
