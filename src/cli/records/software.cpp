#include "cli/records/software.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "support/files.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; !error && each != end; each.increment(error))
    entries.push_back(each->path());
  return entries;
}

struct Package {
  std::string name;
  std::string version;
  fs::path metadata;
};

std::vector<Package> packagesIn(const fs::path& folder) {
  std::vector<Package> packages;
  for (const fs::path& entry : entriesOf(folder)) {
    const std::string stem = entry.stem();
    const std::size_t dash = stem.find('-');
    if (entry.extension() != ".dist-info" || dash == std::string::npos) continue;
    std::string name = stem.substr(0, dash);
    std::ranges::replace(name, '_', '-');
    packages.push_back({name, stem.substr(dash + 1), entry});
  }
  return packages;
}

// The version of the wheel that installed a file; empty if none did.
std::string wheelVersion(const fs::path& file) {
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    const std::string line = file.lexically_relative(folder).string() + ',';
    for (const Package& package : packagesIn(folder)) {
      if (readFile(package.metadata / "RECORD").value_or("").find(line) != std::string::npos)
        return package.version;
    }
  }
  return "";
}

bool isOfPlatform(std::string_view name) {
  constexpr std::array<std::string_view, 4> kStarts{"libcu", "libnv", "libnccl", "libnpp"};
  return !name.starts_with("libcurl") && !name.starts_with("libcups") && !name.starts_with("libcurses") &&
         std::ranges::any_of(kStarts, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

Versions Software::libraryVersions() const {
  Versions versions;
  for (const fs::path& loaded : libraries) {
    std::error_code ignored;
    const fs::path file = fs::canonical(loaded, ignored);
    const std::string name = file.filename();
    const std::size_t suffix = name.find(".so");
    if (suffix == std::string::npos || !isOfPlatform(name)) continue;
    std::string version =
        file.parent_path() == installRoot() / "lib" ? "nogpu " NOGPU_VERSION : wheelVersion(file);
    if (version.empty())
      version = name.substr(std::min(name.size(), suffix + std::string_view(".so.").size()));
    versions[name.substr(0, suffix)] = version;
  }
  return versions;
}

Versions Software::pythonPackages() const {
  std::set<fs::path> folders;
  for (const fs::path& program : pythonPrograms) {
    for (const fs::path& python : entriesOf(program.parent_path().parent_path() / "lib")) {
      if (python.filename().native().starts_with("python"))
        folders.insert({python / "site-packages", python / "dist-packages"});
    }
  }
  for (const fs::path& library : libraries) {
    for (fs::path folder = library; folder.has_relative_path(); folder = folder.parent_path()) {
      if (folder.filename() == "site-packages" || folder.filename() == "dist-packages")
        folders.insert(folder);
    }
  }
  Versions versions;
  for (const fs::path& folder : folders) {
    for (const Package& package : packagesIn(folder)) versions[package.name] = package.version;
  }
  return versions;
}

}  // namespace nogpu::cli
