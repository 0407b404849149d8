#include "cli/binaries/binary_file.hpp"

#include <ar.h>
#include <minizip/unzip.h>

#include <algorithm>
#include <fstream>

#include "image/cubin.hpp"
#include "image/ptx_header.hpp"
#include "image/tile_bytecode.hpp"
#include "support/error.hpp"
#include "support/mapped_file.hpp"
#include "support/process.hpp"
#include "tile/module.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

void visitFile(const MappedFile& file, const std::string& part, const BinaryVisitor& visitor) {
  constexpr std::size_t kBytesBetweenReleases = 16 << 20;
  std::size_t passed = 0;
  if (visitor.file) visitor.file(file.bytes());
  file.releasePages();
  const auto visitUnit = [&](const image::Unit& unit) {
    visitor.unit(part + (part.empty() || unit.member.empty() ? "" : ":") + std::string(unit.member), unit);
    passed += unit.bytes.size();
    if (passed < kBytesBetweenReleases) return;
    file.releasePages();
    passed = 0;
  };
  image::takeInventory(file.bytes(), {visitUnit, visitor.hostFile});
}

bool mayHoldCode(const fs::path& name, std::string_view start) {
  return image::ElfFile::isElf(start) || image::isFatbin(start) || image::isTileBytecode(start) ||
         start.starts_with(ARMAG) || (name.extension() == ".ptx" && image::ptxTarget(start));
}

class Wheel {
 public:
  explicit Wheel(const fs::path& path) : zip_(unzOpen64(path.c_str()), unzClose) { require(zip_ != nullptr); }

  void visit(const BinaryVisitor& visitor) {
    const TemporaryFolder folder;
    const fs::path unpacked = folder.path() / "member";
    for (int status = unzGoToFirstFile(zip_.get()); status != UNZ_END_OF_LIST_OF_FILE;
         status = unzGoToNextFile(zip_.get())) {
      require(status == UNZ_OK && unzGetCurrentFileInfo64(zip_.get(), nullptr, buffer_.data(), buffer_.size(),
                                                          nullptr, 0, nullptr, 0) == UNZ_OK);
      const std::string name = buffer_.data();
      try {
        if (unpack(name, unpacked)) visitFile(MappedFile(unpacked), name, visitor);
      } catch (const Error& error) {
        fail(error.code(), "{}: {}", name, error.what());
      }
    }
  }

 private:
  static void require(bool holds) {
    if (!holds) fail(CUDA_ERROR_INVALID_IMAGE, "the zip archive is truncated or damaged");
  }

  std::string_view read() {
    const int got = unzReadCurrentFile(zip_.get(), buffer_.data(), buffer_.size());
    require(got >= 0);
    return {buffer_.data(), static_cast<std::size_t>(got)};
  }

  // False for a member that cannot hold device code.
  bool unpack(const std::string& name, const fs::path& to) {
    require(unzOpenCurrentFile(zip_.get()) == UNZ_OK);
    std::string_view piece = read();
    const bool isWanted = mayHoldCode(name, piece);
    std::ofstream file(to, std::ios::binary);
    for (; isWanted && !piece.empty(); piece = read()) file << piece;
    if (!file.flush())
      fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot unpack it into {}", to.parent_path().string());
    require(unzCloseCurrentFile(zip_.get()) == UNZ_OK);
    return isWanted;
  }

  std::unique_ptr<void, decltype(&unzClose)> zip_;
  std::vector<char> buffer_ = std::vector<char>(1 << 17);  // more than a name can take
};

}  // namespace

void visitBinary(const fs::path& path, const BinaryVisitor& visitor) {
  const MappedFile file(path);
  try {
    if (file.bytes().starts_with("PK\x03\x04")) return Wheel(path).visit(visitor);
    visitFile(file, "", visitor);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", path.string(), error.what());
  }
}

std::vector<std::string> kernelsIn(const image::FatbinEntry& entry, std::string_view contents) {
  using Kind = image::FatbinEntry::Kind;
  std::string bytecode(entry.kind == Kind::Tile ? contents : "");
  if (entry.kind == Kind::Cubin)
    bytecode = image::attachedSource(contents).value_or(image::CubinSource{}).tile;
  if (entry.kind != Kind::Tile && bytecode.empty()) return image::kernelsOf(entry.kind, contents);
  const auto module = tile::readModule(std::move(bytecode));
  std::vector<std::string> names(module->kernels.size());
  std::ranges::transform(module->kernels, names.begin(), &tile::Kernel::name);
  return names;
}

}  // namespace nogpu::cli
