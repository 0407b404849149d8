#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "image/inventory.hpp"

namespace nogpu::cli {

struct BinaryVisitor {
  // `part` is a member of a wheel or an archive; empty for a plain file.
  std::function<void(const std::string& part, const image::Unit&)> unit;
  std::function<void(const image::ElfFile&)> hostFile;  // before its units; may be empty
  std::function<void(std::string_view bytes)>
      file;  // before its contents, for each file of a wheel too; may be empty
};

// As image::takeInventory(), and for wheels too, in little memory. Errors name the file.
void visitBinary(const std::filesystem::path& path, const BinaryVisitor& visitor);

// Of PTX, a cubin or Tile bytecode.
std::vector<std::string> kernelsIn(const image::FatbinEntry& entry, std::string_view contents);

}  // namespace nogpu::cli
