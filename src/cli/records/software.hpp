#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace nogpu::cli {

using Versions = std::map<std::string, std::string>;

// What the processes of a run had loaded.
struct Software {
  std::set<std::filesystem::path> libraries;
  std::set<std::filesystem::path> pythonPrograms;

  // Only those of the CUDA platform.
  Versions libraryVersions() const;
  // All that is installed in the Python environments that took part.
  Versions pythonPackages() const;
};

}  // namespace nogpu::cli
