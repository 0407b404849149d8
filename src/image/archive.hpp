#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Static libraries, in GNU's form. Damage throws Error 200.
namespace nogpu::image {

struct ArchiveMember {
  std::string_view name;  // empty for the archive's own tables
  std::string_view header;
  std::string_view bytes;
};

std::vector<ArchiveMember> readArchive(std::string_view archive);

// The archive with each named member replaced. They must define the same symbols as before.
std::string rewriteArchive(std::string_view archive,
                           const std::function<std::string(const ArchiveMember&)>& replace);

}  // namespace nogpu::image
